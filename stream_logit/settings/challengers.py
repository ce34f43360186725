"""The `challengers` settings: what each changes in how features are read and learned."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from stream_logit.settings.records import FieldSettings
from stream_logit.settings.section import Section, as_list

MAIN = "main"  # the model of the settings at the top
_MOST_CHALLENGERS = 8
_ROLES = ("ignore", "categorical", "numeric", "text")
_LISTS = (*_ROLES, "sparse", "vectors")
_OF_RECORDS = (*_LISTS, "missing")
_SHARED_BY_ALL = ("shards", "standardize", "negative_sample_rate")


class ChallengerSettings(Section):
    """One challenger's changes to the `model` and `records` sections."""

    model: dict[str, Any] = Field(default={})
    records: dict[str, Any] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _changes_only_its_own(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is None else given
        shared = [str(key) for key in given if key not in ("model", "records")]
        shared += [f"model.{key}" for key in _keys(given, "model") if key in _SHARED_BY_ALL]
        shared += [f"records.{key}" for key in _keys(given, "records") if key not in _OF_RECORDS]
        if shared:
            raise ValueError(
                f"a challenger cannot set {shared[0]}. Under model: it may set all but "
                f"{', '.join(_SHARED_BY_ALL)}. Under records: it may set {', '.join(_OF_RECORDS)}"
            )
        return given

    def fields_from(self, main: FieldSettings) -> FieldSettings:
        """Return the challenger's field settings.

        Its lists add to those of `main`, so that it never learns an ignored field by an oversight.
        Only `[]` clears a list of `main`.
        """
        values = main.model_dump() | self.records
        given = {key: self.records.get(key) for key in _LISTS}
        own = {key: as_list(value) for key, value in given.items() if value not in (None, "")}
        lists = {key: listed for key, listed in own.items() if isinstance(listed, list | tuple)}
        with_a_role = [path for role in _ROLES for path in lists.get(role, ())]
        for key in _LISTS:
            if key in own and not lists.get(key):
                continue
            moved = with_a_role if key in _ROLES else lists.get(key, ())
            inherited = [path for path in getattr(main, key) if path not in moved]
            values[key] = [*inherited, *lists.get(key, ())]
        return FieldSettings.model_validate(values)


def _keys(given: Mapping[str, Any], section: str) -> list[str]:
    return list(given[section]) if isinstance(given.get(section), Mapping) else []


def _checked_names(challengers: dict[str, ChallengerSettings]) -> dict[str, ChallengerSettings]:
    for name in challengers:
        if name == MAIN or not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
            raise ValueError(
                f"a challenger's name is 1 to 40 letters, digits, underscores or hyphens, and not "
                f"{MAIN}, which stands for the settings at the top"
            )
    return challengers


ChallengersByName = Annotated[
    dict[str, ChallengerSettings],
    Field(max_length=_MOST_CHALLENGERS),
    AfterValidator(_checked_names),
]
