"""Gaussian-weighted planes at many queries, in bounded memory.

Nearby queries share one matrix product, of their weights with the rows' moments. Where
that would lose digits, because a few rows carry nearly all the weight, `_predict_graded` is used.
"""

from __future__ import annotations

import numpy as np
import scipy

from numeric.arrays import compute_column_exponents, find_constant_columns, make_slices
from numeric.inputs import Array
from numeric.linalg import graded
from numeric.progress import track_progress

_QUERY_BATCH_SIZE, _TILE_ENTRIES = 128, 2**16
_NEGLIGIBLE_LOG_RATIO = 80.0  # a row whose weight is e^−this of another's changes no digit


class Neighbourhoods:
    """With no queries, each row of X is a query that leaves itself out."""

    def __init__(self, X: Array, y: Array, queries: Array | None) -> None:
        self.leave_out = queries is None
        queries = X if queries is None else queries
        # A constant column, such as the ones, is redundant if the queries have the same value.
        constant_columns = [j for j in find_constant_columns(X) if (queries[:, j] == X[0, j]).all()]
        constant_columns = constant_columns[: X.shape[1] - 1]
        X, queries = (
            np.delete(X, constant_columns, axis=1),
            np.delete(queries, constant_columns, axis=1),
        )
        self.exponent = max(
            compute_column_exponents(X, axis=None), compute_column_exponents(queries, axis=None)
        )
        self.X, self.queries = np.ldexp(X, -self.exponent), np.ldexp(queries, -self.exponent)
        self.y, self.columns = y, np.ascontiguousarray(self.X.T)
        self.ranges = np.ptp(self.columns, axis=1)
        # The leaves of a k-d tree are groups of nearby queries.
        self.order = scipy.spatial.KDTree(self.queries, leafsize=_QUERY_BATCH_SIZE // 4).indices

    def measure_extent(self) -> tuple[float, float]:
        """The diameter of the data, and the median distance between neighbouring points."""
        distinct = np.unique(self.X, axis=0)
        if len(distinct) == 1:
            return 1.0, 1.0
        gaps = scipy.spatial.KDTree(distinct).query(distinct[:: len(distinct) // 500 + 1], [2])[0]
        sizes = np.ldexp([np.linalg.norm(self.ranges), np.median(gaps)], self.exponent)
        return float(sizes[0]), float(sizes[1])

    def predict(self, tau: float) -> Array:
        """NaN marks a query that the data do not determine."""
        with np.errstate(over="ignore"):
            variance = 2 * float(np.clip(np.ldexp(tau, -self.exponent), 1e-140, 1e140)) ** 2
        result = np.empty(len(self.queries))
        for group in track_progress(
            make_slices(len(result), _QUERY_BATCH_SIZE), "Local regression"
        ):
            result[self.order[group]] = self._predict_by_moments(self.order[group], variance)
        ill_conditioned = np.flatnonzero(np.isnan(result))
        if len(ill_conditioned):
            result[ill_conditioned] = self._predict_by_nearest(ill_conditioned, variance)
        return result

    def _find_nearby_rows(self, queries: Array, variance: float) -> Array:
        """The rows that can have any weight at these queries."""
        low, high = queries.min(axis=0)[:, None], queries.max(axis=0)[:, None]
        outside = np.maximum(np.maximum(low - self.columns, self.columns - high), 0.0)
        to_box = np.einsum("ji,ji->i", outside, outside)
        # Any rows bound each query's distance to its nearest; some of the closest bound it well.
        count = min(len(to_box), _QUERY_BATCH_SIZE)
        closest = np.flatnonzero(to_box <= np.partition(to_box, count - 1)[count - 1])
        sample = self.X[closest[:: max(1, len(closest) // 32)]]
        squares = np.sort(scipy.spatial.distance.cdist(queries, sample, "sqeuclidean"), axis=1)
        nearest = squares[:, int(self.leave_out)].max()
        return np.flatnonzero(to_box <= nearest + _NEGLIGIBLE_LOG_RATIO * variance)

    def _compute_moments(
        self, query_indices: Array, variance: float, centre: Array
    ) -> tuple[Array, Array, float]:
        """Σ w aaᵀ for a = (1, x − centre, y − offset), the minimum squared distance, the offset."""
        queries = self.queries[query_indices]
        nearby_rows = self._find_nearby_rows(queries, variance)
        target_offset = float(self.y[nearby_rows[len(nearby_rows) // 2]])
        size = len(centre) + 2
        left, right = (index[:-1] for index in np.triu_indices(size))  # y² is not needed
        sums, nearest = np.zeros((len(queries), len(left))), np.full(len(queries), 1e300)
        for part in make_slices(
            len(nearby_rows), max(16, _TILE_ENTRIES // max(len(queries), len(left)))
        ):
            rows = nearby_rows[part]
            terms = np.ones((size, len(rows)))
            terms[1:-1], terms[-1] = (
                self.columns[:, rows] - centre[:, None],
                self.y[rows] - target_offset,
            )
            weights = _compute_squared_distances(queries, self.X[rows])
            if self.leave_out:
                own_positions = np.minimum(np.searchsorted(rows, query_indices), len(rows) - 1)
                present = rows[own_positions] == query_indices
                weights[present, own_positions[present]] = np.inf
            # Weights are relative to the nearest row so far, so they never all underflow.
            # Once each query has a close row, looking for a closer one gains nothing.
            if nearest.any():
                previous_nearest, nearest = nearest, np.minimum(nearest, weights.min(axis=1))
                nearest[nearest < variance / 2] = 0.0
                sums *= np.exp((nearest - previous_nearest) / variance)[:, None]
                weights -= nearest[:, None]
            weights *= -1 / variance
            np.exp(np.clip(weights, -200.0, 0.0, out=weights), out=weights)
            sums += weights @ (terms[left] * terms[right]).T
        moments = np.zeros((len(queries), size, size))
        moments[:, left, right] = moments[:, right, left] = sums / sums[:, :1]
        return moments, nearest, target_offset

    @np.errstate(all="ignore")
    def _predict_by_moments(self, query_indices: Array, variance: float) -> Array:
        np.setbufsize(256)  # until this returns; NumPy would copy each tile in order to broadcast
        queries = self.queries[query_indices]
        centre = np.clip(
            np.median(queries, axis=0), self.columns.min(axis=1), self.columns.max(axis=1)
        )
        moments, nearest, target_offset = self._compute_moments(query_indices, variance, centre)
        mean = moments[:, 0, 1:]
        covariance = moments[:, 1:-1, 1:] - mean[:, :-1, None] * mean[:, None, :]
        # The covariance must exceed its rounding error and the contribution of the omitted rows.
        max_squared_distance = np.minimum((nearest + variance)[:, None], self.ranges**2)
        second_moments = moments.diagonal(axis1=1, axis2=2)[:, 1:-1]
        sizes = np.sqrt(second_moments + 1e-12 * max_squared_distance + 1e-300)
        # A feature that is equal in the query and in every weighted row needs no coefficient.
        shared = (second_moments <= 1e-17 * max_squared_distance) & (queries == centre)
        sizes[shared] = np.inf
        scaled = covariance[:, :, :-1] / sizes[:, :, None] / sizes[:, None, :]
        scaled += shared[:, :, None] * np.eye(len(centre))
        is_ill_conditioned = ~(np.linalg.eigvalsh(scaled)[:, 0] > 1e-5)
        scaled[is_ill_conditioned] = np.eye(len(centre))
        slopes = np.linalg.solve(scaled, covariance[:, :, -1:] / sizes[:, :, None])[:, :, 0] / sizes
        values = target_offset + (mean[:, -1] + np.vecdot(slopes, queries - centre - mean[:, :-1]))
        return np.where(is_ill_conditioned, np.nan, values)

    def _predict_by_nearest(self, query_indices: Array, variance: float) -> Array:
        """`_predict_graded` on the nearest rows, adding more until the rest are negligible."""
        tree, (rows, width) = scipy.spatial.KDTree(self.X), self.X.shape
        result, pending, count = (
            np.empty(len(query_indices)),
            np.arange(len(query_indices)),
            8 * (width + 1),
        )
        while len(pending):
            count, unresolved = min(count, rows), []
            step = max(1, _TILE_ENTRIES // (count * (width + 1)))
            for part in track_progress(make_slices(len(pending), step), "Local regression"):
                batch = pending[part]
                queries = self.queries[query_indices[batch]]
                nearby_rows = tree.query(queries, count)[1].reshape(len(batch), count)
                log_weights = _compute_log_weights(self.X[nearby_rows], queries, variance)
                min_log_weights = log_weights.min(axis=1)
                if self.leave_out:
                    log_weights[nearby_rows == query_indices[batch, None]] = -np.inf
                result[batch], pivot_log_weights = _predict_graded(
                    self.X[nearby_rows], self.y[nearby_rows], queries, log_weights
                )
                unresolved.append(
                    batch[
                        np.isnan(result[batch])
                        | (min_log_weights > pivot_log_weights - _NEGLIGIBLE_LOG_RATIO)
                    ]
                )
            pending = np.concatenate(unresolved) if count < rows else pending[:0]
            count *= 4
        return result


def _compute_squared_distances(queries: Array, rows: Array) -> Array:
    if queries.shape[1] > 1:
        return scipy.spatial.distance.cdist(queries, rows, "sqeuclidean")
    differences = queries - rows.T
    return np.square(differences, out=differences)


def _compute_log_weights(X: Array, queries: Array, variance: float) -> Array:
    """Relative to each query's first row, as a difference of squares, which avoids cancellation."""
    first, offsets = X[:, :1], X - queries[:, None]
    return -np.vecdot(X - first, offsets + offsets[:, :1]) / variance


def _predict_graded(X: Array, y: Array, queries: Array, log_weights: Array) -> tuple[Array, Array]:
    """Predictions from each query's own rows, and the log-weight of the last pivot."""
    max_weight_index = np.arange(len(X)), log_weights.argmax(axis=1)
    origin, target_offset = X[max_weight_index][:, None], y[max_weight_index]
    rows, probes = (
        graded.prepend_constant_column(X - origin),
        graded.prepend_constant_column(queries[:, None] - origin),
    )
    values, pivot_log_weights = graded.predict_graded(
        rows, (y - target_offset[:, None])[:, :, None], log_weights, probes
    )
    return target_offset + values[:, 0, 0], pivot_log_weights
