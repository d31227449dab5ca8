from hypothesis import HealthCheck, settings

# Examples are the same on every run, and the first one may have to compile.
settings.register_profile(
    "widemargin", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("widemargin")
