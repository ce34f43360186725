"""Which versions are kept, and which commands have been answered."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from stream_logit.base.errors import StreamLogitError
from stream_logit.settings.schema import HistorySettings

HISTORY_FORMAT = 1
_MOST_KEPT = 25
_LEAST_KEPT = 2
_KEPT_ANSWERS = 50
_LONGEST = 1.5  # times history.keep_days


class Kept(BaseModel):
    """The index's entry for one version that has a savepoint.

    `offset`, `pieces` and `bytes` say where the savepoint lies. `undone` is true if a rollback went
    past it. `warnings` stood when it was published, and `drifts` counts all drifts until then.
    """

    version: int
    time: float
    records: int
    features: int
    quality: dict[str, dict[str, float | None]]
    warnings: list[str] = []
    drifts: int = 0
    undone: bool = False
    offset: int = 0
    pieces: int = 0
    bytes: int = 0

    def __str__(self) -> str:
        return f"version {self.version} of {moment(self.time)}"


class Command(BaseModel):
    """A request to roll back, pin, unpin, accept a change in the data, or promote a `challenger`.

    For a rollback, `offsets` say where reading goes on in the topic with the id `topic_id`.
    """

    kind: Literal["rollback", "pin", "unpin", "accept", "promote"]
    version: int | None = None
    offsets: dict[int, int] = {}
    topic_id: str | None = None
    challenger: str | None = None


class Answer(BaseModel):
    """The result of the command at `offset`: whether it was carried out, and a message.

    `awaits_file` is true until the daemon has tried to write `publish.directory`. `file_problem`
    then says why it could not.
    """

    offset: int
    is_done: bool
    text: str
    awaits_file: bool = False
    file_problem: str | None = None


class Index(BaseModel):
    """The history's table of contents: the kept versions, oldest first, and the last answers."""

    format: int = HISTORY_FORMAT
    kept: list[Kept] = []
    answers: list[Answer] = []

    @property
    def answered(self) -> int:
        """The offset of the last command that was answered, or -1."""
        return self.answers[-1].offset if self.answers else -1

    def version(self, version: int) -> Kept:
        """Return a version's entry, or raise an error that names the nearest kept ones."""
        for kept in self.kept:
            if kept.version == version:
                return kept
        before = sum(kept.version < version for kept in self.kept)
        raise self._not_kept(f"Version {version} is not kept.", max(before - 1, 0), before + 1)

    def at(self, time: float) -> Kept:
        """Return the newest version from `time` or before that no rollback has undone."""
        found = [kept for kept in self.kept if kept.time <= time and not kept.undone]
        if not found:
            raise self._not_kept(f"No version from {moment(time)} or before is kept.", 0, 2)
        return found[-1]

    def _not_kept(self, what: str, first: int, stop: int) -> StreamLogitError:
        nearest = " and ".join(map(str, self.kept[first:stop]))
        more = (
            f"Nearest: {nearest}. stream-logit versions lists all." if nearest else "None is yet."
        )
        return StreamLogitError(f"{what} {more}")

    def with_answer(self, answer: Answer) -> "Index":
        return self.model_copy(update={"answers": [*self.answers, answer][-_KEPT_ANSWERS:]})

    @property
    def awaits_file(self) -> bool:
        return any(answer.awaits_file for answer in self.answers)

    def with_file_tried(self, problem: str | None) -> "Index":
        """Return the index with the outcome of writing the file in the answers that await it."""
        outcome = {"awaits_file": False, "file_problem": problem}
        answers = [a.model_copy(update=outcome) if a.awaits_file else a for a in self.answers]
        return self.model_copy(update={"answers": answers})

    def back_at(self, version: int) -> "Index":
        """Return the index after a rollback to `version`, with all later ones marked undone."""
        kept = [
            each.model_copy(update={"undone": each.version > version})
            if each.version >= version
            else each
            for each in self.kept
        ]
        return self.model_copy(update={"kept": kept})

    def with_kept(self, new: Kept, settings: HistorySettings) -> "Index":
        """Return the index with a version added, thinned so that gaps grow with their age."""
        kept = [*self.kept, new]
        span = settings.keep_days * 86_400
        while len(kept) > 1 and (
            new.time - kept[1].time >= span or new.time - kept[0].time > _LONGEST * span
        ):
            del kept[0]

        def gap_without(at: int) -> float:
            age = new.time - kept[at + 1].time + settings.interval
            return (kept[at + 1].time - kept[at - 1].time) / max(age, 1e-3)

        while len(kept) > _MOST_KEPT or (
            len(kept) > _LEAST_KEPT and sum(k.bytes for k in kept) > settings.max_megabytes * 1e6
        ):
            del kept[min(range(1, len(kept) - 1), key=gap_without)]
        return self.model_copy(update={"kept": kept})


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
