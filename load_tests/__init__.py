"""Benchmarks and full-size checks, on Apache Kafka and Redis."""
