"""The chapters on the mean squared error and gradient descent."""

from collections.abc import Iterator

import numpy as np

import numeric
from derive.calculus.jacobian import extract_jacobian
from derive.calculus.statistics.rational import cancel_fractions
from derive.calculus.vectorize import convert_to_matrix_form
from derive.course import data
from derive.course.block_builders import (
    create_panels,
    load_builtin,
    make_calculation_blocks,
    make_figure,
    make_loss_blocks,
    make_paragraph,
    make_step_blocks,
    make_table,
)
from derive.documents.blocks import Block, Heading
from derive.expr import ONE, Add, Differential, Expr, Mul, Neg, make_difference, make_sum
from derive.parsing import parse
from derive.problem import Problem
from derive.simplify import expand_products, get_terms
from numeric import plots
from numeric.errors import suppress_warnings
from numeric.inputs import Array

_GIVEN = "X: m x n; y: m; theta: n; alpha: positive"


def _compute_hessian_eigenvalues(feature: Array, price: Array) -> Array:
    """Return the eigenvalues of the mean squared error's Hessian, in ascending order."""
    module = load_builtin("least-squares").compile()
    return np.linalg.eigvalsh(module.hessian(np.zeros(2), data.make_design_matrix(feature), price))


def write_mean_squared_error() -> Iterator[Block]:
    mse, halved = load_builtin("least-squares"), load_builtin("normal-equation")
    yield Heading("The mean squared error")
    yield make_paragraph("""
        We have `m` examples. Example `i` has `n` features `X[i]`, from which we predict its target
        with the error `theta'*X[i] - y[i]`. The features are the rows of the design matrix `X`.
        One feature that is always 1 gives the line an intercept, `theta_0`. To judge `theta` we
        average the squared errors, and halve the average so that a 2 will cancel:""")
    yield from make_loss_blocks(mse)
    yield make_paragraph("The chain rule gives the slope in one coefficient.")
    yield from make_step_blocks(mse.partial())
    yield make_paragraph("""
        The gradient holds all `n` slopes. It is quicker to find them at once: write the change
        in `J` as a row times the change in `theta`, and read off that row.""")
    yield from make_step_blocks(mse.gradient())
    area, price = data.generate_houses()
    module, X = mse.compile(), data.make_design_matrix(area)
    loss, gradient = module.loss_and_gradient(np.zeros(2), X, price)
    yield make_paragraph(f"""
        Some books halve the sum and do not divide by `m`. Their gradient is
        `{halved.gradient().result}`, which is `m` times ours, so the minimum is the same.""")
    yield make_paragraph(f"""
        Our running example is {data.HOUSE_COUNT} synthetic houses. A price, in thousands, is
        {data.TRUE_LINE[0]:g} plus {data.TRUE_LINE[1]:g} for each square metre, plus Gaussian noise
        of deviation {data.PRICE_NOISE:g}. At `theta = 0` the loss is {loss:,.0f}, and its
        derivatives are `{gradient[0]:.0f}` in the intercept and `{gradient[1]:.0f}` in the price of
        a square metre.""")


def write_steepest_descent() -> Iterator[Block]:
    directional_derivative = Problem("g'*u subject to norm(u)^2 = 1", "u", "g, u: n")
    yield Heading("Why follow the gradient")
    yield make_paragraph("""
        Write `g` for the gradient. Along a direction `u` of length 1, the loss changes by `g'*u`
        for each unit of distance. Which direction makes that least? A Lagrange multiplier accounts
        for the constraint on the length.""")
    yield from make_step_blocks(directional_derivative.solve())
    yield make_paragraph("""
        So `-g` is the steepest way down, and `g` is the steepest way up. We descend
        a loss and ascend a likelihood. Here are slopes measured at `theta = 0` on the houses, with
        the areas as z-scores, by taking a tiny step.""")
    area, price = data.generate_standardized_houses()
    module, X = load_builtin("least-squares").compile(), data.make_design_matrix(area)
    loss, g = module.loss_and_gradient(np.zeros(2), X, price)
    degrees = np.arange(0, 181, 45)
    angles = np.arctan2(g[1], g[0]) + np.radians(degrees)
    steps = 1e-5 * np.column_stack([np.cos(angles), np.sin(angles)])
    derivatives = [round((module.loss(step, X, price) - loss) / 1e-5, 2) + 0.0 for step in steps]
    yield make_table(["Angle from `g`", *(f"{d}°" for d in degrees)], [["Slope", *derivatives]])


