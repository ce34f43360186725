"""The scores behind a shard's quality metrics and its verdict."""

from dataclasses import dataclass

from stream_logit.compiled.jit import Floats
from stream_logit.evaluation.evidence import Evidence, Ledger
from stream_logit.evaluation.tracker import Scored
from stream_logit.evaluation.window import Recent, SavedWindow, Window
from stream_logit.state.part import OnRollback, Part, Stateful


@dataclass(frozen=True)
class ScoresState(Part):
    """The window of scores and the older evidence, with what they are valid for."""

    name = "scores"
    on_rollback = OnRollback.RESET

    window: SavedWindow
    ledger: Floats
    last_drift: int | None
    read_as: int
    shift: float


class RecentScores(Stateful[ScoresState]):
    """Keeps the last records' scores, and the evidence on the published model since the last drift.

    `read_as` is a digest of how fields are read, and `shift` corrects for sampled negatives. Scores
    that were saved under other values of these are dropped.
    """

    state_type = ScoresState

    def __init__(self, size: int, read_as: int, shift: float) -> None:
        self._size = size
        self._read_as = read_as
        self._shift = shift
        self.forget()

    def forget(self) -> None:
        self._window = Window(self._size)
        self._ledger = Ledger(self._size)
        self.last_drift: int | None = None  # the record at which it was noticed

    def add(self, scored: Scored, drift_at: int | None) -> None:
        """Add a batch. `drift_at` is the record of the last drift within it, if there was one."""
        labels = scored.batch.labels
        self._window.add(labels, scored.live, scored.published)
        first = 0
        if drift_at is not None:
            self.last_drift = drift_at
            self._ledger = Ledger(self._size)
            first = drift_at - scored.learned_before
        if scored.published is not None:
            self._ledger.add(Evidence.of(scored.published[first:], labels[first:], self._shift))

    def copy(self) -> tuple[Recent, Ledger]:
        """Return copies of the window and of the older evidence."""
        return self._window.copy(), Ledger(self._size, self._ledger.stretches.copy())

    def save(self) -> ScoresState:
        ledger = self._ledger.stretches.copy()
        return ScoresState(self._window.save(), ledger, self.last_drift, self._read_as, self._shift)

    def restore(self, saved: ScoresState) -> None:
        if saved.read_as == self._read_as and saved.shift == self._shift:
            self._window.restore(saved.window)
            self._ledger = Ledger(self._size, saved.ledger.copy())
            self.last_drift = saved.last_drift
