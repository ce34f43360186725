"""The pages of docs/, and their examples."""

import re

from tests.support.processes import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, kind):
    return re.findall(rf"```{kind}\n(.+?)```", page(name), re.DOTALL)