def write_batch_descent() -> Iterator[Block]:
    mse = load_builtin("least-squares")
    yield Heading("Batch gradient descent")
    yield make_paragraph("""
        Replace `theta` by `theta - alpha*grad(J, theta)`, again and again. The number `alpha` is
        the learning rate. Each step reads the whole batch of examples. Whether the steps settle
        depends on how the loss curves.""")
    yield from make_step_blocks(mse.convexity())
    yield make_paragraph("""
        To see where that limit comes from, let `theta_hat` be the minimum and `H` the Hessian, and
        follow the error through one step.""")
    yield from _derive_error_recursion(mse)
    area, price = data.generate_houses()
    area = area / 100
    limit = 2 / _compute_hessian_eigenvalues(area, price)[-1]
    fit = numeric.gradient_descent(area, price, intercept=True, rate=limit / 4, path=True)
    yield make_paragraph("""
        Along an eigenvector of `H` with eigenvalue `lambda`, each step multiplies the error by
        `1 - alpha*lambda`. Every error shrinks exactly when all those factors lie between −1 and
        1. There is no local minimum to be caught in, for this descent or the next.""")
    yield make_paragraph(f"""
        Measure the houses' areas in hundreds of square metres. The limit on the rate is then
        {limit:.3f}, and at a quarter of that the loss falls as follows. We stop when the
        predictions have settled, here after {len(fit.history) - 1:,} steps. Stopping when `J`
        falls by less than 0.001 would depend on the unit of price: in billions, it would stop at
        once.""")
    iterations = [0, 1, 2, 5, 20, 100, 300, len(fit.history) - 1]
    yield make_table(["Step", *map(str, iterations)], [["`J`", *fit.history[iterations]]])
    canvas = create_panels("3d", None)
    plots.loss_surface(area, price, fit=fit, ax=canvas.axes[0])
    plots.contours(area, price, {"batch": fit}, ax=canvas.axes[1])
    yield make_figure(
        "surface", canvas, "The loss is a bowl. Descent drops fast, then creeps along the floor."
    )


def _derive_error_recursion(mse: Problem) -> list[Block]:
    definitions = f"H = {mse.hessian().result}; theta_hat = {mse.solve().result}"
    problem = Problem(str(mse.objective.formula), "theta", f"{_GIVEN}; {definitions}")
    scope, (theta,) = problem.objective.scope, problem.objective.variables
    gradient, error = mse.gradient().result, parse("theta - theta_hat", scope)
    linearization = Mul(parse("H", scope), error)

    def factor_error(expr: Expr) -> Expr:
        differential = expr.replace({theta: Differential(theta)})
        terms = (term.expr for term in get_terms(expand_products(differential, [theta])))
        linear = make_sum(term for term in terms if term.has_differential)
        return Mul(extract_jacobian(linear, theta, scope.names), error)

    return make_calculation_blocks(
        problem,
        Add(theta, Neg(Mul(parse("alpha", scope), gradient)), Neg(parse("theta_hat", scope))),
        (
            lambda expr: expr.replace({gradient: linearization}),
            "the gradient is affine, and zero at `theta_hat`",
        ),
        (factor_error, "factor"),
    )


def write_stochastic_descent() -> Iterator[Block]:
    problem = Problem("1/(2*m)*norm(X*theta - y)^2", "theta", _GIVEN)
    scope = problem.objective.scope
    batch_step = Neg(Mul(parse("alpha", scope), problem.gradient().result))
    yield Heading("Stochastic gradient descent")
    yield make_paragraph("""
        With many examples, reading them all for one step is slow. The least mean squares (LMS)
        rule adds `alpha*(y[i] - theta'*X[i])*X[i]` to `theta` after each single example. One such
        step may go anywhere, but their mean is the batch step:""")
    yield from make_calculation_blocks(
        problem,
        parse("1/m*sum(i, alpha*(y[i] - theta'*X[i])*X[i])", scope),
        (convert_to_matrix_form, "matrix form"),
        (lambda _: batch_step, "this is `-alpha*grad(J, theta)`"),
    )
    yield make_paragraph("""
        At a constant rate, `theta` never settles but wanders near the minimum. A rate that falls
        to zero lets it settle, and averaging over a mini-batch of examples calms each step. The
        rule can also learn from rows as they arrive, and keep none. An epoch is one pass over the
        houses' z-scores, in a seeded random order.""")
    area, price = data.generate_standardized_houses()
    module, X = load_builtin("least-squares").compile(), data.make_design_matrix(area)
    descend = numeric.stochastic_gradient_descent
    stream = numeric.OnlineRegression(intercept=True)
    for row, target in zip(area, price, strict=True):
        stream.update([row], target)
    with suppress_warnings(numeric.ConvergenceWarning):
        constant_rate_fit = descend(area, price, True, 20, rate=0.1)
    thetas = {
        "One row, constant rate 0.1, 20 epochs": constant_rate_fit.theta,
        "One row, falling rate, 20 epochs": descend(area, price, True, 20).theta,
        "Ten rows, falling rate, 20 epochs": descend(area, price, True, 20, 10).theta,
        "Rows as they arrive, each seen once": stream.theta,
        "The minimum": numeric.least_squares(X, price).theta,
    }
    rows = [[label, *theta, module.loss(theta, X, price)] for label, theta in thetas.items()]
    yield make_table(["Method", "`theta_0`", "`theta_1`", "`J`"], rows)


