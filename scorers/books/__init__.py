"""Score books for success."""
