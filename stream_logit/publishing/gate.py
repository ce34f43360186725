"""The publish gate, which every version passes.

The breaker and `publish.gate_warnings` hold all versions back. `publish.gate` tests each first.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from stream_logit.base.trigger import NOT_DUE, Progress
from stream_logit.compiled.jit import Bytes, Floats
from stream_logit.learning.disclosure import Disclosure
from stream_logit.learning.saved_snapshot import SavedSnapshot
from stream_logit.publishing.breaker import Breaker
from stream_logit.publishing.candidate import Candidate
from stream_logit.publishing.gate_evaluation import GateEvaluation, SavedEvaluation
from stream_logit.publishing.timeline import Frozen
from stream_logit.settings.schema import PublishSettings
from stream_logit.sharding.exchange import Peers
from stream_logit.sharding.roles import Role
from stream_logit.state.breaks import Break
from stream_logit.state.part import OnRollback, Part, Stateful


class Decision(Enum):
    """What the gate lets a release do."""

    PUBLISH_NEW = auto()  # the weights as they are now, untested
    PUBLISH_TESTED = auto()  # the candidate that was under test
    HOLD_BACK = auto()  # publish nothing, and test the weights as they are now
    WAIT = auto()  # publish nothing, and freeze and average nothing either


class FrozenCandidate(NamedTuple):
    """A candidate, and the form in which it scores records as if it were published."""

    candidate: Candidate
    frozen: Frozen


@dataclass(frozen=True)
class SavedTest:
    """The candidate under test, and the evidence on it so far."""

    snapshot: SavedSnapshot
    uses: Floats | None
    learned_by_shard: dict[int, int]
    offsets: dict[int, int]
    since: int
    is_tainted: bool
    evaluation: SavedEvaluation
    settings_digest: int


@dataclass(frozen=True)
class GateState(Part):
    """The gate's last verdict and the record that it fell at, and the shard's kinds of warnings."""

    name = "gate"
    on_rollback = OnRollback.RESET

    objection: str | None
    judged_at: int
    warnings: list[str]
    test: SavedTest | None = None
    trouble: str | None = None


class Gate(Stateful[GateState]):
    """Decides at each release whether a model may go out.

    It holds models back for an `objection` to them, or for the breaker's `trouble` with the feed.
    A saved candidate is taken up again only under the same `settings_digest`.
    """

    state_type = GateState

    def __init__(
        self, settings: PublishSettings, role: Role, breaker: Breaker, settings_digest: int
    ) -> None:
        self._settings = settings
        self._role = role
        self._breaker = breaker
        self._settings_digest = settings_digest
        self.under_test: FrozenCandidate | None = None
        self.objection: str | None = None
        self.trouble: str | None = None
        self.warnings: list[str] = []  # the kinds that stand in this shard
        self._evaluation = GateEvaluation()
        self._is_tainted = False  # the candidate was frozen while a warning held the gate
        self._judged_at = 0

    @property
    def reason(self) -> str | None:
        """Why the last release was held back, if it was."""
        if self.trouble and self._role.publishes:
            return f"the feed may be broken, since {self.trouble}"
        return self.objection

    def has_reopened(self, peers: Peers) -> bool:
        """Return whether the trouble that held the last release back is over."""
        return bool(self._role.publishes and self.trouble and not self._holding_trouble(peers))

    def note_warnings(self, kinds: set[str]) -> None:
        self.warnings = sorted(kinds)

    def test(self, candidate: FrozenCandidate) -> None:
        """Begin to test a new candidate, if `publish.gate` is on."""
        if self._settings.gate:
            self.under_test = candidate
            self._evaluation = GateEvaluation()

    def candidate_at(self, time: int) -> Frozen | None:
        """Return the candidate, if it is to score the records of this event time."""
        if self.under_test and self.under_test.frozen.since <= time:
            return self.under_test.frozen
        return None

    def records_until_due(self, progress: Progress) -> int:
        """Return the records until the candidate's test begins, which only a join delays."""
        if not self.under_test:
            return NOT_DUE
        return progress.records_before(self.under_test.frozen.since) or NOT_DUE

    def observe(self, labels: Bytes, candidate: Floats, published: Floats | None) -> None:
        """Add records to the test, given the logits of the candidate and of the published model."""
        self._evaluation.observe(labels, candidate, published)

    def decide(self, learned: int, peers: Peers) -> Decision:
        """Decide what this release may do, and update `objection` and `trouble`."""
        self.trouble = self._holding_trouble(peers)
        if self.trouble:
            self._is_tainted |= bool(self.breaks(peers))
            return Decision.WAIT
        warning = self._holding_warning(peers)
        was_tainted = self._is_tainted
        self._is_tainted = warning is not None
        if warning:
            self.objection = f"the warning {warning} stands"
            return Decision.HOLD_BACK
        if not self._settings.gate:
            self.objection = None
            return Decision.PUBLISH_NEW
        if was_tainted:
            self.objection = None
            return Decision.HOLD_BACK
        if self.under_test and not self._reach_verdict(self.under_test.candidate, learned, peers):
            return Decision.WAIT
        return Decision.HOLD_BACK if self.objection else Decision.PUBLISH_TESTED

    def breaks(self, peers: Peers) -> dict[int, Break]:
        """Return the break of each shard whose breaker has tripped."""
        found = {shard: peer.state.find(Break) for shard, peer in peers.items()}
        found[self._role.shard] = self._breaker.save()
        return {shard: each for shard, each in found.items() if each and each.is_tripped}

    def _holding_trouble(self, peers: Peers) -> str | None:
        """Return this shard's trouble, or another's break.

        Another's mere doubt holds nothing back, since its model from before is what is averaged.
        """
        if self._breaker.trouble:
            return self._breaker.trouble.reason
        return next((each.reason for each in self.breaks(peers).values()), None)

    def _holding_warning(self, peers: Peers) -> str | None:
        """Return the first of `publish.gate_warnings` that stands in any shard."""
        standing = set(self.warnings)
        for theirs in _gates_of(peers).values():
            standing.update(theirs.warnings)
        return next((kind for kind in self._settings.gate_warnings if kind in standing), None)

    @property
    def lacks_evidence(self) -> bool:
        """Whether a candidate is being tested, and this shard cannot yet reach a verdict."""
        evaluation = self._evaluation
        is_enough = evaluation.records >= self._settings.gate_records and evaluation.is_conclusive
        return self.under_test is not None and not is_enough

    def _reach_verdict(self, candidate: Candidate, learned: int, peers: Peers) -> bool:
        """Set `objection` if there is a verdict on the candidate, and return whether there is.

        A leader with too few records of its own goes by the followers' verdicts.
        """
        if not self.lacks_evidence:
            self.objection = self._evaluation.objection()
            self._judged_at = learned
            return True
        verdicts = [
            theirs.objection
            for shard, theirs in _gates_of(self._role.followers_among(peers)).items()
            if theirs.judged_at > candidate.learned_by_shard.get(shard, 0)
        ]
        if verdicts:
            self.objection = next(filter(None, verdicts), None)
        return bool(verdicts)

    def save(self) -> GateState:
        test = self._saved_test()
        return GateState(self.objection, self._judged_at, self.warnings, test, self.trouble)

    def _saved_test(self) -> SavedTest | None:
        """Return the test, unless it has not begun: a restart then freezes the same weights."""
        if not self.under_test:
            return None
        candidate, frozen = self.under_test
        if not (self._evaluation.records or frozen.since):
            return None
        return SavedTest(
            snapshot=SavedSnapshot.of(candidate.snapshot),
            uses=candidate.uses,
            learned_by_shard=candidate.learned_by_shard,
            offsets=candidate.offsets,
            since=frozen.since,
            is_tainted=self._is_tainted,
            evaluation=self._evaluation.save(),
            settings_digest=self._settings_digest,
        )

    def restore(self, saved: GateState) -> None:
        self.warnings = saved.warnings
        self._judged_at = saved.judged_at
        self.trouble = saved.trouble
        self._is_tainted = self._holding_warning({}) is not None
        if self._settings.gate or self._is_tainted:
            self.objection = saved.objection
        test = saved.test
        if test and self._settings.gate and test.settings_digest == self._settings_digest:
            self._restore_test(test)

    def _restore_test(self, test: SavedTest) -> None:
        snapshot = test.snapshot.snapshot()
        candidate = Candidate(snapshot, test.learned_by_shard, test.offsets, uses=test.uses)
        published = Disclosure(self._settings).published(snapshot)
        self.test(FrozenCandidate(candidate, Frozen(published, since=test.since)))
        self._evaluation.restore(test.evaluation)
        self._is_tainted |= test.is_tainted


def _gates_of(peers: Peers) -> dict[int, GateState]:
    found = {shard: peer.state.find(GateState) for shard, peer in peers.items()}
    return {shard: gate for shard, gate in found.items() if gate}
