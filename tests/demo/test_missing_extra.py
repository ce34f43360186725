"""The local broker without the extra that it needs."""

import sys

import pytest

from stream_logit.demo.jars import NoLocalKafkaError, kafka_jars


@pytest.mark.parametrize("missing", ["jgo", "platformdirs"])
def test_the_broker_says_what_to_install(cli, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(NoLocalKafkaError, match=missing):  # the demo goes on after this error
        kafka_jars()
    assert "pip install '.[broker]'" in cli("broker", "--port", 0, expect=1).err
