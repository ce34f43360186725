"""The mean of all shards' weights."""

import threading

from stream_logit.compiled.jit import Floats
from stream_logit.learning.learner import Learner
from stream_logit.learning.merge import Share, merge
from stream_logit.learning.snapshot import Snapshot
from stream_logit.sharding.exchange import Peers
from stream_logit.sharding.roles import Role

_FADING = 0.25  # of a shard's weight, from one mean to the next
_LEAST_WEIGHT = 1e-6
_LEAST_SHARE = 1 / 8  # of an even share
# A process's shards all merge after the same release, and each merge needs much memory.
_MERGING = threading.Lock()


class Averaging:
    """Averages one shard's model with those of its peers.

    Each shard is weighted by the records it learned recently, so an idle one holds nobody back.
    """

    def __init__(self, learner: Learner, role: Role) -> None:
        self._learner = learner
        self._shard = role.shard
        # Only the leader's mean takes in features that this shard lacks.
        self._room = learner.settings.max_features if role.publishes else 0
        self._learned: dict[int, int] = {}
        self._recent: dict[int, float] = {}
        self._to_fold_back: Snapshot | None = None

    def average(self, own: Snapshot, learned: int, peers: Peers) -> tuple[Snapshot, Floats | None]:
        """Return the weighted mean of all shards' models, and its features' uses.

        If no peer has learned anything, it returns `own` and None.
        """
        learner = self._learner
        others = {shard: peer for shard, peer in peers.items() if not peer.is_empty}
        if not others:
            learner.set_share_of_mean(1.0)
            return own, None
        own_weight = self._weigh(self._shard, learned)
        shares = [Share(own, learner.vocabulary.uses(), learner.recent_shifts(), own_weight)]
        shares += [peer.share(self._weigh(shard, peer.learned)) for shard, peer in others.items()]
        own_share = own_weight / sum(share.weight for share in shares)
        learner.set_share_of_mean(max(own_share, _LEAST_SHARE / len(shares)))
        with _MERGING:
            mean, uses = merge(shares, self._room)
        self._to_fold_back = mean
        return mean, uses

    def _weigh(self, shard: int, learned: int) -> float:
        """Update a shard's weight from its count of records, and return it."""
        new = max(0, learned - self._learned.get(shard, 0))
        self._learned[shard] = learned
        self._recent[shard] = _FADING * self._recent.get(shard, 0.0) + new
        return max(self._recent[shard], _LEAST_WEIGHT)

    def fold_back(self) -> None:
        """Move the learner to the last mean, if it has not moved there yet.

        Call it after the checkpoint, so that the checkpoint holds this shard's own steps undiluted.
        """
        if self._to_fold_back:
            self._learner.follow(self._to_fold_back)
            self._to_fold_back = None
