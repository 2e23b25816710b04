"""The services around the library: Kafka, Redis, Faust, venues and the command line."""
