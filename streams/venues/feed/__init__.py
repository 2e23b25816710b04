"""The venue-independent stages of a live feed: trade source, sequencer, Kafka, checkpoint."""
