"""At the end of each block, every field's tally votes for or against each warning.

What is usual follows the blocks slowly, and stands still while a change is suspected.
"""

import math
from typing import Any

from stream_logit.compiled.hash_index import place_of
from stream_logit.compiled.jit import called, inline
from stream_logit.compiled.words import copy_bytes
from stream_logit.evaluation.health.distribution import (
    distance_from_the_past,
    has_enough_values,
    margin_of,
    take_as_usual,
)
from stream_logit.evaluation.health.table import (
    BLANK,
    BLOCK_RECORDS,
    CELLS,
    CHANGED,
    FEWER_POSITIVES,
    LEAK,
    MAX_FIELDS,
    MISSING,
    MORE_POSITIVES,
    NEW,
    PATH_BYTES,
    RECENT_VALUES,
    WORDS,
    FieldTables,
)

_WARM_BLOCKS = 4
_BLOCKS_BEFORE_RESTS = 100
_FOLLOWING = 0.05
# Shares of the records that have a field.
_COMMON = 0.1
_RARE = 0.02
_ODDS_RATIO = 2.5
_RATE_EVIDENCE = 12.0
_RATE_FOLLOWING = 0.4  # so that a daily cycle leaves what is usual only a little behind
_RATE_DEVIATIONS = 7
_CHANCE_SCATTER = 4
# A leak is wrong for 0.5% of the records, and the best honest field for 6%.
_IF_RIGHT = math.log(0.995 / 0.94)
_IF_WRONG = math.log(0.005 / 0.06)
_LEAK_EVIDENCE = 8.0
_LEAST_PAIRED = 10
_FIRST_LEAK_TESTS = 3
HONEST = 0.9  # a field that used to give fewer of the labels did not leak then


@called
def close_block(fields: FieldTables) -> None:
    """Vote on the label rate and on every field, and start the next block."""
    progress = fields.progress[0]
    progress.blocks += 1
    _judge_label_rate(fields)
    if progress.is_resting:
        progress.is_resting = 0
    else:
        _judge_fields(fields)
    progress.in_block = progress.sampled = progress.positives = 0


@inline
def _judge_fields(fields: FieldTables) -> None:
    """Vote on every field. If all is calm in a long stream, the next block is passed over."""
    progress = fields.progress[0]
    has_pairs = min(progress.negatives_paired, progress.positives_paired) >= _LEAST_PAIRED
    suspicion = 0.0
    for row in range(1, progress.rows):
        _judge_presence(fields, row)
        if has_enough_values(fields.usual[row], fields.block[row]):
            _judge_values(fields, row)
        if has_pairs:
            _judge_leak(fields, row)
        for kind in range(4):
            suspicion += fields.suspicion[row, kind] * (not fields.standing[row, kind])
    if has_pairs:
        _end_leak_test(fields)
    if progress.rows > MAX_FIELDS // 2:
        _drop_rare_fields(fields)
    # Shorter blocks are those of many shards, which have no time to spare.
    may_rest = progress.blocks >= _BLOCKS_BEFORE_RESTS and progress.block_size == BLOCK_RECORDS
    progress.is_resting = may_rest and has_pairs and suspicion == 0


@called
def _vote(fields: FieldTables, row: int, kind: int, vote: float) -> None:
    fields.suspicion[row, kind] = suspicion = min(max(fields.suspicion[row, kind] + vote, 0), 1)
    if suspicion == (0 if fields.standing[row, kind] else 1):
        fields.standing[row, kind] = suspicion == 1
        fields.progress[0].has_news = 1


@inline
def _judge_presence(fields: FieldTables, row: int) -> None:
    progress = fields.progress[0]
    usual = fields.usual[row]
    standing = fields.standing
    share = fields.block[row].present / max(progress.sampled, 1)
    fields.block[row].present = 0
    fields.now[row, MISSING] = share
    fields.now[row, NEW] = share
    if progress.blocks > _WARM_BLOCKS:
        has_gone = share < (0.5 if standing[row, MISSING] else 0.2) * usual.share
        _vote(fields, row, MISSING, 0.5 if has_gone and usual.share >= _COMMON else -0.5)
        # Once fields have been turned away, only one that is nearly always there is surely new.
        least = _RARE if standing[row, NEW] else 0.9 if progress.has_overflowed else _COMMON
        _vote(fields, row, NEW, 0.5 if share >= max(least, 10 * usual.share) else -0.5)
    if fields.suspicion[row, MISSING] == fields.suspicion[row, NEW] == 0:
        # A block late, since the one in which a change begins looks nearly as usual.
        is_warm = progress.blocks > _WARM_BLOCKS
        settled = usual.last_share if is_warm else share
        usual.share += (settled - usual.share) * max(1 / progress.blocks, _FOLLOWING)
        usual.last_share = share
    else:
        usual.last_share = usual.share


