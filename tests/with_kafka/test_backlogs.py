"""300,000 records that wait when the daemon starts, with default settings."""

import pytest

from stream_logit import Model, evaluate
from tests.support.backlogs import backlog
from tests.support.offline import loss_on
from tests.support.processes import Running

COUNT = 300_000


@pytest.mark.long
@pytest.mark.parametrize(("kind", "partitions"), [("hot", 12), ("turning", 12), ("late change", 1)])
def test_the_model_is_within_five_percent_of_one_partitions_best(
    kafka, on, tmp_path, kind, partitions
):
    (values, later, places), topic = backlog(kind, COUNT), kafka.create(partitions=partitions)
    kafka.send(topic, values, lambda position: places[position] % partitions)
    (file := tmp_path / "in-order.jsonl").write_bytes(b"\n".join(values))
    in_order = [evaluate(file, {"publish.every_records": every}) for every in (1000, 10_000)]
    with Running(on(topic)) as daemon:
        loss = loss_on(Model(**daemon.until_published(COUNT)), later)
        best = min(loss_on(each.model, later) for each in in_order)
        print(
            f"{kind}: {loss:.3f} against {best:.3f}, {daemon.metric('drift_events_total')} drifts"
        )
        assert loss < 1.05 * best and daemon.metric("log_loss", model="published") < 1.5 * best
        assert daemon.metric("drift_events_total") <= len(in_order[0].drift_events) + 1
