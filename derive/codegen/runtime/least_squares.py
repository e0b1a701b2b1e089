"""Least squares. Under `jax.jit`, a result is NaN where it would otherwise be an exception."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from derive.codegen.runtime.arguments import _to_dense
from derive.codegen.runtime.array_api import (
    _cast_like,
    _get_namespace,
    _is_true,
    _mask_invalid,
    _to_numpy,
)
from derive.codegen.runtime.assumptions import _assume_definite, _get_rank_tolerance, _guard_result
from derive.codegen.runtime.dask_rows import _is_dask, _load_array, _reduce_row_blocks

_SOLVER_BLOCK_ENTRIES = 1 << 17


def _solve_least_squares(
    design: Any,
    target: Any,
    name: str,
    weights: Any = None,
    penalty: Any = None,
    linear_term: Any = None,
) -> Any:
    """Return the x that minimises sum(weights*(design @ x - target)**2)/2 - linear_term @ x.

    `penalty` contains more rows of [design, target], already weighted.
    """
    (row_count, column_count), dtype = design.shape, design.dtype
    design = design.tocsr() if hasattr(design, "tocsr") else design
    targets = target if target.ndim > 1 else target[:, None]
    if linear_term is None:
        linear_term = np.zeros((column_count, targets.shape[1]))
    linear_term = _cast_like(_load_array(linear_term), design)  # array API only
    if _is_dask(design):  # array API only
        design, targets, weights = *_triangularize_chunks(design, targets, weights), None
    targets, weights = _load_array(targets), _load_array(weights)  # array API only
    roots = None if weights is None else _sqrt_weights(weights)[:, None]

    def generate_blocks() -> Iterable[tuple[Any, Any]]:
        yield from _generate_row_blocks(design, targets, roots)
        if penalty is not None:
            yield penalty[:, :column_count], penalty[:, column_count:]

    linear_term = linear_term.reshape(column_count, -1)
    solution = _solve_blocks(generate_blocks, linear_term, name, row_count, dtype)
    return solution.reshape(column_count, *target.shape[1:])


def _generate_row_blocks(design: Any, targets: Any, roots: Any) -> Iterable[tuple[Any, Any]]:
    """Yield dense blocks of rows of `design` and `targets`, multiplied by `roots` unless None."""
    if _get_namespace(design) is not np:  # array API only
        yield (design, targets) if roots is None else (roots * design, roots * targets)
        return
    row_count, column_count = design.shape
    step = max(4 * column_count, _SOLVER_BLOCK_ENTRIES // (column_count + targets.shape[1]))
    for start in range(0, row_count, step):
        rows = slice(start, start + step)
        left, right = np.asarray(_to_dense(design[rows]), float), targets[rows]
        yield (left, right) if roots is None else (roots[rows] * left, roots[rows] * right)


def _triangularize_chunks(design: Any, target: Any, weights: Any) -> tuple[Any, Any]:
    """Reduce each Dask chunk, on its worker, to a triangular system with the same solution."""
    import dask.array

    column_count = design.shape[1]

    def triangularize_chunk(design: Any, target: Any, weights: Any) -> Any:
        return _triangularize_rows(_weight_rows(weights, design, target), column_count)

    if not np.ndim(weights):
        weights = np.ones_like(design[:, 0]) * (1 if weights is None else weights)
    arrays = map(dask.array.asarray, (design, target, weights))
    chunked = (array.rechunk((design.chunks[0], *array.shape[1:])) for array in arrays)
    rows = _reduce_row_blocks(triangularize_chunk, *chunked, stacked=1)
    return rows[:, :column_count], rows[:, column_count:]


def _solve_ridge(design: Any, target: Any, name: str, ridge: Any, weights: Any = None) -> Any:
    """As `_solve_least_squares`, with the penalty ridge*norm(x)**2/2."""
    xp = _get_namespace(design)  # array API only
    row_count, column_count = design.shape
    if _is_true(column_count > 2 * row_count > 0 and ridge > 0):
        # x lies in the row space, which has the smaller dimension.
        design = _load_array(design)  # array API only
        dense = _to_dense(design)
        order = xp.argsort(-xp.max(abs(dense), axis=0))
        basis, upper = xp.linalg.qr(dense.T[order])
        return (basis @ _solve_ridge(upper.T, target, name, ridge, weights))[xp.argsort(order)]
    identity = np.eye(column_count, column_count + (target.shape[1] if target.ndim > 1 else 1))
    ridge, identity = _cast_like(ridge, design), _cast_like(identity, design)  # array API only
    return _solve_least_squares(design, target, name, weights, _sqrt_weights(ridge) * identity)


def _solve_each_row(design: Any, targets: Any, name: str, weights: Any) -> Any:
    """Row i of the result minimises sum(weights[i]*(design @ x - targets[i])**2)."""
    xp = _get_namespace(design)  # array API only
    design, targets, weights = map(_load_array, (design, targets, weights))  # array API only
    row_count, column_count = design.shape
    step, solutions = max(1, _SOLVER_BLOCK_ENTRIES // max(1, row_count * column_count)), []
    for start in range(0, max(1, len(targets)), step):
        roots = _sqrt_weights(weights[start : start + step])[:, :, None]
        batch = [(roots * design, roots * targets[start : start + step, :, None])]
        zeros = np.zeros((len(roots), column_count, 1))
        zeros = _cast_like(zeros, design)  # array API only
        solutions.append(_solve_blocks(batch.copy, zeros, name, row_count, design.dtype, start))
    return xp.concat(solutions)[:, :, 0]


def _solve_blocks(
    get_blocks: Callable[[], Any],
    linear_term: Any,
    name: str,
    row_count: int,
    dtype: Any,
    first_index: int = 0,
) -> Any:
    """Solve one system, or a stack numbered from `first_index`. NumPy computes in float64."""
    xp = _get_namespace(linear_term)  # array API only
    with np.errstate(all="ignore"):
        solution = _try_normal_equations(get_blocks, linear_term)
    if solution is not None:
        return solution.astype(dtype, copy=False)

    *stack_shape, column_count, target_count = linear_term.shape
    triangle = np.zeros((*stack_shape, column_count, column_count + target_count))
    triangle = _cast_like(triangle, linear_term)  # array API only
    for block in get_blocks():
        rows = xp.concat([triangle, xp.concat(block, axis=-1)], axis=-2)
        triangle = _triangularize_rows(rows, column_count)
    if _is_true(~xp.isfinite(triangle).all()):
        raise ValueError(f"cannot solve with {name}: the data contain NaN or infinity")

    # The columns are equilibrated, so that their units do not affect the rank.
    scales = xp.max(abs(triangle[..., :column_count]), axis=-2, keepdims=True)
    scales = scales + (scales == 0)
    upper = triangle[..., :column_count] / scales
    values = xp.linalg.svdvals(upper)
    epsilons = float(xp.finfo(dtype).eps), float(xp.finfo(upper.dtype).eps)
    tolerance = _get_rank_tolerance(column_count, row_count, *epsilons)
    is_singular = values[..., -1] <= tolerance * values[..., 0]
    if _is_true(is_singular.any()):
        _raise_rank_deficient(upper, is_singular, name, first_index)
    right = triangle[..., column_count:] + xp.linalg.solve(upper.mT, linear_term / scales.mT)
    solution = xp.linalg.solve(upper, right) / scales.mT
    solution = _mask_invalid(solution, ~is_singular[..., None, None])  # array API only
    return xp.astype(solution, dtype, copy=False)


def _try_normal_equations(get_blocks: Callable[[], Any], linear_term: Any) -> Any:
    """Return None if ill-conditioned. Otherwise, refined once, this is as accurate as QR."""
    if _get_namespace(linear_term) is not np:  # array API only
        return None  # `jax.jit` cannot branch on the condition number
    column_count = linear_term.shape[-2]
    gram, moments = np.zeros((*linear_term.shape[:-1], column_count)), linear_term
    for left, right in get_blocks():
        gram += left.mT @ left
        moments = moments + left.mT @ right
    norms = np.sqrt(gram.diagonal(0, -2, -1))[..., None]
    if not 1e-100 < norms.min(initial=1) <= norms.max(initial=1) < 1e100:
        return None
    gram /= norms * norms.mT
    # The solutions for three arbitrary right-hand sides estimate the condition number.
    sides = np.empty((*linear_term.shape[:-1], 3 + linear_term.shape[-1]))
    sides[..., :3] = np.sin(np.arange(1.0, 3 * column_count + 1) ** 2).reshape(column_count, 3)
    sides[..., 3:] = moments / norms
    try:
        solved = np.linalg.solve(gram, sides)
    except np.linalg.LinAlgError:
        return None
    condition, solution = abs(solved[..., :3]).max(initial=0), solved[..., 3:] / norms
    if not condition < 1e7 or not np.isfinite(solution).all():
        return None
    if condition > 30:
        residual = sum(left.mT @ (right - left @ solution) for left, right in get_blocks())
        solution += np.linalg.solve(gram, (linear_term + residual) / norms) / norms
    return solution


def _triangularize_rows(rows: Any, column_count: int) -> Any:
    """Return the first `column_count` rows of R in the QR factorisation of [design, target]."""
    xp = _get_namespace(rows)  # array API only
    # Sorting by decreasing magnitude keeps the rounding error of large rows out of small ones.
    magnitudes = xp.max(abs(rows[..., :column_count]), axis=-1, keepdims=True)
    order = xp.argsort(-magnitudes, axis=-2, stable=True)
    order = xp.broadcast_to(order, rows.shape)  # array API only
    rows = xp.take_along_axis(rows, order, axis=-2)
    if xp is not np:  # array API only
        return xp.linalg.qr(rows)[1][..., :column_count, :]
    upper: Any = np.linalg.qr(rows, "r")
    return upper[..., :column_count, :]


def _raise_rank_deficient(upper: Any, is_singular: Any, name: str, first_index: int) -> None:
    upper, is_singular = _to_numpy(upper), _to_numpy(is_singular)  # array API only
    index = np.argwhere(is_singular)[0]
    null_vector = abs(np.linalg.svd(upper[tuple(index)])[2][-1])
    columns = np.flatnonzero(null_vector > 1e-5)[:20].tolist()
    location = "".join(f" in row {first_index + offset}" for offset in index)
    raise np.linalg.LinAlgError(
        f"there is no unique solution{location}: {name} does not have full column rank. "
        f"Its columns {columns}, counted from 0, are linearly dependent. "
        "Remove one, or add a ridge penalty"
    )


def _sqrt_weights(weights: Any) -> Any:
    xp = _get_namespace(weights)  # array API only
    if _is_true(xp.any(weights < 0)):
        raise ValueError("cannot solve: a weight or a penalty is negative")
    if xp is not np:  # array API only
        return xp.sqrt(weights)
    return np.sqrt(weights, dtype=float)


def _compute_shifted_exp(exponents: Any) -> Any:
    """Return weights proportional to exp(exponents), of which the largest is 1."""
    xp = _get_namespace(exponents)  # array API only
    shift = exponents.max()
    shift = _load_array(shift)  # array API only
    return xp.exp(exponents - shift)


def _weight_rows(weights: Any, design: Any, target: Any) -> Any:
    """Return [design, target], with each row multiplied by the square root of its weight."""
    xp = _get_namespace(design)  # array API only
    if _is_dask(design):  # array API only
        return _stack_columns(*_triangularize_chunks(design, target, weights))
    weights = _cast_like(_load_array(weights), design)  # array API only
    target = _load_array(target)  # array API only
    return xp.reshape(_sqrt_weights(weights), (-1, 1)) * _stack_columns(design, target)


def _weight_row(weight: Any, *parts: Any) -> Any:
    row = _stack_rows(*parts)[None, :]
    weight = _cast_like(weight, row)  # array API only
    return _sqrt_weights(weight) * row


def _stack_columns(*parts: Any) -> Any:
    """Concatenate matrices and vectors horizontally. A scalar becomes a constant column."""
    blocks = [part[:, None] if np.ndim(part) == 1 else part for part in parts]
    column = next(block for block in blocks if np.ndim(block))[:, :1]
    xp = _get_namespace(column)  # array API only
    return xp.concat([b if np.ndim(b) else xp.ones_like(column) * b for b in blocks], axis=1)


def _stack_rows(*parts: Any) -> Any:
    xp = _get_namespace(parts[0])  # array API only
    parts = tuple(map(_load_array, parts))  # array API only
    return xp.concat([xp.atleast_1d(part) for part in parts])


def _split_parts(stacked: Any, *lengths: int | None) -> tuple[Any, ...]:
    """Split the first axis into parts of these `lengths`; None selects one index."""
    parts, start = [], 0
    for length in lengths:
        parts.append(stacked[start] if length is None else stacked[start : start + length])
        start += 1 if length is None else length
    return tuple(parts)


def _whiten_system(metric: Any, name: str, is_inverted: bool, design: Any, target: Any) -> Any:
    """Return C @ design and C @ target, where C.T @ C is `metric` or its inverse."""
    xp = _get_namespace(metric)  # array API only
    system, column_count = _stack_columns(design, target), design.shape[1]
    metric, system = _load_array(metric), _load_array(system)  # array API only
    is_definite = _assume_definite(metric, f"{name} is positive definite")
    lower = _guard_result(is_definite, xp.linalg.cholesky(metric))
    system = xp.linalg.solve(lower, system) if is_inverted else lower.T @ system
    return system[:, :column_count], system[:, column_count:].reshape(target.shape)
