"""The servers that the benchmark puts between a client and its data."""
