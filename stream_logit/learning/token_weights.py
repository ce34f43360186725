"""A large field's weights by token, in a tenth of the memory of a dict."""

from collections.abc import ItemsView, Iterator, Mapping
from functools import cached_property
from itertools import chain

from stream_logit.compiled.jit import Floats

_MARK = "\udcff"  # no token has it, since tokens are valid UTF-8


class TokenWeights(Mapping[str, float]):
    """A mapping from token to weight that is held as runs of text and numbers.

    Publishing only reads it in order. The first lookup, as by `/predict`, builds a dict.
    """

    def __init__(self) -> None:
        self._runs: list[tuple[str, Floats]] = []

    def add(self, tokens: list[str], weights: Floats) -> None:
        """Append some tokens. Call it only before the first lookup."""
        self._runs.append((_MARK.join(tokens), weights))

    def __len__(self) -> int:
        return sum(len(weights) for _, weights in self._runs)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(tokens.split(_MARK) for tokens, _ in self._runs)

    def in_order(self) -> Iterator[tuple[str, float]]:
        """Yield each token with its weight, without a lookup."""
        weights = chain.from_iterable(weights.tolist() for _, weights in self._runs)
        return zip(self, weights, strict=True)

    @cached_property
    def _by_token(self) -> dict[str, float]:
        return dict(self.in_order())

    def __getitem__(self, token: str) -> float:
        return self._by_token[token]

    def items(self) -> ItemsView[str, float]:
        return _InOrder(self)


class _InOrder(ItemsView[str, float]):
    """The items of a `TokenWeights`, read without a lookup for each."""

    _mapping: TokenWeights

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return self._mapping.in_order()
