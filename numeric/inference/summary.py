"""The table of estimates, standard errors, tests and intervals."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numeric.inference.covariance import Covariance
from numeric.inputs import Array


def format_coefficient_table(names: Sequence[str], estimates: Array, covariance: Covariance) -> str:
    from scipy import stats  # slow to import

    degrees = covariance.degrees_of_freedom
    letter, distribution = ("z", stats.norm()) if degrees is None else ("t", stats.t(degrees))
    errors = np.sqrt(covariance.matrix.diagonal())
    columns = {"estimate": estimates, "std. error": errors}
    if not covariance.is_posterior:
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has zero errors
            columns[letter] = estimates / errors
        columns[f"P>|{letter}|"] = 2 * distribution.sf(np.abs(columns[letter]))
    half_widths = distribution.ppf(0.975) * errors
    columns |= {"2.5%": estimates - half_widths, "97.5%": estimates + half_widths}
    name_width = max(map(len, names))
    lines = [" " * name_width + "".join(f"{title:>14}" for title in columns)]
    lines += [
        name.ljust(name_width) + "".join(f"{value:>14.6g}" for value in values)
        for name, *values in zip(names, *columns.values(), strict=True)
    ]
    suffix = "" if degrees is None else f", with {degrees} degrees of freedom"
    return "\n".join([*lines, "", f"Standard errors are from {covariance.description}{suffix}."])
