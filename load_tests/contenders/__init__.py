"""Workers to measure against. Each runs as a module and logs `ready`."""
