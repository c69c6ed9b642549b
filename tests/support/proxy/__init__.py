"""A proxy that makes fake-gcs-server keep the rules of real GCS, logs each request, and injects faults."""
