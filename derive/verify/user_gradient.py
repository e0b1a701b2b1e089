"""Tests a user's gradient function against high-precision differences of the formula."""

from collections.abc import Callable
from keyword import iskeyword
from types import ModuleType
from typing import Any

import numpy as np

from derive.expr import Objective
from derive.verify.calling import SolverCall
from derive.verify.modules import ModuleTests


def check_gradient_function(objective: Objective, function: Callable[..., Any]) -> None:
    """`function` takes the variables and the data, by name or in that order."""
    symbols = (*objective.variables, *objective.data)
    names = tuple(symbol.name + "_" * iskeyword(symbol.name) for symbol in symbols)
    call = SolverCall.from_solver(function, names, objective.scope.sizes)

    def compute_gradient(*values: Any) -> Any:
        lengths = {
            str(axis): length
            for symbol, value in zip(symbols, values, strict=True)
            for axis, length in zip(symbol.axes, np.shape(value), strict=True)
        }
        return call(list(values), lengths)

    module = ModuleType("gradient_under_test")
    vars(module)["gradient"] = compute_gradient
    ModuleTests(objective, module, seed=0).check_function("gradient")
