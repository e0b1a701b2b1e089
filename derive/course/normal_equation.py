"""The chapters on the normal equation and the choice of solver."""

from collections.abc import Iterator

import numpy as np

import numeric
from derive.course import data
from derive.course.block_builders import (
    make_calculation_blocks,
    make_paragraph,
    make_step_blocks,
    make_table,
)
from derive.documents.blocks import Block, Heading
from derive.problem import Problem
from derive.simplify import expand_products


def write_normal_equation() -> Iterator[Block]:
    given = "X: m x n; y: m; theta: n"
    factored = Problem("1/2*(X*theta - y)'*(X*theta - y)", "theta", given)
    expanded = Problem(str(expand_products(factored.objective.formula)), "theta", given)
    yield Heading("The normal equation")
    yield make_paragraph("""
        For this loss we need not walk at all: we can solve for where the gradient is zero. Take
        `J` to be half the sum of squares, and multiply it out.""")
    yield from make_calculation_blocks(
        factored,
        factored.objective.formula,
        (expand_products, "expand and collect: a scalar is its own transpose"),
    )
    yield make_paragraph("Differentiate each term, set the gradient to zero, and solve.")
    yield from make_step_blocks(expanded.solve())
    area, price = data.generate_houses()
    X = data.make_design_matrix(area)
    thetas = {
        "The formula, as generated code": expanded.compile().solve(X, price),
        "The direct solver": numeric.least_squares(X, price).theta,
        "Gradient descent": numeric.gradient_descent(area, price, intercept=True).theta,
        "The line that the data was drawn from": np.array(data.TRUE_LINE),
    }
    yield make_paragraph("""
        The line `X'*X*theta = X'*y` is the normal equation. It says that the residual is normal,
        that is perpendicular, to every column of `X`. If one feature is a combination of others,
        it has many solutions. A program should solve it and never form the inverse, which costs
        more and keeps fewer digits. On the houses, in their own units:""")
    yield make_table(
        ["Method", "`theta_0`", "`theta_1`"], [[label, *theta] for label, theta in thetas.items()]
    )


def write_solver_choice() -> Iterator[Block]:
    yield Heading("Which solver")
    yield make_paragraph("""
        Solving directly takes on the order of `m*n^2 + n^3` operations, once, and has no rate to
        choose. A step of descent takes on the order of `m*n`, but many are needed. So the direct
        way wins with few features, and iteration with many. The course's rule of thumb changes
        over at 10,000 features. The real crossover depends on the machine and on the condition
        number. Below are the counts, with the choice that numeric.fit makes from measured costs.
        It iterates by conjugate gradients, which need far fewer steps than plain descent.""")
    m = 10**6
    rows: list[list[str | float]] = [
        [f"{n:,}", m * n**2 + n**3, m * n, numeric.choose_solver(m, n)]
        for n in (10, 100, 1000, 10_000, 100_000)
    ]
    yield make_table([f"Features, for {m:,} examples", "Direct", "One step", "Choice"], rows)


CHAPTERS = [write_normal_equation, write_solver_choice]
