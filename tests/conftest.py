import gc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Cached expressions make the heap large, so frequent collections would dominate a long run.
gc.set_threshold(50_000, 20, 100)

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party reference data, which a clone does not include."""
    if not SHARED.is_dir():
        pytest.skip("the reference data is not beside this checkout, in ../shared")
    return SHARED
