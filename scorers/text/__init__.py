"""Spans, sentences and language checks."""
