"""Confluent's Schema Registry: its API, and the formats in its framing."""
