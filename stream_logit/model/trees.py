"""Trees as they are published. Each branch has a weight, and a record adds those on its way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .features import Feature

MAX_SPLITS = 31  # in one tree, so that its leaves fit the bits of a word
TreeInput = tuple[Literal["numeric", "categorical", "text"], str, str]


class Split(NamedTuple):
    """One node of a tree, with a low and a high branch.

    A value up to the threshold goes low. The next split is a later one, or 0 at the end.
    """

    input: int
    threshold: float
    absent_is_low: bool
    low_weight: float
    low_next: int
    high_weight: float
    high_next: int


Tree = list[Split]


def checked_tree(tree: Tree) -> Tree:
    """Return the tree. Raises ValueError unless its splits form one that can be walked."""
    if not 1 <= len(tree) <= MAX_SPLITS:
        raise ValueError(f"a tree has from 1 to {MAX_SPLITS} splits")
    links = [(at, to) for at, each in enumerate(tree) for to in (each.low_next, each.high_next)]
    reached = sorted(to for _, to in links if to)
    if reached != list(range(1, len(tree))) or any(0 < to <= at for at, to in links):
        raise ValueError("each split but the first must follow exactly one earlier split")
    return tree


def check_inputs(inputs: Sequence[TreeInput], trees: Sequence[Tree]) -> None:
    """Raise ValueError if an input is listed twice, or a tree asks for one that is not listed."""
    if len({Feature(*each).encode() for each in inputs}) != len(inputs):
        raise ValueError("tree_inputs lists a feature twice")
    if any(not 0 <= split.input < len(inputs) for tree in trees for split in tree):
        raise ValueError("a tree asks for an input that tree_inputs lacks")


def walk(
    inputs: Sequence[Feature], trees: Sequence[Tree], features: Mapping[Feature, float]
) -> Iterator[tuple[str, float]]:
    """Take a record through the trees, and yield what the branches add, by their feature."""
    values = [features.get(feature) for feature in inputs]
    values = [value if value == value else 1.0 for value in values]  # a category or a word
    added = defaultdict[int, float](float)
    for tree in trees:
        at = 0
        while True:
            which, threshold, absent_is_low, low_weight, low_next, high_weight, high_next = tree[at]
            is_low = absent_is_low if (value := values[which]) is None else value <= threshold
            added[which] += low_weight if is_low else high_weight
            if not (at := low_next if is_low else high_next):
                break
    for which, weight in added.items():
        yield f"{'no ' * (values[which] is None)}{inputs[which]} (trees)", weight
