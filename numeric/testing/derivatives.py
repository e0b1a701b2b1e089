"""Checks of derivatives whose verdicts do not depend on scale, offset or dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numeric.testing.arrays import to_array
from numeric.testing.comparison import (
    RESOLUTION,
    DerivativeComparison,
    compare_by_directions,
    compare_by_entries,
    format_entry_name,
)
from numeric.testing.probe import Claim, Derivative, Probe
from numeric.testing.verdicts import CheckFailed, Inconclusive, format_brief

__tracebackhide__ = True

Function = Callable[..., Any]


def check_gradient(
    f: Function,
    gradient: Function | ArrayLike,
    x: ArrayLike,
    symmetric: bool = False,
    *,
    args: tuple = (),
    max_entries: int = 1000,
    seed: int = 0,
) -> None:
    """Check `gradient(x, *args)`, or an array, against differences of the scalar `f(x, *args)`.

    With `symmetric`, x is a symmetric matrix and stays one, and the gradient is the symmetric G
    with df = tr(G dx). Up to `max_entries`, every entry is measured; beyond that, a few random
    directions are. Raises CheckFailed if it is wrong, and Inconclusive if differences cannot tell.
    """
    point = _to_point(x, symmetric)

    def compute_value(at: Any) -> Any:
        result = f(at, *args)
        if result is None or to_array(result).size != 1:
            raise ValueError(f"f must return one number, but it returned {_describe_value(result)}")
        return to_array(result)

    def compute_claim(at: np.ndarray) -> Derivative:
        return _to_shape("gradient", _evaluate_derivative(gradient, at, args), point.shape)

    _check_derivative(
        "gradient",
        compute_value,
        compute_claim,
        callable(gradient),
        point,
        symmetric,
        max_entries,
        seed,
    )


def check_hessian(
    gradient: Function,
    hessian: Function | ArrayLike,
    x: ArrayLike,
    *,
    args: tuple = (),
    max_entries: int = 300,
    seed: int = 0,
) -> None:
    """Check `hessian(x, *args)`, or an array, against differences of `gradient(x, *args)`.

    The Hessian is dense, sparse or a linear operator, with a row and a column for each entry of x.
    The gradient is assumed correct, so check it first.
    """
    point = _to_point(x, symmetric=False)
    square = (point.size, point.size)

    def compute_claim(at: np.ndarray) -> Derivative:
        matrix = _evaluate_derivative(hessian, at, args)
        return _to_operator("Hessian", matrix, square, point.shape * 2)

    compute_value = _extract_gradient(gradient, point, args)
    _check_derivative(
        "hessian", compute_value, compute_claim, callable(hessian), point, False, max_entries, seed
    )


def check_jacobian(
    f: Function,
    jacobian: Function | ArrayLike,
    x: ArrayLike,
    symmetric: bool = False,
    *,
    args: tuple = (),
    max_entries: int = 300,
    seed: int = 0,
) -> None:
    """Check `jacobian(x, *args)`, or an array, against differences of the array `f(x, *args)`.

    The Jacobian has the shape of f and then that of x. It may instead be a dense or sparse matrix
    or a linear operator, with a row for each entry of f and a column for each entry of x.
    With `symmetric`, x is a symmetric matrix, and only symmetric directions are measured.
    """
    point = _to_point(x, symmetric)
    value = f(point.copy()[()], *args)
    if value is None or to_array(value).dtype.kind not in "biuf" or not to_array(value).size:
        raise ValueError(f"f must return real numbers, but it returned {value!r:.80}")
    value = to_array(value)

    def compute_claim(at: np.ndarray) -> Derivative:
        matrix = _evaluate_derivative(jacobian, at, args)
        return _to_operator("Jacobian", matrix, (value.size, point.size), value.shape + point.shape)

    _check_derivative(
        "jacobian",
        lambda at: to_array(f(at, *args)),
        compute_claim,
        callable(jacobian) and not hasattr(jacobian, "matvec"),
        point,
        symmetric,
        max_entries,
        seed,
    )


def check_hvp(
    gradient: Function,
    hvp: Function,
    x: ArrayLike,
    symmetric: bool = False,
    *,
    args: tuple = (),
    seed: int = 0,
) -> None:
    """Check the Hessian-vector product `hvp(x, direction, *args)` along random directions."""
    point = _to_point(x, symmetric)

    def compute_claim(at: np.ndarray) -> Derivative:
        return lambda direction: _to_shape(
            "product", hvp(at.copy()[()], direction.copy()[()], *args), point.shape
        ).ravel()

    _check_derivative(
        "hessian",
        _extract_gradient(gradient, point, args),
        compute_claim,
        True,
        point,
        symmetric,
        0,
        seed,
    )


def _check_derivative(
    name: str,
    function: Function,
    claim: Claim,
    is_callable: bool,
    x: np.ndarray,
    symmetric: bool,
    max_entries: int,
    seed: int,
) -> None:
    """Check the derivative at x and, if the result there is inconclusive, near x."""
    rng = np.random.default_rng(seed)
    title = name if name == "gradient" else name.capitalize()

    def compare_at(probe: Probe) -> DerivativeComparison:
        if not np.isfinite(probe.centre).all():
            raise Inconclusive(f"The function is not finite at x = {format_brief(probe.x)}.")
        skew = _find_skew_entry(probe) if symmetric else None
        return skew or (compare_by_entries if x.size <= max_entries else compare_by_directions)(
            probe, name
        )

    # Steps outside the domain are expected, and so are NumPy's floating-point warnings.
    with np.errstate(all="ignore"):
        probe = Probe(function, claim, x, symmetric, rng)
        here = compare_at(probe)
        if here.fault:
            raise CheckFailed(f"The {title} is wrong at x = {format_brief(x)}:\n{here.fault}")
        if not (here.kink or here.imprecision):
            return
        point, slopes = probe.find_nearby_point() or (None, np.zeros(1))
        negligible = here.uncertainty <= RESOLUTION * slopes.max()
        if is_callable and point is not None:
            nearby_probe = Probe(function, claim, point, symmetric, rng)
            there = compare_at(nearby_probe)
            if there.fault and not _is_constant(probe, nearby_probe):
                raise CheckFailed(
                    f"The {title} is wrong at x = {format_brief(point)}, which was tried because "
                    f"the given point is {'on a kink' if here.kink else 'too flat to tell'}:\n"
                    f"{there.fault}"
                )
            if negligible and not (there.fault or there.imprecision):
                return
        elif negligible and not here.kink:
            return
    cause = (
        "The function is too noisy or too rough here for differences to show an error of 1%. "
        "Remove a large constant from it, compute it in float64, or try another point."
        if here.imprecision
        else "Any value between the two is a subgradient. Try a point off the kink."
    )
    raise Inconclusive(
        f"Cannot tell whether the {title} is right at x = {format_brief(x)}:\n"
        f"{here.imprecision or here.kink}.\n{cause}"
    )


def _is_constant(first: Probe, second: Probe) -> bool:
    """Whether the claim ignores the point, as one does that was written down for x alone."""
    direction = first.draw_direction(first.sizes)
    return np.array_equal(
        first.get_directional_derivative(direction), second.get_directional_derivative(direction)
    )


def _find_skew_entry(probe: Probe) -> DerivativeComparison | None:
    """A skew part of a gradient, which no symmetric step can reveal."""
    gradient = probe.derivative
    if callable(gradient):
        return None
    skew = np.abs(gradient - gradient.T)
    i, j = map(int, np.unravel_index(np.argmax(skew), skew.shape))
    direction = np.zeros(skew.shape)
    direction[i, j] = 1
    if not skew[i, j] > probe.eps**0.4 * np.abs(gradient).max():
        return None
    if (
        skew[i, j]
        <= (probe.estimate_claim_error(direction) + probe.estimate_claim_error(direction.T))[0]
    ):
        return None
    return DerivativeComparison(
        fault=f"{format_entry_name('gradient', (i, j))} is {gradient[i, j]:.9g}, but "
        f"{format_entry_name('gradient', (j, i))} is {gradient[j, i]:.9g}.\n"
        "Likely cause: it is not symmetrised; for a symmetric x return (G + G.T)/2."
    )


def _to_point(x: ArrayLike, symmetric: bool) -> np.ndarray:
    point = to_array(x).copy()
    if point.dtype.kind not in "biuf" or point.size == 0:
        raise ValueError(
            f"x must contain real numbers, but it is {_describe_value(x)} of {point.dtype}"
        )
    if point.dtype.kind != "f":
        point = point.astype(float)
    if not np.isfinite(point).all():
        raise ValueError("x must be finite, but it contains NaN or infinity")
    if not symmetric:
        return point
    if point.ndim != 2 or point.shape[0] != point.shape[1]:
        raise ValueError(f"symmetric=True needs a square matrix, but x has shape {point.shape}")
    if np.abs(point - point.T).max() > np.finfo(point.dtype).eps ** 0.5 * np.abs(point).max():
        raise ValueError("symmetric=True needs a symmetric x, but x differs from its transpose")
    return np.triu(point) + np.triu(point, 1).T


def _evaluate_derivative(derivative: Any, at: np.ndarray, args: tuple) -> Any:
    is_function = callable(derivative) and not hasattr(derivative, "matvec")
    return derivative(at.copy()[()], *args) if is_function else derivative


def _extract_gradient(gradient: Function, point: np.ndarray, args: tuple) -> Function:
    def compute_value(at: Any) -> Any:
        result = gradient(at, *args)
        if to_array(result).size != point.size:
            raise ValueError(
                f"The first argument must be the gradient, with the shape {point.shape} of x, "
                f"but it returned {_describe_value(result)}"
            )
        return to_array(result)

    return compute_value


def _to_operator(
    name: str, matrix: Any, matrix_shape: tuple[int, int], array_shape: tuple[int, ...]
) -> Derivative:
    """Return the product of `matrix` with a direction."""
    if hasattr(matrix, "toarray") or hasattr(matrix, "matvec"):
        _require_shape(name, matrix.shape, matrix_shape)
        return lambda direction: np.asarray(matrix @ direction.ravel(), dtype=float)
    dense = _to_shape(name, matrix, matrix_shape, array_shape)
    return lambda direction: dense[:, direction.ravel() != 0] @ direction[direction != 0]


def _to_shape(name: str, value: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    """A float64 copy in the first of the shapes, if the value has any of them."""
    array = to_array(value)
    if array.dtype.kind not in "biuf":
        raise CheckFailed(f"The {name} must contain real numbers, but it is {value!r:.80}.")
    if array.shape not in shapes and not array.size == np.prod(shapes[0]) == 1:
        _require_shape(name, array.shape, shapes[0])
    return array.astype(float).reshape(shapes[0])


def _require_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        mistake = " Likely cause: it is transposed." if shape[::-1] == expected else ""
        raise CheckFailed(
            f"The {name} has shape {shape}, but should have shape {expected}.{mistake}"
        )


def _describe_value(value: Any) -> str:
    return "None" if value is None else f"an array of shape {to_array(value).shape}"
