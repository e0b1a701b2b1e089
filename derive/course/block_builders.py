"""Builders for the blocks of the chapters."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from derive.derivation import Chain, Phrase
from derive.documents import Derivation
from derive.documents.blocks import Block, Equations, Figure, Line, Math, Paragraph, Table
from derive.documents.composition import build_derivation_blocks
from derive.documents.layout import fit_blocks
from derive.documents.printers import mark_implicit_variable
from derive.expr import Expr, Index, Scope, make_symbol
from derive.parsing import parse, parse_given
from derive.problem import Problem

_DECLARATIONS = """
X: m x n; y, w: m; theta, x, g, u, q, theta_hat: n; H: n x n; U: m x k; V: n x k; R, W: m x n
Z: m x k; v: k
J, alpha, sigma, tau, lambda, lambda_max, lambda_min, kappa, epsilon, b, t, L: scalar
theta_0, theta_1, theta_2: scalar
"""

load_builtin = cache(Problem.load)


@cache
def _get_scope() -> Scope:
    return parse_given(_DECLARATIONS)


def parse_phrase(text: str) -> Phrase:
    """Parse `text`, whose formulas are delimited by backticks."""
    runs = " ".join(text.split()).split("`")
    return Phrase(*(_parse_formula(run) if index % 2 else run for index, run in enumerate(runs)))


def _parse_formula(text: str) -> Expr:
    if text == "i":
        return Index("i", "m")
    return mark_implicit_variable(
        make_symbol("theta", "n"), parse(text, _get_scope(), internal=True)
    )


def make_paragraph(text: str) -> Paragraph:
    return Paragraph(parse_phrase(text))


def make_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> Table:
    cells = [
        [parse_phrase(c) if isinstance(c, str) else format_number(c) for c in row] for row in rows
    ]
    return Table([parse_phrase(title) for title in header], cells)


def make_figure(name: str, canvas: Any, caption: str) -> Figure:
    return Figure(canvas, parse_phrase(f"{caption} Synthetic data."), name)


def create_panels(*projections: str | None) -> Any:
    """A figure with a panel for each projection, side by side."""
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas((9.6, 3.8), layout="constrained")
    for position, projection in enumerate(projections, 1):
        canvas.add_subplot(1, len(projections), position, projection=projection)
    return canvas


def format_number(value: float) -> Math:
    """Format `value` to four significant digits, with a typeset minus sign and exponent."""
    plain = f"{value:.4g}" if abs(value) >= 1e6 or abs(value) < 1e3 else f"{value:.0f}"
    digits, _, power = plain.partition("e")
    latex = rf"{digits} \times 10^{{{int(power)}}}" if power else plain
    return Math(plain, latex.removeprefix(r"1 \times "), plain.replace("-", "−"))


def make_loss_blocks(problem: Problem) -> list[Block]:
    objective = problem.objective
    named = (objective.loss, *objective.scope.definitions)
    return fit_blocks([Equations(tuple(Line(each, "=", each.body) for each in named))], objective)


def make_step_blocks(derivation: Derivation, *previous: Derivation) -> list[Block]:
    """Omit the steps that occur in `previous`, and the check summary that the preface gives."""
    blocks = build_derivation_blocks(derivation, previous_derivations=previous)
    return [
        block for block in blocks if not (isinstance(block, Paragraph) and block.is_small_print)
    ]


def make_calculation_blocks(
    problem: Problem, start: Expr, *steps: tuple[Callable[[Expr], Expr], str]
) -> list[Block]:
    """Apply each rewrite to the previous line, and check it as a derivation's step."""
    chain = Chain(problem.context.checker, None, start)
    for rewrite, reason in steps:
        chain.add_step(parse_phrase(reason), rewrite(chain.current))
    return make_step_blocks(Derivation("", problem.objective, chain.get_steps(), chain.current, []))
