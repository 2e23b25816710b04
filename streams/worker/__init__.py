"""The worker: a Faust application that runs the engine on Kafka, with checkpoints in Redis."""
