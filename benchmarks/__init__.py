"""tffs beside other GCS clients, over a simulated link. `python -m benchmarks --help` lists the options."""
