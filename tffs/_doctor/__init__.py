"""`tffs doctor`: how a store is reached, what it allows, how fast it is, and what to change."""
