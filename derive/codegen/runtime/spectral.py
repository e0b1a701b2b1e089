"""Eigenvalue and singular value decompositions, of a matrix or of a stack of matrices."""

from typing import Any

from derive.codegen.runtime.array_api import _get_namespace
from derive.codegen.runtime.dask_rows import _load_array


def _decompose_symmetric(matrix: Any) -> Any:
    """Return the eigenvalues of the symmetric part, and eigenvectors with first entries >= 0."""
    xp, matrix = _get_namespace(matrix), _load_array(matrix)  # array API only
    values, vectors = xp.linalg.eigh((matrix + matrix.mT) / 2)
    return values, xp.where(vectors[..., :1, :] < 0, -vectors, vectors)


def _compute_polar_factor(matrix: Any) -> Any:
    """Return U @ Vt of the thin singular value decomposition."""
    xp, matrix = _get_namespace(matrix), _load_array(matrix)  # array API only
    left, _, right = xp.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _compute_singular_norm(matrix: Any, order: Any) -> Any:
    """Return the nuclear norm if `order` is "nuc", and the spectral norm if it is 2."""
    xp, matrix = _get_namespace(matrix), _load_array(matrix)  # array API only
    return xp.linalg.matrix_norm(matrix, ord=order)
