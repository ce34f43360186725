"""Adds the daemon's modules to the scorer as it is built, so that they have one source."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedModules(BuildHookInterface):
    """Ships the modules that `shared` lists in pyproject.toml."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for module in self.config["shared"]:
            shipped = f"stream_logit_scorer/{module}"
            if not (root / shipped).exists():  # a source distribution has it already
                source = root.parent.parent / "stream_logit" / module
                build_data["force_include"][str(source)] = shipped