@inline
def _judge_values(fields: FieldTables, row: int) -> None:
    """Vote on whether the field's values are further from its past than they usually are."""
    block = fields.block[row]
    usual = fields.usual[row]
    distance = distance_from_the_past(fields, row)
    if usual.blocks >= _WARM_BLOCKS:
        margin = margin_of(fields, row) / (2 if fields.standing[row, CHANGED] else 1)
        _vote(fields, row, CHANGED, 0.5 if distance > usual.distance + margin else -0.5)
    if fields.suspicion[row, CHANGED] == 0:
        take_as_usual(fields, row, distance)
    block.tested_records = block.records
    block.tested_nonzero = block.nonzero
    block.records = block.nonzero = 0


@inline
def _judge_label_rate(fields: FieldTables) -> None:
    """Vote on whether the share of positives has jumped.

    It is a CUSUM for odds that are `_ODDS_RATIO` times those of the last blocks. Where the share
    swings by itself, as with bursts or the time of day, the jump must be larger.
    """
    usual = fields.usual[0]
    size = fields.progress[0].in_block
    positives = fields.progress[0].positives
    known = max(usual.blocks, 1) * size
    rate = min(max(usual.share, 1 / (known + 2)), 1 - 1 / (known + 2))
    expected = rate * (1 - rate) * size
    share = positives / size
    if usual.blocks >= _WARM_BLOCKS:
        doubt = max(usual.scatter, 1) * (1 + 10 / (expected * usual.blocks))
        swing = math.sqrt(
            max(usual.scatter - _CHANCE_SCATTER, 0) / expected
        )  # in log odds, beyond chance
        least = max(_ODDS_RATIO, math.exp(min(_RATE_DEVIATIONS * swing, 5)))
        for kind, ratio in ((MORE_POSITIVES, least), (FEWER_POSITIVES, 1 / least)):
            evidence = positives * math.log(ratio) - size * math.log(1 + rate * (ratio - 1))
            _vote(fields, 0, kind, min(max(evidence / doubt / _RATE_EVIDENCE, -0.5), 0.5))
            fields.now[0, kind] += (share - fields.now[0, kind]) * (0.9 if expected > 20 else 0.7)
    suspicion = max(fields.suspicion[0, MORE_POSITIVES], fields.suspicion[0, FEWER_POSITIVES])
    is_standing = fields.standing[0, MORE_POSITIVES] or fields.standing[0, FEWER_POSITIVES]
    if suspicion < 0.25 and not is_standing:
        usual.blocks += 1
        change = share - usual.share
        # Against what independent labels would give.
        middle = (usual.share + share) / 2
        surprise = change * change * size / max(middle * (1 - middle), 1 / size)
        surprise = surprise if usual.blocks > 1 else 1.0
        usual.share += change * max(1 / usual.blocks, min(_RATE_FOLLOWING, expected / 100))
        if usual.blocks > _WARM_BLOCKS:  # the block in which a jump begins is no usual swing
            surprise = min(surprise, 9 * max(usual.scatter, 1))
        usual.scatter += (surprise - usual.scatter) * max(1 / usual.blocks, _FOLLOWING)


