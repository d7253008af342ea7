"""The worker consumes, scores, publishes and stores."""
