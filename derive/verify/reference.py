"""A formula's value and derivatives in high precision, independent of rules and generated code."""

from functools import cached_property

from derive.check import evaluate_reference
from derive.check.float_sampler import Values, infer_sizes
from derive.expr import Add, Expr, Gradient, Mul, Objective, Symbol

DIGITS = 80  # a term that needs more digits is far below the resolution of float64


class ReferenceEvaluator:
    """Raises `UndefinedValueError` outside the formula's domain.

    Derivatives are previous_step along directions, so their cost does not grow with the variables.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        # No name in the notation contains a space, so these cannot clash with the user's.
        self._steps = [Symbol(f"step {k}", (), frozenset()) for k in range(2)]
        self._directions = [
            {v: Symbol(f"{v.name} {k}", v.axes, frozenset()) for v in objective.variables}
            for k in range(2)
        ]

    def evaluate_loss(self, values: Values) -> float:
        return self._evaluate_expression(self.objective.formula, values)

    def evaluate_derivative(self, values: Values, direction: Values) -> float:
        return self._evaluate_expression(self._derivatives[0], values, direction)

    def evaluate_second_derivative(self, values: Values, first: Values, second: Values) -> float:
        return self._evaluate_expression(self._derivatives[1], values, first, second)

    @cached_property
    def _derivatives(self) -> list[Expr]:
        expr, derivatives = self.objective.formula, []
        for count, (step, directions) in enumerate(zip(self._steps, self._directions, strict=True)):
            expr = expr.replace(
                {v: Add(v, Mul(step, direction)) for v, direction in directions.items()}
            )
            derivative = expr
            for previous_step in self._steps[: count + 1]:
                derivative = Gradient(derivative, previous_step)
            derivatives.append(derivative)
        return derivatives

    def _evaluate_expression(self, expr: Expr, values: Values, *directions: Values) -> float:
        bindings = {**values, **dict.fromkeys(self._steps, 0.0)}
        for symbols, direction in zip(self._directions, directions, strict=False):
            bindings |= {symbols[variable]: value for variable, value in direction.items()}
        named = {symbol.name: value for symbol, value in bindings.items()}
        return float(evaluate_reference(expr, named | infer_sizes(values), max_digits=DIGITS))
