"""Generated code keeps 8 digits on random formulas of saturating functions, on every target."""

import pytest

from derive import Problem
from derive.verify.modules import ModuleTests
from derive.verify.stability import StabilityCheck
from tests.derive.verify.saturating_formulas import generate_problem

# Even seeds give scalar formulas, and odd seeds vector formulas. Numba compiles slowly.
SEEDS = {"numpy": range(8), "array-api": range(8, 12), "numba": range(12, 16, 3)}
REQUIRED_MODULES = {"numpy": "numpy", "array-api": "array_api_compat", "numba": "numba"}


@pytest.mark.parametrize(("target", "seed"), [(t, seed) for t in SEEDS for seed in SEEDS[t]])
def test_random_formulas_keep_their_digits(target, seed):
    pytest.importorskip(REQUIRED_MODULES[target])
    problem = Problem(*generate_problem(seed, is_vector=seed % 2 == 1))
    module = problem.compile(target)
    samples = ModuleTests(problem.objective, module, seed).samples
    StabilityCheck(problem.objective, module, samples).run_check(sample_count=16, seed=seed)
