"""Names the likely mistake, from how a derivative differs from the measured one."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np


def diagnose_mistake(
    claimed: np.ndarray, measured: np.ndarray, error: np.ndarray, wrong: np.ndarray, x: np.ndarray
) -> str:
    """Describe the simplest cause of the difference. `wrong` marks the incorrect entries."""
    if not np.isfinite(claimed).all():
        return "an overflow, or 0/0, in a formula that needs rearranging"
    known = np.isfinite(error) & np.isfinite(measured)
    measured = np.where(known, measured, claimed)
    tolerance = np.where(known, 5 * error, np.inf) + 1e-4 * np.abs(measured)
    for mistake, corrected in _generate_corrections(claimed, measured, wrong, x):
        if (np.abs(corrected - measured) <= tolerance).all():
            return mistake
    if wrong.sum() < wrong.size / 2:
        return "an index or a boundary term, since the other entries agree"
    return "a missing term, or a missing factor from the chain rule"


def describe_factor(factor: float) -> str:
    """The mistake that makes a derivative `factor` times what it should be."""
    if abs(factor + 1) < 1e-3:
        return "the sign is flipped"
    if factor == 0:
        return "it is left at zero"
    size = abs(factor)
    ratio = Fraction(size).limit_denominator(4) if size > 1 else 1 / Fraction(round(1 / size))
    text = str(ratio) if ratio != 1 and abs(ratio / size - 1) < 1e-5 else f"{size:.6g}"
    sign = "the sign is flipped, and " if factor < 0 else ""
    return f"{sign}a constant factor makes it {text} times what it should be"


def _generate_corrections(
    claimed: np.ndarray, measured: np.ndarray, wrong: np.ndarray, x: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each candidate mistake with the value of `claimed` after correcting it."""
    worst = np.argmax(np.where(wrong, np.abs(measured), -1))
    factor = float(claimed.flat[worst] / measured.flat[worst])
    scalable = np.isfinite(factor) and (factor == 0 or np.isfinite(1 / factor))
    rescaled = claimed / factor if factor else np.where(claimed == 0, measured, np.inf)
    if scalable:
        yield describe_factor(factor), rescaled
    if claimed.ndim == 2 and claimed.shape[0] == claimed.shape[1]:
        yield from _generate_matrix_corrections(claimed, measured)
    if claimed.ndim == 2:
        by_columns = claimed.ravel().reshape(claimed.shape, order="F")
        yield "rows and columns are mixed up in a reshape", by_columns
        yield "rows and columns are mixed up in a reshape", claimed.T.reshape(claimed.shape)
    if scalable:
        position = "in this entry alone" if wrong.sum() == 1 else "in these entries alone"
        yield f"{describe_factor(factor)}, {position}", np.where(wrong, rescaled, claimed)
    yield "the entries are in reverse order", np.flip(claimed)
    for shift in (1, -1):
        yield "an index is off by one", np.roll(claimed, shift)
    ranks = np.argsort(np.argsort(measured, axis=None)).reshape(measured.shape)
    yield "the entries are right, but in the wrong order", np.sort(claimed, axis=None)[ranks]
    if wrong.sum() > 1:
        yield from _find_missing_terms(claimed, measured, x)


def _generate_matrix_corrections(
    claimed: np.ndarray, measured: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    diagonal = np.diag(np.diag(claimed))
    yield "it is transposed", claimed.T
    yield "the entries off the diagonal are counted twice", (claimed + diagonal) / 2
    yield "the entries off the diagonal are halved", 2 * claimed - diagonal
    yield "only one triangle is filled in", claimed + claimed.T - diagonal
    yield "a matrix is taken to be symmetric: 2*A stands for A + A'", (claimed + claimed.T) / 2
    if not (np.triu(measured, 1).any() and np.tril(measured, -1).any()):
        folded = np.where(measured == 0, 0, claimed + claimed.T - diagonal)
        yield "f reads only one triangle; if x is a symmetric matrix, pass symmetric=True", folded
    if not (claimed - diagonal).any():
        yield (
            "the entries off the diagonal are missing",
            measured - np.diag(np.diag(measured - claimed)),
        )
    yield (
        "a term on the diagonal is missing or wrong",
        claimed + np.diag(np.diag(measured - claimed)),
    )


def _find_missing_terms(
    claimed: np.ndarray, measured: np.ndarray, x: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    terms = {"": np.ones(claimed.shape)}
    if x.shape == claimed.shape:
        terms |= {"*x": x.astype(float), "*sign(x)": np.sign(x)}
    for name, term in terms.items():
        amount = np.sum((measured - claimed) * term) / np.sum(term * term)
        source = ", as from a penalty" if name else " in every entry"
        yield f"a term {amount:.6g}{name} is missing{source}", claimed + amount * term
