"""A large field's weights in the daemon's own model, against the same model in plain dicts."""

import json

from stream_logit import Model
from stream_logit.model.parts import whole_json
from tests.support.engine import Rig

TOKENS = [f"é {n}" for n in range(10_500)]


def test_a_large_field_is_published_and_scored_as_a_dict_would_be():
    records = [{"shop": token, "label": n % 2} for n, token in enumerate(TOKENS)] * 3
    settings = {"model.max_features": 20_000, "records.categorical": "shop"}
    model = Rig(settings | {"publish.every_seconds": 10}).send(records).idle().models[-1]
    parsed = Model.from_json(model.to_json())
    assert not isinstance(model.categorical["shop"], dict)
    assert list(parsed.categorical["shop"]) == TOKENS
    assert json.loads(whole_json(model)) == json.loads(model.to_json())
    assert model.with_plain_dicts().categorical == parsed.categorical
    asked = [*records[:50], {"shop": "new"}, {"shop": "É 1"}]
    assert list(map(model.assess, asked)) == list(map(parsed.assess, asked))
    assert model.strongest() == parsed.strongest()
