"""Private parts of kafka-python's fetcher and metadata."""

from typing import Any


def creating_no_topics(make: Any, **options: Any) -> Any:
    """The library takes `allow_auto_create_topics`, but its metadata requests always allow it."""
    network = make(**options)
    network._manager.cluster.config["allow_auto_create_topics"] = False
    return network


def set_fetch_wait(consumer: Any, milliseconds: int) -> None:
    consumer._fetcher.config["fetch_max_wait_ms"] = milliseconds


def note_ends(consumer: Any, ends: dict[int, int]) -> None:
    """Keeps each partition's last stable offset in `ends`. The library drops it from a reply."""
    usual = consumer._fetcher._parse_fetched_data

    def parse(fetch: Any) -> Any:
        if fetch.partition_data.last_stable_offset >= 0:
            ends[fetch.topic_partition.partition] = fetch.partition_data.last_stable_offset
        return usual(fetch)

    consumer._fetcher._parse_fetched_data = parse
