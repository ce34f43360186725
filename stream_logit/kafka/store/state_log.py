"""A shard's state as keyed blocks in a compacted partition, closed by a manifest of hashes.

A few records change a little of nearly every block of a state. Then a patch is sent in their
place.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import zstandard
from pydantic import ValidationError

from stream_logit.base.errors import StreamLogitError
from stream_logit.kafka.store.patches import Block, apply_patch, make_patch
from stream_logit.runtime.heartbeat import Heartbeat
from stream_logit.state.codec import State, Stored
from stream_logit.state.migrations import check_format, open_state

MANIFEST_KEY = b"manifest"
_HEARTBEAT_KEY = b"heartbeat"  # the next checkpoint deletes it
_RESET_KEY = b"reset"  # unlike a tombstone, it outlasts compaction
_BLOCK_BYTES = 128 << 10
_WORTH_A_PATCH = 32 << 10  # of changed blocks
_LEAST_PATCHED = 16 << 10  # smaller arrays may come and go, which would end the run of patches
_MOST_PATCHES = 40
_PATCH = "patch-"
Message = tuple[bytes, bytes | None]


class DamagedStateError(StreamLogitError):
    """The blocks of a saved state do not match its manifest."""


def _hash(block: Block) -> str:
    return hashlib.sha256(block).hexdigest()[:16]


def _key(array: str, number: int) -> bytes:
    return f"{array}/{number}".encode()


class StateReader:
    """Rebuilds the last whole checkpoint from a state partition's messages, given in order."""

    def __init__(self, source: str, *, facts_only: bool = False) -> None:
        self._source = source
        self._facts_only = facts_only
        self._blocks: dict[bytes, bytes] = {}
        self._at_manifest: dict[bytes, bytes] = {}
        self._applied: tuple[Any, list[Any]] = (None, [])
        self._patched: dict[bytes, bytes] = {}
        self._has_new_heartbeat = False
        self.is_new = False
        self.was_reset = False

    def add(self, key: bytes, value: bytes | None) -> None:
        if self._facts_only and key not in (MANIFEST_KEY, _RESET_KEY):
            return
        if value is None:
            self._blocks.pop(key, None)
        else:
            self._blocks[key] = value
        self._has_new_heartbeat |= key == _HEARTBEAT_KEY
        if key == MANIFEST_KEY:
            self._at_manifest = dict(self._blocks)
            self.is_new = True
        if key in (MANIFEST_KEY, _RESET_KEY):
            self.was_reset = (value is None) == (key == MANIFEST_KEY)

    def take_heartbeat(self) -> Heartbeat | None:
        """Return a heartbeat that has followed the last checkpoint, once."""
        value = self._blocks.get(_HEARTBEAT_KEY) if self._has_new_heartbeat else None
        self._has_new_heartbeat = False
        try:
            return Heartbeat.model_validate_json(value) if value else None
        except ValidationError:  # from another release, during an upgrade
            return None

    def hashes(self) -> dict[bytes, str]:
        """Return the hash of each block that the partition holds now."""
        return {key: _hash(block) for key, block in self._blocks.items()}

    def state(self) -> State | None:
        """Return the last checkpoint's state in the present format, or None if there is none."""
        stored = self.stored()
        with self._reporting_damage():
            return open_state(stored) if stored else None

    def stored(self) -> Stored | None:
        """Return the last checkpoint as it was written, or None for an empty partition.

        Raise unless the blocks match the manifest in full.
        """
        blocks = self._at_manifest
        self.is_new = False
        if not self._blocks.keys() - {_RESET_KEY}:
            return None
        with self._reporting_damage():
            manifest = json.loads(blocks[MANIFEST_KEY])
            check_format(manifest.get("format"), self._source)
            if self._facts_only:
                return Stored(manifest["facts"], {}, manifest["format"])
            if "patches" in manifest:
                blocks = blocks | self._with_patches(manifest, blocks)
            arrays = {}
            for name, layout in manifest["arrays"].items():
                flat = np.frombuffer(_joined(name, layout["blocks"], blocks), layout["dtype"])
                arrays[name] = flat.reshape(layout["shape"])
            return Stored(manifest["facts"], arrays, manifest["format"])

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError, zstandard.ZstdError):
            self._applied = (None, [])
            raise DamagedStateError(
                f"{self._source} does not hold a whole checkpoint: it was written by something "
                "else, or records were deleted from it. Import a backup, or reset the model."
            ) from None

    def _with_patches(self, manifest: Any, blocks: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """Apply the manifest's patches, and return the blocks that they change.

        A reader that follows the topic applies each patch only once.
        """
        (base, applied) = self._applied
        patches = manifest["patches"]
        if base != manifest["base"] or applied != patches[: len(applied)]:
            applied = []
            self._patched = {}
        for number in range(len(applied), len(patches)):
            patch = _joined(f"{_PATCH}{number}", patches[number], blocks)
            self._patched |= apply_patch(patch, blocks | self._patched)
        self._applied = manifest["base"], patches
        return self._patched


def _joined(name: str, hashes: list[str], blocks: dict[bytes, bytes]) -> bytearray:
    pieces = [blocks[_key(name, number)] for number in range(len(hashes))]
    if list(map(_hash, pieces)) != hashes:
        raise ValueError(name)
    return bytearray().join(pieces)


class StateWriter:
    """Turns each state into the messages that bring its partition up to date.

    It keeps the last state's arrays, to make the next patch from.
    """

    def __init__(self, held: dict[bytes, str], max_bytes: int) -> None:
        """Start from `held`, the hash of each block that the partition holds now."""
        self._held = held
        self._max_bytes = max_bytes
        self._size = min(_BLOCK_BYTES, max_bytes)
        self._last: dict[bytes, tuple[Block, str]] = {}
        self._patched: set[bytes] = set()
        self._patches: list[list[str]] = []
        self._base = ""
        self._patch_bytes = 0

    def messages(self, state: Stored | None) -> Iterator[Message]:
        """Yield the changed blocks, tombstones for those that went, and last the manifest.

        A `state` of None resets the partition.
        """
        blocks = dict[bytes, tuple[Block, str]]()
        layouts = dict[str, Any]()
        large = set[bytes]()
        for name, array in state.arrays.items() if state else ():
            own = self._cut(name, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            hashes = [digest for _, digest in own.values()]
            layouts[name] = {"dtype": array.dtype.str, "shape": array.shape, "blocks": hashes}
            blocks |= own
            large |= own.keys() if array.nbytes >= _LEAST_PATCHED else set()
        patch = self._next_patch(blocks, large)
        self._last = blocks
        wanted = {key: each for key, each in (blocks | patch).items() if key not in self._patched}
        for key, (block, digest) in wanted.items():
            if self._held.get(key) != digest:
                self._held[key] = digest
                yield key, bytes(block)
        for key in self._held.keys() - blocks.keys() - {MANIFEST_KEY}:
            if not self._is_a_patch_in_use(key):
                del self._held[key]
                yield key, None
        if not state:
            self._held[_RESET_KEY] = ""
            yield from ((_RESET_KEY, b"1"), (MANIFEST_KEY, None))
            return
        manifest = {"format": state.format, "facts": state.facts, "arrays": layouts}
        if self._patches:
            manifest |= {"base": self._base, "patches": self._patches}
        yield MANIFEST_KEY, json.dumps(manifest).encode()

    def heartbeat_message(self, heartbeat: Heartbeat) -> Message | None:
        """Return the message for a heartbeat, unless it would be too large for the topic."""
        value = heartbeat.model_dump_json().encode()
        if len(value) > self._max_bytes:
            return None
        self._held[_HEARTBEAT_KEY] = ""
        return _HEARTBEAT_KEY, value

    def _cut(self, name: str, data: Block) -> dict[bytes, tuple[Block, str]]:
        pieces = (data[start : start + self._size] for start in range(0, len(data), self._size))
        return {_key(name, number): (piece, _hash(piece)) for number, piece in enumerate(pieces)}

    def _is_a_patch_in_use(self, key: bytes) -> bool:
        name, _, number = key.decode(errors="replace").removeprefix(_PATCH).partition("/")
        if not (key.startswith(_PATCH.encode()) and name.isdigit() and number.isdigit()):
            return False
        return int(name) < len(self._patches) and int(number) < len(self._patches[int(name)])

    def _next_patch(
        self, blocks: dict[bytes, tuple[Block, str]], large: set[bytes]
    ) -> dict[bytes, tuple[Block, str]]:
        """Return the blocks of the next patch, or none if no patch is to be sent.

        Once patches have grown to half of the state, all is sent afresh.
        """
        last = self._last
        whole = sum(len(block) for block, _ in blocks.values())
        patchable = (large | self._patched) & last.keys() & blocks.keys()
        changed = {
            k: (last[k][0], blocks[k][0]) for k in sorted(patchable) if last[k][1] != blocks[k][1]
        }
        is_worth_it = self._patches or sum(len(new) for _, new in changed.values()) > _WORTH_A_PATCH
        can_go_on = self._patched <= blocks.keys() and len(self._patches) < _MOST_PATCHES
        if can_go_on and not changed:
            return {}
        patch = (
            make_patch(changed, whole // 2 - self._patch_bytes)
            if is_worth_it and can_go_on
            else None
        )
        if patch is None:
            self._patched = set()
            self._patches = []
            self._patch_bytes = 0
            return {}
        if not self._patches:
            self._base = _hash("".join(digest for _, digest in last.values()).encode())
        cut = self._cut(f"{_PATCH}{len(self._patches)}", patch)
        self._patched |= changed.keys()
        self._patches = [*self._patches, [h for _, h in cut.values()]]
        self._patch_bytes = self._patch_bytes + len(patch)
        return cut
