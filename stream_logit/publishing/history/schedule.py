"""Which version gets a savepoint, and when."""

from stream_logit.base.clock import Clock
from stream_logit.model.published import Model
from stream_logit.publishing.budget import WriteBudget
from stream_logit.publishing.candidate import Candidate
from stream_logit.publishing.history.index import Index
from stream_logit.publishing.history.savepoint import Savepoint, state_of_candidate, state_of_served
from stream_logit.settings.schema import Settings
from stream_logit.state.codec import State

_CLOCK_NOISE_SECONDS = 1
_COST_FACTOR = 2.5  # so that the history takes well under half of what versions may


class SavepointSchedule:
    """Keeps a savepoint of one version in each `history.every_seconds`.

    A version that came too soon is remembered for as long as nothing more is learned. So the last
    one before a quiet spell is kept too, since what follows a pause may be a bad spell. With
    `auto`, savepoints also keep to a budget, which only a large model on a slow stream uses up.
    """

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._unkept: Model | None = None
        self._candidate: Candidate | None = None  # a version from before a restart has none
        self._is_as_restored = True
        self._budget = WriteBudget(clock)

    def note_input(self, input_bytes: int) -> None:
        self._budget.earn(input_bytes)

    def note_learning(self) -> None:
        """Forget the last version, since the state has moved on from it."""
        self._unkept = None
        self._candidate = None
        self._is_as_restored = False

    def note_version(self, model: Model, candidate: Candidate) -> None:
        """Remember a version that is being published."""
        self._unkept = model
        self._candidate = candidate

    def note_served(self, model: Model, index: Index) -> None:
        """Remember the version from before a restart, unless the history has its weights."""
        if self._is_as_restored and all(kept.records != model.records for kept in index.kept):
            self._unkept = model
            self._is_as_restored = False

    def is_due(self, index: Index | None, *, has_new_version: bool) -> bool:
        """Return whether there is a version to keep, and it is time to."""
        history = self._settings.history
        if not (index and history.every_seconds and (has_new_version or self._unkept)):
            return False
        if history.every_seconds == "auto" and self._budget.debt:
            return False
        every = history.interval
        # The last one may seem to be from the future, if the clock has been set back since.
        return (
            not index.kept
            or not -_CLOCK_NOISE_SECONDS <= self._clock.now() - index.kept[-1].time < every
        )

    def take(self, state: State, warnings: list[str], drifts: int) -> Savepoint:
        """Build the savepoint that is due from the shard's state, and forget its version."""
        model = self._unkept
        assert model
        if self._candidate:
            learned = state_of_candidate(state, self._candidate, self._settings)
        else:
            learned = state_of_served(state, model, self._settings)
        self._unkept = None
        self._candidate = None
        self._budget.spend(_COST_FACTOR * learned.size, forgiven_over=0)
        return Savepoint(learned, model, warnings, drifts)
