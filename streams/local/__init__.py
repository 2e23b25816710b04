"""Kafka and Redis as local processes, for `probbot up` and the tests."""
