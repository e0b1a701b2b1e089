"""Property tests of a `VectorFunction`'s module.

The inner product of the formula with a random cotangent is a scalar, and each generated function
determines it or its directional derivative. The tests of a loss therefore apply.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from derive.calculus.vector_derivatives import VectorContext
from derive.check.float_sampler import Values
from derive.expr import Objective
from derive.verify.functions import (
    Caller,
    Measurement,
    Quantity,
    Sample,
    concatenate_parts,
    make_failure,
    require_shape,
)
from derive.verify.modules import ModuleTests
from derive.verify.rebuild import check_against_rebuild
from derive.verify.reference import ReferenceEvaluator
from derive.verify.stability import STABILITY_CLAIM

__tracebackhide__ = True

_CLAIMS = {
    "compute_value": "compute_value equals the formula",
    "compute_jacobian": "compute_jacobian is its derivative",
    "compute_jvp": "compute_jvp is the Jacobian times a direction",
    "compute_vjp": "compute_vjp is a cotangent times the Jacobian",
}


def build_vector_properties(
    objective: Objective, module: ModuleType, seed: int = 0
) -> dict[str, Callable[[], None]]:
    """Seeded tests by name. Each raises CheckFailed, or Inconclusive if it cannot decide."""
    pairing = _CotangentPairing(objective)
    tests = ModuleTests(pairing.paired, module, seed)
    tests.quantities = pairing.list_quantities()
    return {
        **{claim: partial(tests.check_function, name) for name, claim in _CLAIMS.items()},
        STABILITY_CLAIM: tests.check_stability,
    }


def check_vector_rebuild(objective: Objective, module: ModuleType, rebuilt: ModuleType) -> None:
    """Fail on large or extreme inputs where `rebuilt` is right and `module` is not."""
    pairing = _CotangentPairing(objective)
    check_against_rebuild(pairing.paired, module, rebuilt, pairing.list_quantities())


class _CotangentPairing:
    def __init__(self, objective: Objective) -> None:
        context = VectorContext(objective)
        self._cotangent, self._variables = context.cotangent, objective.variables
        self._reference = ReferenceEvaluator(objective)
        self.paired = replace(
            objective,
            scope=replace(objective.scope, symbols=(*objective.scope.symbols, context.cotangent)),
            formula=context.pair_with_cotangent(objective.formula),
        )

    def list_quantities(self) -> list[Quantity]:
        value = f"an inner product with {self._cotangent} of"
        derivative = f"a directional derivative, in an inner product with {self._cotangent}, of"
        return [
            Quantity("compute_value", "loss", value, self._measure_value),
            Quantity("compute_jacobian", "derivative", derivative, self._measure_jacobian),
            Quantity("compute_jvp", "derivative", derivative, self._measure_jvp),
            Quantity("compute_vjp", "derivative", derivative, self._measure_vjp),
        ]

    def _drop_cotangent(self, caller: Caller) -> Caller:
        """Return a caller that does not pass the cotangent among the data."""
        return Caller(caller.module, self._reference)

    def _pair_result(self, name: str, result: Any, values: Values) -> Measurement:
        cotangent = values[self._cotangent]
        return _sum_terms(cotangent * require_shape(name, result, np.shape(cotangent), values))

    def _measure_value(self, caller: Caller, sample: Sample, values: Values) -> Measurement:
        value = self._drop_cotangent(caller).call_function("compute_value", values)
        return self._pair_result("compute_value", value, values)

    def _measure_jvp(self, caller: Caller, sample: Sample, values: Values) -> Measurement:
        jvp = self._drop_cotangent(caller).call_function("compute_jvp", values, sample.first)
        return self._pair_result("compute_jvp", jvp, values)

    def _measure_vjp(self, caller: Caller, sample: Sample, values: Values) -> Measurement:
        cotangent = {self._cotangent: values[self._cotangent]}
        result = self._drop_cotangent(caller).call_function("compute_vjp", values, cotangent)
        parts = caller.split_result("compute_vjp", result, values)
        return _sum_terms(concatenate_parts(parts) * concatenate_parts(sample.first.values()))

    def _measure_jacobian(self, caller: Caller, sample: Sample, values: Values) -> Measurement:
        result = self._drop_cotangent(caller).call_function("compute_jacobian", values)
        count = len(self._variables)
        blocks = [result] if count == 1 else result
        if not isinstance(blocks, tuple | list) or len(blocks) != count:
            raise make_failure(f"compute_jacobian should return {count} arrays in a tuple.", values)
        terms = []
        for variable, block in zip(self._variables, blocks, strict=True):
            weights = np.multiply.outer(values[self._cotangent], sample.first[variable])
            terms.append(weights * require_shape("compute_jacobian", block, weights.shape, values))
        return _sum_terms(concatenate_parts(terms))


def _sum_terms(terms: np.ndarray) -> Measurement:
    return Measurement(terms.sum(), np.abs(terms).sum())
