"""tffs beside other GCS clients, over a simulated link. `python -m benchmarks --help` lists the options."""

import os

CHECKOUT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
