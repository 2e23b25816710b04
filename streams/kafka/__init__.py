"""Kafka clients: topics, producers and readers."""
