"""One-off jobs against Kafka: feed, export, import, reset and replay."""
