"""The result of a solver, and its text and HTML representations."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.inference.covariance import Covariance, LazyCovariance, raise_undefined
from numeric.inference.summary import format_coefficient_table
from numeric.inputs import Array

_MAX_DISPLAY_ROWS = 30


@dataclass(frozen=True, eq=False)
class Linear:
    """The model (X − centre) slopes + centre_value. Centring avoids cancellation."""

    slopes: Array
    centre: Array | float = 0.0
    centre_value: Array | float = 0.0
    columns: tuple[Any, ...] | None = None

    def __call__(self, X: ArrayLike) -> Array:
        rows = inputs.read_new_rows(
            "X", labels.match_columns("X", X, self.columns), len(self.slopes)
        )
        return (
            rows - self.centre if np.any(self.centre) else rows
        ) @ self.slopes + self.centre_value


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of a solver.

    Attributes:
        theta: The coefficients in the user's units, intercept first; a column for each output.
            From `minimize`, the variable, or a tuple of the variables.
        converged: Whether the result is an optimum, to the solver's tolerance.
        history: The loss at the start and after each step or epoch; one entry if direct.
        rank: The rank of the design, with its intercept. None where it was not found.
        method: How the result was computed, in words.
        rate: The learning rate, where there is one.
        path: The iterates in the user's units, one per row, if `path=True`.
        names: A label for each coefficient.
    """

    theta: Any
    converged: bool
    history: Array
    rank: int | None
    method: str
    model: Callable[[ArrayLike], Array] | None = None
    names: tuple[str, ...] = ()
    rate: float | None = None
    path: Array | None = None
    lazy_covariance: LazyCovariance | None = None

    @property
    def loss(self) -> float:
        return float(self.history[-1])

    def predict(self, X: ArrayLike) -> Array:
        """The model's values at the rows of X, which has the columns that were fitted."""
        if self.model is None:
            raise ValueError(
                "a fit from minimize has a loss but no model; compute predictions from .theta"
            )
        return self.model(X)

    @property
    def covariance(self) -> Array:
        """The covariance matrix of the entries of `theta`, flattened in row-major order.

        It is computed on first use. Raises ValueError, with the reason, where it is undefined.
        """
        return self._get_covariance().matrix.copy()

    @property
    def standard_errors(self) -> Any:
        """The square roots of the diagonal of `covariance`, with the structure of `theta`."""
        errors = np.sqrt(self._get_covariance().matrix.diagonal())
        values = _get_variables(self.theta)
        parts = np.split(errors, np.cumsum([np.size(value) for value in values])[:-1])
        shaped = [part.reshape(np.shape(v))[()] for part, v in zip(parts, values, strict=True)]
        return tuple(shaped) if isinstance(self.theta, tuple) else shaped[0]

    def format_summary(self) -> str:
        """A table of each coefficient with its standard error, test and 95% interval."""
        covariance = self._get_covariance()
        values = _get_variables(self.theta) if self.model is None else self.theta
        names = [
            inputs.format_entry(name, index)
            for name, value in zip(self.names, values, strict=True)
            for index in np.ndindex(np.shape(value))
        ]
        header = ", ".join(f"{name}: {text}" for name, text in self._get_summary().items())
        table = format_coefficient_table(names, flatten_variables(self.theta), covariance)
        return f"{header}\n\n{table}"

    def _get_covariance(self) -> Covariance:
        if not self.converged:
            raise_undefined("it did not converge, so theta is not an optimum")
        if self.lazy_covariance is None:
            raise_undefined(
                "they are computed by least_squares, and by minimize on a model or a sum of "
                "squares without constraints"
            )
        return self.lazy_covariance.get_value()

    def _get_summary(self) -> dict[str, str]:
        summary = {"method": self.method, "converged": str(self.converged)}
        summary["loss"] = f"{self.loss:.6g}"
        if self.rank is not None:
            summary["rank"] = str(self.rank)
        if self.rate is not None:
            summary["rate"] = f"{self.rate:.3g}"
        return summary

    def __repr__(self) -> str:
        summary = ", ".join(f"{name}={text}" for name, text in self._get_summary().items())
        return f"Fit(theta={_format_value(self.theta)}, {summary})"

    def _repr_html_(self) -> str:
        is_single_variable = self.model is None and not isinstance(self.theta, tuple)
        values = (self.theta,) if is_single_variable else self.theta[:_MAX_DISPLAY_ROWS]
        rows = [
            (name, _format_value(value)) for name, value in zip(self.names, values, strict=False)
        ]
        if len(self.names) > len(rows):
            rows.append(("…", f"{len(self.names) - len(rows)} more"))
        return render_html_table("Fit", self._get_summary().items()) + render_html_table(
            "Coefficients", rows
        )


def _get_variables(theta: Any) -> tuple[Any, ...]:
    return theta if isinstance(theta, tuple) else (theta,)


def flatten_variables(theta: Any) -> Array:
    return np.concatenate([np.ravel(value) for value in _get_variables(theta)])


def _format_value(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_format_value, value))})"
    digits: Any = {"float_kind": "{:.6g}".format}
    return np.array2string(np.asarray(value), separator=", ", threshold=20, formatter=digits)


def render_html_table(caption: str, rows: Iterable[tuple[str, str]]) -> str:
    body = "".join(
        f"<tr><th>{html.escape(name)}</th><td>{html.escape(text)}</td></tr>" for name, text in rows
    )
    return f"<table><caption>{html.escape(caption)}</caption>{body}</table>"


def get_coefficient_names(
    columns: tuple[Any, ...] | None, width: int, intercept: bool
) -> tuple[str, ...]:
    names = map(str, columns) if columns else map("column {}".format, range(width))
    return ("intercept",) * bool(intercept) + tuple(names)
