"""One-off jobs against Kafka: check, feed, export, import, reset and replay."""
