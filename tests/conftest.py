import os

from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("fresh", derandomize=False, max_examples=2000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
