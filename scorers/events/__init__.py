"""Event schemas, and the code that reads and writes them."""
