"""Apache Kafka on this machine, and the demo."""
