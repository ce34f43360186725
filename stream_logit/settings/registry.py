"""The `records.registry` settings."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    SecretStr,
)

from stream_logit.settings.section import Section


def _checked_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url):
        raise ValueError("must be http(s)://host[:port]; give credentials as username and password")
    return url.rstrip("/")


class RegistrySettings(Section):
    url: Annotated[str, AfterValidator(_checked_url)] | None = None
    """The Schema Registry."""
    username: str | None = None
    """For basic authentication."""
    password: SecretStr | None = None
    """For basic authentication."""
    password_file: Path | None = None
    """A file that holds the password."""
    ca_file: Path | None = None
    """Certificates to trust, in place of the usual ones."""
    cert_file: Path | None = None
    """A client certificate, for mutual TLS."""
    key_file: Path | None = None
    """Its private key, unless `cert_file` holds that too."""
