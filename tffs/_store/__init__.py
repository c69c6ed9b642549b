"""The layer that calls a driver: it retries, translates errors and validates what comes back."""
