"""The explicit Hessian at a point, by second differences, and the signs of its eigenvalues."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from derive.check.arithmetic import (
    ONE,
    ZERO,
    Array,
    compute_max_abs,
    is_positive_definite,
    make_filled_array,
    make_identity,
    to_decimals,
)
from derive.check.comparison import MAX_DIGITS, compute_required_digits
from derive.check.evaluator import PerturbedEvaluator, UndefinedValueError
from derive.check.evidence import Evidence
from derive.check.point import Point, get_working_digits, use_working_precision
from derive.expr import CheckError, Expr, Symbol

# The cost is quadratic in the coordinate count, so above this only one point is evaluated.
_MAX_COORDINATE_COUNT = 12
_GUARD_DIGITS = 6


@dataclass(frozen=True)
class ExplicitHessian:
    """The joint Hessian in all variables; a symmetric one contributes its upper triangle."""

    matrix: Array
    basis: dict[Symbol, Array]  # for each variable, one unit vector for each coordinate
    digits: int
    scale: Decimal  # of the values that were subtracted

    @property
    def relative_tolerance(self) -> Decimal:
        return _get_step(self.digits).scaleb(_GUARD_DIGITS)

    def has_sign(self, sign: int, strict: bool = False) -> bool:
        """Whether each eigenvalue times `sign` is nonnegative, or positive if `strict`."""
        with use_working_precision(self.digits):
            # A formula that cancels to zero leaves only rounding error, hence the floor of 1.
            shift = -self.scale if strict else max(self.scale, ONE)
            shift *= self.relative_tolerance
            return is_positive_definite(
                sign * self.matrix + shift * make_identity(len(self.matrix))
            )

    def compute_least_eigenpair(self, sign: int) -> tuple[Decimal, dict[Symbol, Array]]:
        """Decompose `sign` times the Hessian in floats. The eigenvector's largest entry is 1."""
        with use_working_precision(self.digits):
            unit = compute_max_abs(self.matrix) or ONE
            values, vectors = np.linalg.eigh((sign * self.matrix / unit).astype(float))
            vector = to_decimals(np.char.mod("%.6f", vectors[:, 0] / abs(vectors[:, 0]).max()))
            direction = {v: np.tensordot(vector, units, 1) for v, units in self.basis.items()}
            return Decimal(values[0]) * unit, direction


def compute_hessian(point: Point, expr: Expr, digit_factor: int = 1) -> ExplicitHessian:
    """Raise `UndefinedValueError` on the boundary of the domain of `expr`."""
    basis, digits = (
        _make_basis(point),
        min(digit_factor * compute_required_digits(point, expr), MAX_DIGITS),
    )
    count = len(basis[point.variables[0]])
    rows, columns = np.triu_indices(count)
    with use_working_precision(digits):
        step, origin = _get_step(digits), point.get_evaluator(digits)
        perturbed = {
            variable: point.get_entries(variable)
            + step * np.concatenate([units, units[rows] + units[columns]])
            for variable, units in basis.items()
        }
        centre = origin.evaluate_node(expr).item()
        values = PerturbedEvaluator(origin, perturbed).evaluate_node(expr).ravel()
        values = np.broadcast_to(values, count + len(rows))
        entries = (values[count:] - values[rows] - values[columns] + centre) / step**2
        matrix = make_filled_array((count, count), ZERO)
        matrix[rows, columns] = matrix[columns, rows] = entries
        return ExplicitHessian(matrix, basis, digits, max(abs(centre), compute_max_abs(matrix)))


def check_hessian(points: Sequence[Point], expr: Expr, sign: int, strict: bool = False) -> Evidence:
    """Check that `sign` times the Hessian is positive semidefinite, or definite if `strict`."""
    checked: list[tuple[Point, ExplicitHessian]] = []
    for point in sorted(points, key=count_coordinates):
        if checked and count_coordinates(point) > _MAX_COORDINATE_COUNT:
            break
        try:
            # Rounding and truncation errors shrink as the precision rises; a wrong sign persists.
            for digit_factor in (1, 4, 16):
                hessian = compute_hessian(point, expr, digit_factor)
                if is_expected := hessian.has_sign(sign, strict):
                    break
        except UndefinedValueError:
            continue
        if not is_expected:
            eigenvalue = sign * hessian.compute_least_eigenpair(sign)[0]
            expected = (
                f"{'positive' if sign > 0 else 'negative'} {'' if strict else 'semi'}definite"
            )
            raise CheckError(
                f"The Hessian of {expr} is not {expected}: at a sample point it has the "
                f"eigenvalue {eigenvalue:.3g}."
            )
        checked.append((point, hessian))
    if not checked:
        raise CheckError(f"No sample point lies in the interior of the domain of {expr}.")
    coarsest = min((hessian for _, hessian in checked), key=lambda hessian: hessian.digits)
    return Evidence(
        "Hessian eigenvalues",
        tolerance=float(coarsest.relative_tolerance),
        digits=get_working_digits(coarsest.digits),
        points=len(checked),
        sizes=tuple(dict.fromkeys(point.sizes.chosen for point, _ in checked)),
    )


def count_coordinates(point: Point) -> int:
    return sum(len(_list_coordinates(point, variable)) for variable in point.variables)


def _list_coordinates(point: Point, variable: Symbol) -> list[tuple[int, ...]]:
    indices = np.ndindex(*point.sizes.resolve_shape(variable.shape))
    return [index for index in indices if not variable.is_symmetric or index[0] <= index[1]]


def _make_basis(point: Point) -> dict[Symbol, Array]:
    count = count_coordinates(point)
    basis = {
        v: make_filled_array((count, *point.sizes.resolve_shape(v.shape)), ZERO)
        for v in point.variables
    }
    coordinates = ((v, index) for v in point.variables for index in _list_coordinates(point, v))
    for position, (variable, (row, column)) in enumerate(coordinates):
        basis[variable][position, row, column] = ONE
        if variable.is_symmetric:
            basis[variable][position, column, row] = ONE
    return basis


def _get_step(digits: int) -> Decimal:
    """Forward second differences balance truncation and rounding at a third of the digits."""
    return Decimal(f"1e-{get_working_digits(digits) // 3}")