@inline
def _judge_leak(fields: FieldTables, row: int) -> None:
    """Vote on a leak, by how many records the best rule on this field alone gets wrong."""
    progress = fields.progress[0]
    negatives = fields.by_class[row, 0]
    positives = fields.by_class[row, 1]
    lack = progress.negatives_paired - negatives.present
    other_lack = progress.positives_paired - positives.present
    by_presence = min(negatives.present + other_lack, positives.present + lack)
    by_value = min(lack, other_lack)
    are_apart = _place_cut(fields.usual[row], negatives, positives)
    for cell in range(CELLS if negatives.present + positives.present else 0):
        one = fields.cells[row, 0, cell]
        other = fields.cells[row, 1, cell]
        if cell >= WORDS or not are_apart:
            by_value += min(one, other) + (one + other == 1)  # a value seen once foretells nothing
        fields.cells[row, 0, cell] = fields.cells[row, 1, cell] = 0
    wrong = min(by_presence, by_value)
    count = progress.negatives_paired + progress.positives_paired
    fields.now[row, LEAK] = 1 - wrong / count
    _vote(fields, row, LEAK, ((count - wrong) * _IF_RIGHT + wrong * _IF_WRONG) / _LEAK_EVIDENCE)
    usual = fields.usual[row]
    if progress.leak_tests < _FIRST_LEAK_TESTS:
        usual.foretold = max(usual.foretold, fields.now[row, LEAK])
    elif fields.suspicion[row, LEAK] == fields.suspicion[row, MISSING] == 0:
        usual.foretold += (fields.now[row, LEAK] - usual.foretold) * _FOLLOWING
    _clear(negatives)
    _clear(positives)


@inline
def _end_leak_test(fields: FieldTables) -> None:
    """Start the next test. Unless a new leak is suspected, the records before this one had none."""
    progress = fields.progress[0]
    is_suspected = False
    for row in range(1, progress.rows):
        is_suspected |= fields.suspicion[row, LEAK] > 0 and fields.usual[row].foretold < HONEST
    if not is_suspected:
        progress.leak_free_until = progress.paired_since
    progress.paired_since = progress.records
    progress.leak_tests += 1
    progress.negatives_paired = progress.positives_paired = 0


@inline
def _clear(own: Any) -> None:
    own.present = own.numbers = own.sum = own.squares = 0


@inline
def _place_cut(usual: Any, one: Any, other: Any) -> bool:
    """Set the next block's cut, as many deviations from one class's mean as from the other's.

    Returns True if the classes' numbers do not overlap at all.
    """
    if min(one.numbers, other.numbers) < _LEAST_PAIRED / 2:
        return False
    mean = one.sum / one.numbers
    other_mean = other.sum / other.numbers
    spread = math.sqrt(max(one.squares / one.numbers - mean * mean, 0))
    other_spread = math.sqrt(max(other.squares / other.numbers - other_mean * other_mean, 0))
    if one.least == one.most or other.least == other.most:
        usual.cut = one.least if one.least == one.most else other.least
    else:
        usual.cut = mean + (other_mean - mean) * spread / max(spread + other_spread, 1e-300)
    return bool(one.most < other.least or other.most < one.least)


@inline
def _drop_rare_fields(fields: FieldTables) -> None:
    """Free the rows of rare fields, so that ever-changing names leave room for a new field."""
    progress = fields.progress[0]
    kept = 1
    for place in range(len(fields.places)):
        fields.places[place] = 0
    for row in range(1, progress.rows):
        suspicion = 0.0
        for kind in range(4):
            suspicion += fields.suspicion[row, kind]
        if max(fields.usual[row].share, fields.now[row, NEW] / 2) < _RARE and suspicion == 0:
            continue
        if row != kept:
            _move(fields, row, kept)
        fields.places[place_of(fields.places, fields.keys, fields.keys[kept])] = kept
        kept += 1
    for row in range(kept, progress.rows):
        _move(fields, BLANK, row)
    progress.rows = kept


@called
def _move(fields: FieldTables, row: int, to: int) -> None:
    has_cells = False
    for label in range(2):
        has_cells |= fields.by_class[row, label].present + fields.by_class[to, label].present > 0
    for label in range(2 * has_cells):
        fields.by_class[to, label] = fields.by_class[row, label]
        for cell in range(CELLS):
            fields.cells[to, label, cell] = fields.cells[row, label, cell]
    for kind in range(4):
        fields.suspicion[to, kind] = fields.suspicion[row, kind]
        fields.standing[to, kind] = fields.standing[row, kind]
        fields.now[to, kind] = fields.now[row, kind]
    for place in range(int(fields.usual[row].past_values)):
        fields.past[to, place] = fields.past[row, place]
    recent = max(fields.block[row].nonzero, fields.block[row].tested_nonzero)
    for place in range(int(min(recent, RECENT_VALUES))):
        fields.recent[to, place] = fields.recent[row, place]
    fields.keys[to] = fields.keys[row]
    fields.usual[to] = fields.usual[row]
    fields.block[to] = fields.block[row]
    length = int(fields.usual[row].path_length)
    copy_bytes(fields.paths, row * PATH_BYTES, length, fields.paths, to * PATH_BYTES)
