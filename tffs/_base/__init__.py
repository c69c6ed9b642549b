"""Services that know no store: URIs, settings, the registry, threads and counters."""
