"""Workers to measure against. Each runs as a module and logs `INFO ready`."""
