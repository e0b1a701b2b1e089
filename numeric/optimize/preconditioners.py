"""Approximate inverse Hessians of a sum over rows, from a random sample of the rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from numeric.inputs import Array
from numeric.optimize.module_data import get_row_count, select_rows
from numeric.optimize.newton import compute_whitener
from numeric.optimize.objective import Objective


class Block(NamedTuple):
    """The Kronecker product of two whiteners, for the matrix of flat `indices`."""

    indices: Array
    left: Array
    right: Array


class Preconditioner(NamedTuple):
    """A block-diagonal W for which WᵀHW is near the identity, or zero in H's null space."""

    blocks: list[Block]
    units: Array

    def whiten_gradient(self, gradient: Array) -> Array:
        result = np.empty_like(gradient)
        for indices, left, right in self.blocks:
            result[indices] = left.T @ gradient[indices] @ right
        return result

    def unwhiten_step(self, step: Array) -> Array:
        result = np.empty_like(step)
        for indices, left, right in self.blocks:
            result[indices] = left @ step[indices] @ right.T
        return result


class RowSample:
    """Estimates second derivatives of the full loss from `count` random rows."""

    def __init__(self, objective: Objective, count: int) -> None:
        row_count, exponent = get_row_count(objective), objective.module.ROW_EXPONENT
        self._terms = [(1.0, objective)]
        if count >= row_count:
            return
        rows = np.sort(np.random.default_rng(0).choice(row_count, count, replace=False))
        sample = select_rows(objective, rows)
        self._terms = [(row_count / count if exponent == 1 else 1.0, sample)]
        if exponent:
            # One row, taken once and twice, isolates the terms that have no rows: the penalty.
            once, twice = (select_rows(sample, np.zeros(size, int)) for size in (1, 2))
            if exponent == 1:
                factor = 1 - row_count / count
                self._terms += [(2 * factor, once), (-factor, twice)]
            else:
                factor = 2 * (1 / row_count - 1 / count)
                self._terms += [(factor, once), (-factor, twice)]

    def estimate_derivative(self, compute: Callable[[Objective], Any]) -> Array:
        return np.asarray(sum(weight * compute(each) for weight, each in self._terms))


def build_dense_preconditioner(sample: RowSample, x: Array) -> Preconditioner | None:
    """None if the sample's Hessian at x is not safely positive definite."""
    hessian = sample.estimate_derivative(lambda objective: objective.hessian(x))
    whitener = compute_whitener(hessian)
    if whitener is None:
        return None
    block = Block(np.arange(len(x))[:, None], whitener, np.ones((1, 1)))
    return Preconditioner([block], np.sqrt(hessian.diagonal()))


def build_kronecker_preconditioner(
    objective: Objective, sample: RowSample
) -> Preconditioner | None:
    """Approximate each variable's Hessian at zero by A ⊗ B, from a product per row and column.

    None if a factor is ill-conditioned, or has a null space in which the gradient is not zero.
    """
    origin, generator = np.zeros_like(objective.start.x), np.random.default_rng(0)

    def compute_factor(indices: Array, vector: Array) -> Array:
        """The Hessian in the directions eᵢ vectorᵀ."""
        rows = []
        for row in indices:
            direction = origin.copy()
            direction[row] = vector
            product = sample.estimate_derivative(
                partial(Objective.hvp, x=origin, direction=direction)
            )
            rows.append(product[indices] @ vector)
        return np.array(rows)

    blocks, units = [], np.empty_like(origin)
    for index in objective.indices.values():
        indices = index.reshape(len(np.atleast_1d(index)), -1)
        gradient = objective.start.gradient[indices]
        left = compute_factor(indices, generator.standard_normal(indices.shape[1]))
        vector = generator.standard_normal(len(indices)) / np.sqrt(left.diagonal())
        if not np.isfinite(vector).all():
            return None
        right = compute_factor(indices.T, vector) / (vector @ left @ vector)
        units[indices] = np.sqrt(np.outer(left.diagonal(), right.diagonal()))
        if not units[indices].min() > 0:
            return None
        whiteners = [
            _compute_singular_whitener(left, gradient / units[indices]),
            _compute_singular_whitener(right, (gradient / units[indices]).T),
        ]
        if whiteners[0] is None or whiteners[1] is None:
            return None
        blocks.append(Block(indices, whiteners[0], whiteners[1]))
    return Preconditioner(blocks, units)


def _compute_singular_whitener(factor: Array, scaled_gradient: Array) -> Array | None:
    """A square whitener, with a zero column for each direction in which the loss is constant."""
    units = np.sqrt(factor.diagonal())
    scaled = factor / units / units[:, None]
    if not np.isfinite(scaled).all():
        return None
    values, vectors = np.linalg.eigh(scaled)
    is_null = values < 1e-10
    null_gradient = np.abs(vectors[:, is_null].T @ scaled_gradient).max(initial=0.0)
    if (np.abs(values[is_null]) > 1e-12).any() or null_gradient > 1e-12 * np.abs(
        scaled_gradient
    ).max():
        return None
    return np.asarray(vectors / np.sqrt(np.where(is_null, np.inf, values)) / units[:, None])
