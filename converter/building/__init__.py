"""Build IR one op at a time, inferring shapes and folding constants on the way."""
