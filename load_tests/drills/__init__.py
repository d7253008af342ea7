"""Send numbered events, inject a fault, and audit what came out."""
