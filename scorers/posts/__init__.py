"""Score posts for popularity."""
