"""Turn text into token ids, and keep each token's word."""
