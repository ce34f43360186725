"""Runs of record batches, against batches that kafka-python wrote."""

import numpy as np
import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_logit.kafka.input.runs import BatchRun
from stream_logit.kafka.input.wire import split_batches

VALUE = b"x" * 300


def batch(offset, *, codec=0, transactional=False):
    producer = (7, 0, 0) if transactional else (-1, -1, -1)
    builder = DefaultRecordBatchBuilder(2, codec, transactional, *producer, 1 << 30)
    for n in range(10):
        builder.append(n, 1000 + offset + n, None, VALUE, [])
    return offset.to_bytes(8) + bytes(builder.build())[8:]


def run_of(batches, *, may_be_aborted=False):
    data = np.frombuffer(bytearray(b"".join(batches) + batch(0)[:100]), np.uint8)
    return BatchRun.at(data, 0, may_be_aborted)


@pytest.mark.parametrize("codec", [0, 1])
def test_many_small_batches_are_one_piece_and_a_part_of_one_is_left(codec):
    run = run_of([batch(offset, codec=codec) for offset in range(0, 5000, 10)])
    in_place = run.in_place(0)
    assert (in_place is None) == bool(codec)
    for messages in filter(None, [in_place, split_batches(*zip(*run.bodies(), strict=True))]):
        assert messages.offsets.tolist() == list(range(5000))
        assert messages.times.tolist() == list(range(1000, 6000))
        assert messages.values() == [VALUE] * 5000


def test_a_run_ends_before_a_wrong_checksum_whichever_byte_is_changed():
    for at in range(17, len(batch(20))):
        damaged = bytearray(batch(20))
        damaged[at] ^= 4
        assert run_of([batch(0), batch(10), damaged, batch(30)]).last_offset == 19
        assert run_of([damaged, batch(30)]) is None


def test_a_batch_that_may_be_aborted_stands_alone():
    plain, open_ones = [batch(0), batch(10)], [batch(n, transactional=True) for n in (20, 30)]
    assert run_of(plain + open_ones).last_offset == 39
    assert run_of(plain + open_ones, may_be_aborted=True).last_offset == 19
    assert run_of(open_ones, may_be_aborted=True).last_offset == 29
