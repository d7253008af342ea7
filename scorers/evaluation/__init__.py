"""Labelled data, and how well a model does on it. Training and replay both build on this."""
