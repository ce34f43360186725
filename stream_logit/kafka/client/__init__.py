"""Connections, the cluster and the consumer group."""
