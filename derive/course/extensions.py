"""The chapters on nonlinear models that are fitted by normal equations."""

from collections.abc import Iterator

import numpy as np

import numeric
from derive.course import data
from derive.course.block_builders import (
    create_panels,
    load_builtin,
    make_figure,
    make_loss_blocks,
    make_paragraph,
    make_step_blocks,
    make_table,
)
from derive.documents.blocks import Block, Heading
from derive.problem import Problem
from numeric import plots

_MAX_DEGREE = 14


def write_polynomial_regression() -> Iterator[Block]:
    x, y = data.generate_sine_data()
    errors = numeric.error_by_degree(x, y, range(_MAX_DEGREE + 1))
    powers = numeric.polynomial_features(data.generate_houses()[0], 4)
    raw, scaled = (
        np.linalg.cond(data.make_design_matrix(columns)) ** 2
        for columns in (powers, numeric.fit_scaling(powers).transform(powers))
    )
    yield Heading("Polynomial regression")
    yield make_paragraph(f"""
        A polynomial such as `theta_0 + theta_1*t + theta_2*t^2` is curved in `t` but linear in
        `theta`. Take the powers of `t` as new features, and everything above applies. Scale them,
        because their sizes differ hugely: for the houses' areas up to the fourth power, z-scores
        bring `kappa` from `{raw:.0e}` down to `{scaled:.0e}`.""")
    yield make_paragraph(f"""
        A higher degree always fits the examples at least as well, so the training error cannot
        choose it. Hold some examples out, and measure the error on those. For {len(x)} points near
        a sine wave, that error is least at degree {errors.best}. A lower degree underfits: it
        cannot follow the wave. A much higher one overfits: it follows the noise.""")
    degrees = [1, errors.best, _MAX_DEGREE]
    yield make_table(
        ["Degree", "Training error", "Held-out error"],
        [[degree, errors.training[degree], errors.held_out[degree]] for degree in degrees],
    )
    canvas = create_panels(None, None)
    plots.polynomial_fits(x, y, degrees, ax=canvas.axes[0])
    plots.degree_errors(errors, ax=canvas.axes[1])
    yield make_figure(
        "degrees", canvas, "Underfitting, a good fit and overfitting, with their errors."
    )


def write_locally_weighted() -> Iterator[Block]:
    problem = load_builtin("weighted-least-squares")
    yield Heading("Locally weighted regression")
    yield make_paragraph("""
        To predict at a point `q`, we can instead fit a line that only has to be good near `q`.
        Give example `i` the weight `w[i] = exp(-norm(X[i] - q)^2/(2*tau^2))`, which fades with
        distance over a bandwidth `tau`. The weights do not depend on `theta`, so this is weighted
        least squares.""")
    yield from make_loss_blocks(problem)
    yield from make_step_blocks(problem.solve())
    x, y = data.generate_sine_data()
    best = numeric.choose_tau(x, y).best
    taus = [best / 3, best, best * 6]
    yield make_paragraph(f"""
        Every prediction needs its own fit, so the examples must be kept. A small `tau` follows the
        noise, and a large one gives back the straight line. To choose it, predict each example
        from all the others. On the sine wave this leave-one-out error is least at
        `tau = {best:.3f}`.""")
    yield make_table(
        ["`tau`", "Leave-one-out error"],
        list(zip(taus, numeric.choose_tau(x, y, taus).errors, strict=True)),
    )
    yield make_figure(
        "local", plots.local_fits(x, y, taus), "Local regression at three bandwidths."
    )


def write_matrix_factorization() -> Iterator[Block]:
    problem = load_builtin("factorization")
    yield Heading("Weighted matrix factorisation")
    yield make_paragraph("""
        Let `R` hold the ratings that `m` people gave to `n` items. We give each person and each
        item `k` hidden features, the rows of `U` and `V`, and predict a rating by their inner
        product. The weights `W` are 0 where there is no rating. A ridge penalty keeps the features
        of someone with few ratings small.""")
    yield from make_loss_blocks(problem)
    yield from make_step_blocks(problem.gradient())
    yield make_paragraph("""
        This loss is not convex in both together. But hold `V` fixed, and each row of `U` is a
        weighted ridge regression with a normal equation of its own.""")
    given = "R: m x n; W: m x n nonnegative; U: m x k; V: n x k; lambda: positive"
    subproblem = Problem(str(problem.objective.formula), "U", given)
    yield from make_step_blocks(subproblem.solve(), subproblem.gradient())
    ratings, observed = data.generate_ratings()
    rows = []
    for rank in (1, 2, 3, 8):
        fit = numeric.factorize(np.where(observed, ratings, np.nan), rank, ridge=0.5)
        squared_errors = (fit.predict() - ratings) ** 2
        rows.append(
            [
                rank,
                len(fit.history),
                *np.sqrt([squared_errors[observed].mean(), squared_errors[~observed].mean()]),
            ]
        )
    yield make_paragraph(f"""
        The rows of `V` are found in the same way. Alternating least squares solves for each in
        turn, and no sweep can raise the loss. Below, {observed.sum():,} of the {observed.size:,}
        entries of a synthetic table of rank 3, with noise, are seen. The errors are root mean
        squares.""")
    yield make_table(["`k`", "Sweeps", "Error where seen", "Error where unseen"], rows)


CHAPTERS = [write_polynomial_regression, write_locally_weighted, write_matrix_factorization]
