"""A shard's state as keyed blocks in a compacted partition, closed by a manifest of hashes."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_logit.base.errors import StreamLogitError
from stream_logit.base.state import STATE_FORMAT, State, check_state_format

MANIFEST_KEY = b"manifest"
NO_ARRAYS = "/"  # no name starts with it
_BLOCK_BYTES = 128 << 10


class DamagedStateError(StreamLogitError):
    """The blocks do not match the manifest."""


def _hash(block: bytes | memoryview) -> str:
    return hashlib.sha256(block).hexdigest()[:16]


def _key(array: str, number: int) -> bytes:
    return f"{array}/{number}".encode()


class StateReader:
    """Takes a partition's messages in order, and keeps the last whole checkpoint."""

    def __init__(self, source: str, only: str = "") -> None:
        """It keeps the facts, and the arrays whose names start with `only`."""
        self._source, self._only = source, only
        self._blocks: dict[bytes, bytes] = {}
        self._at_manifest: dict[bytes, bytes] = {}
        self.is_new = False

    def add(self, key: bytes, value: bytes | None) -> None:
        if self._only and key != MANIFEST_KEY and not key.startswith(self._only.encode()):
            return
        if value is None:
            self._blocks.pop(key, None)
        else:
            self._blocks[key] = value
        if key == MANIFEST_KEY:
            self._at_manifest, self.is_new = dict(self._blocks), True

    def hashes(self) -> dict[bytes, str]:
        return {key: _hash(block) for key, block in self._blocks.items()}

    def state(self) -> State | None:
        """None for an empty partition. Raises unless the blocks match the manifest in full."""
        blocks, self.is_new = self._at_manifest, False
        if not self._blocks:
            return None
        try:
            manifest = json.loads(blocks[MANIFEST_KEY])
            check_state_format(manifest, self._source)
            arrays = {}
            for name, layout in manifest["arrays"].items():
                if not name.startswith(self._only):
                    continue
                pieces = [blocks[_key(name, n)] for n in range(len(layout["blocks"]))]
                if list(map(_hash, pieces)) != layout["blocks"]:
                    raise ValueError(name)
                flat = np.frombuffer(bytearray().join(pieces), layout["dtype"])
                arrays[name] = flat.reshape(layout["shape"])
            return State(manifest["facts"], arrays)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DamagedStateError(
                f"{self._source} does not hold a whole checkpoint: it was written by something "
                "else, or records were deleted from it. Import a backup, or reset the model."
            ) from None


class StateWriter:
    def __init__(self, held: dict[bytes, str], max_bytes: int) -> None:
        """`held` has the hash of each block that the partition holds now."""
        self._held, self._size = held, min(_BLOCK_BYTES, max_bytes)

    def messages(self, state: State | None) -> Iterator[tuple[bytes, bytes | None]]:
        """The blocks that changed, tombstones for those that went, and last the manifest."""
        stale, self._held = self._held, {}
        stale.pop(MANIFEST_KEY, None)
        layouts: dict[str, Any] = {}
        for name, array in state.arrays.items() if state else ():
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            layouts[name] = {"dtype": array.dtype.str, "shape": array.shape, "blocks": []}
            for number, start in enumerate(range(0, len(data), self._size)):
                key, block = _key(name, number), data[start : start + self._size]
                self._held[key] = _hash(block)
                layouts[name]["blocks"].append(self._held[key])
                if stale.pop(key, None) != self._held[key]:
                    yield key, bytes(block)
        for key in stale:
            yield key, None
        manifest = state and {"format": STATE_FORMAT, "facts": state.facts, "arrays": layouts}
        yield MANIFEST_KEY, json.dumps(manifest).encode() if manifest else None
