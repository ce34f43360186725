"""Takes out of a saved learner what the settings no longer ask for."""

from collections.abc import Callable

import numpy as np

from stream_logit.base.state import State
from stream_logit.compiled.jit import Flags, Table
from stream_logit.learning.lanes import LANES
from stream_logit.learning.snapshot import numeric_slots
from stream_logit.model.features import RecordRules, Role
from stream_logit.records.names import Names


def not_ignored(names: Names, rules: RecordRules) -> Flags:
    """The rules are asked once for each field, not for each of its values."""
    if not rules.settings.ignore or not len(names.starts):
        return np.ones(len(names.starts), np.bool_)
    data, starts, ends = names.compact()
    marks = np.append(np.flatnonzero(data == 0xFF), len(data))
    paths = Names(data, starts + 1, np.minimum(marks[np.searchsorted(marks, starts)], ends))
    _, firsts, which = np.unique(paths.keys(), return_index=True, return_inverse=True)
    roles = [rules.role(path.decode()) for path in paths.take(firsts).each()]
    wanted: Flags = np.array([role is not Role.IGNORE for role in roles])[which]
    wanted |= np.isin(data[starts], list(b"ix"))  # the intercept; and a cross has two paths
    return wanted


def with_only(state: State, wanted: Callable[[Names], Flags]) -> State:
    arrays = dict(state.arrays)
    names = stored_names(arrays, "")
    kept = wanted(names)
    if not kept.all():
        numbers = numeric_slots(names)
        _keep_names(arrays, "", kept)
        arrays["weights"] = _kept_weights(arrays, kept, numbers)
        arrays["uses"] = arrays["uses"][kept]
        for name in arrays.keys() & {"scaler", "scaler_kinds"}:
            arrays[name] = arrays[name][kept[numbers]]
        if "surveys" in arrays:
            staying = kept[arrays["surveyed"]]
            arrays["surveys"] = arrays["surveys"][staying]
            arrays["surveyed"] = np.cumsum(kept)[arrays["surveyed"][staying]] - 1
    kept = wanted(stored_names(arrays, "window_"))
    if not kept.all():
        _keep_names(arrays, "window_", kept)
        arrays["window_values"] = arrays["window_values"][kept]
        arrays["window_bounds"] = np.append(0, np.cumsum(kept))[arrays["window_bounds"]]
    return State(state.facts, arrays)


def stored_names(arrays: dict[str, Table], prefix: str) -> Names:
    lengths = arrays[f"{prefix}name_lengths"].astype(np.int64)
    return Names.packed(arrays[f"{prefix}names"].copy(), lengths)


def _keep_names(arrays: dict[str, Table], prefix: str, kept: Flags) -> None:
    names = stored_names(arrays, prefix).take(np.flatnonzero(kept)).compact()
    arrays[f"{prefix}names"], arrays[f"{prefix}name_lengths"] = names.data, names.lengths()


def _kept_weights(arrays: dict[str, Table], kept: Flags, numbers: Table) -> Table:
    """The intercept takes over what the dropped categories and words added on average."""
    rows, uses, tokens = arrays["weights"], arrays["uses"], ~kept
    tokens[numbers] = False
    left: Table = rows[kept]
    left[0, :LANES] += uses[tokens] @ rows[tokens, :LANES] / max(uses[0], 1)
    return left
