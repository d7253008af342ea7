"""Immutable, versioned model bundles."""
