import numpy as np
import pytest


def pytest_itemcollected(item):
    """A warning that a solver's test did not ask for fails it."""
    if item.path.parent.name == "numeric":
        item.add_marker(pytest.mark.filterwarnings("error"), append=False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def housing(shared):
    """Area and bedrooms, and the price in thousands."""
    table = np.loadtxt(shared / "data" / "portland-housing.csv", delimiter=",")
    return table[:, :2], table[:, 2] / 1000


@pytest.fixture
def raw(rng):
    """Correlated features with unlike units and offsets, and noisy targets."""
    base = rng.standard_normal((80, 3)) @ [[1, 0.6, 0.2], [0, 0.8, 0.3], [0, 0, 0.9]]
    return (base + np.array([3, 1, -20])) * [1000, 1, 0.001], 50 + base @ [4, -2, 1] + rng.normal(
        size=80
    )
