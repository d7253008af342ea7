"""Redis, as a view of the output topics: the latest event for each id, and the feeds."""