def write_learning_rate() -> Iterator[Block]:
    area, price = data.generate_standardized_houses()
    sweep = numeric.learning_rate_sweep(area, price, intercept=True)
    yield Heading("Choosing the learning rate")
    yield make_paragraph(f"""
        Where the Hessian is not at hand, try rates a factor of ten apart and plot the loss. A
        curve that is still creeping down has too small a rate. A curve that rises has too large a
        one: each step overshoots by more than it gains. Take the largest rate that falls steadily.
        On the houses' z-scores, theory puts the limit at {sweep.largest_stable_rate:.3g}, and the
        best rate tried was {sweep.best:g}.""")
    yield make_figure("rates", plots.learning_rates(sweep), "A sweep of learning rates by tens.")


def write_feature_scaling() -> Iterator[Block]:
    given = "lambda_max, lambda_min: positive; kappa = lambda_max/lambda_min"
    rate = Problem("(alpha*(lambda_max + lambda_min) - 2)^2", "alpha", given)
    best = rate.solve().result
    least, greatest, kappa = (
        parse(name, rate.objective.scope) for name in ("lambda_min", "lambda_max", "kappa")
    )
    yield Heading("Feature scaling")
    yield make_paragraph(f"""
        The steepest direction limits the rate, and the flattest sets how long we wait. The best
        rate gives their two factors equal sizes and opposite signs, so it is `{best}`. Each step
        then multiplies the error by at most""")
    yield from make_calculation_blocks(
        rate,
        make_difference(ONE, Mul(best, least)),
        (cancel_fractions, "common denominator"),
        (
            lambda expr: cancel_fractions(expr.replace({greatest: Mul(kappa, least)})),
            "the condition number is `kappa = lambda_max/lambda_min`",
        ),
    )
    yield make_paragraph("""
        So the number of steps grows in proportion to `kappa`. Features of unlike sizes, or far
        from zero, make it huge. There are three common cures: divide a feature by its maximum;
        subtract its mean and divide by its range, which is mean normalisation; or subtract its
        mean and divide by its standard deviation, which gives z-scores. Afterwards `theta` is
        mapped back to the original units. Each run below has the rate `1/lambda_max`.""")
    header = ["Scaling", "`kappa`", "Steps", "Converged", "`theta_0`", "`theta_1`"]
    scalings = {"None": None, "Maximum": "max", "Mean normalisation": "mean", "Z-score": "zscore"}
    yield make_table(
        header, [[name, *_run_scaled_descent(method)] for name, method in scalings.items()]
    )
    yield make_figure(
        "scaling",
        plots.scaling_paths(*data.generate_houses()),
        """Before scaling, both descents drop into a narrow valley and barely move along it.
        Afterwards they head for the minimum.""",
    )


def _run_scaled_descent(method: str | None) -> list[str | float]:
    area, price = data.generate_houses()
    scaled = numeric.fit_scaling(area, method).transform(area) if method else area
    least, greatest = _compute_hessian_eigenvalues(scaled, price)
    with suppress_warnings(numeric.ConvergenceWarning):
        fit = numeric.gradient_descent(area, price, intercept=True, scaling=method)
    return [greatest / least, len(fit.history) - 1, "yes" if fit.converged else "no", *fit.theta]


CHAPTERS = [
    write_mean_squared_error,
    write_steepest_descent,
    write_batch_descent,
    write_stochastic_descent,
    write_learning_rate,
    write_feature_scaling,
]
