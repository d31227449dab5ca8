"""The model server under wrk: its speed beside its peers, and a soak."""
