"""Torch models, their training and their export. Nothing that serves imports this."""
