"""Score a range of a topic, or a file, with one or two models, and compare them."""
