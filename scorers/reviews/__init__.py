"""Score reviews for spoilers, and mask them."""
