"""Bars on means, hats on estimates, matrices of ones, and definitions of symbols at first use."""

from collections.abc import Iterator, Sequence

from derive.derivation.steps import Phrase
from derive.documents.blocks import Block, Equations, Math, Paragraph, iterate_parts, join_phrases
from derive.documents.printers import format_document_latex
from derive.expr import (
    ONE,
    Add,
    Div,
    Expr,
    Identity,
    Mul,
    Named,
    Neg,
    Objective,
    Ones,
    Power,
    Relation,
    Symbol,
    Transpose,
    make_symbol,
)
from derive.ops import Operation
from derive.ops.linalg import Diag
from derive.printing.names import GREEK, split_name

# By the LaTeX that a formula contains. The plain notation has none of these symbols.
_DEFINITIONS = {
    r" \odot ": Phrase(Math(".*", r"\odot", "∘"), " is the entrywise product"),
    r"\oslash": Phrase(Math("./", r"\oslash", "⊘"), " is the entrywise quotient"),
    r"^{\odot": Phrase(Math("a.^2", r"a^{\odot 2}", "a°²"), " is an entrywise power"),
    r"\mathbf{1}": Phrase(Math("ones(n)", r"\mathbf{1}_{n}", "1ₙ"), " is a vector of ones"),
    r"\sigma(": Phrase(
        Math("sigmoid(a) = 1/(1 + exp(-a))", r"\sigma(a) = 1/(1 + e^{-a})", "σ(a) = 1/(1 + e⁻ᵃ)")
    ),
}


def define_notation(blocks: Sequence[Block], objective: Objective) -> Iterator[Block]:
    """Yield `blocks`, and define each symbol after the equations in which it first occurs."""
    defined: set[str] = set()
    pending: list[str] = []
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        yield block
        for formula in _list_formulas(block):
            for definition in _find_definitions(formula, objective):
                if definition not in defined:
                    defined.add(definition)
                    pending.append(definition)
        # A definition must not separate steps from their result, or interrupt a sentence.
        is_continued = isinstance(following, Equations) or (
            isinstance(following, Paragraph) and (following.label or following.text[:1].islower())
        )
        if pending and not is_continued:
            yield Paragraph(Phrase(join_phrases("; ", pending), "."), "Notation")
            pending = []


def _list_formulas(block: Block) -> list[Expr]:
    parts: list[object] = list(iterate_parts(block.text)) if isinstance(block, Paragraph) else []
    for line in block.lines if isinstance(block, Equations) else ():
        parts += [line.left, line.right, *iterate_parts(line.reason)]
    return [part for part in parts if isinstance(part, Expr)]


def _find_definitions(formula: Expr, objective: Objective) -> Iterator[str]:
    latex = format_document_latex(formula).replace(r"\left(", "(")
    nodes = list(formula.walk((Named,)))
    has_sigmoid = any(getattr(node, "function", "") == "sigmoid" for node in nodes)
    for marker, definition in _DEFINITIONS.items():
        if marker in latex and (has_sigmoid or marker != r"\sigma("):
            yield definition
    for node in nodes:
        if isinstance(node, Named) and _name_mean(node.body, objective) is node:
            yield Phrase(node, " is the mean of ", node.body.args[0])


def add_mean_bars(objective: Objective, formula: Expr) -> Expr:
    """Write the mean of a vector x as x̄, outside the definitions of the problem."""
    return formula.transform(
        lambda node: node if isinstance(node, Named) else _name_mean(node, objective)
    )


def _name_mean(node: Expr, objective: Objective) -> Named | None:
    match node:
        case Operation(Symbol() as vector) if node.spelling == "mean" and vector.shape.is_column:
            if name := _add_accent(vector, "bar", objective):
                return Named(name, node)
    return None


def expand_broadcast_scalars(formula: Expr) -> Expr:
    """Write c + A as c·11ᵀ + A if that sum is all of `formula`, or if A is diagonal."""

    def expand_sum(node: Expr) -> Expr | None:
        if not (isinstance(node, Add) and node.shape.is_matrix):
            return node if isinstance(node, Named) else None
        if node is not formula and not any(map(_is_diagonal, node.args)):
            return None
        ones = Ones(node.shape.rows), Transpose(Ones(node.shape.columns))
        return Add(
            *(
                _scale_factors(term, ones) if term.is_scalar else term.transform(expand_sum)
                for term in node.args
            )
        )

    return formula.transform(expand_sum)


def _is_diagonal(term: Expr) -> bool:
    if isinstance(term, Neg | Mul | Div):
        return (
            all(each.is_scalar or _is_diagonal(each) for each in term.args) and not term.is_scalar
        )
    return isinstance(term, Identity | Diag)


def _scale_factors(scale: Expr, factors: Sequence[Expr]) -> Expr:
    if isinstance(scale, Neg):
        return Neg(_scale_factors(scale.arg, factors))
    return Mul(*factors) if scale is ONE else Mul(scale, *factors)


def add_estimate_hats(conclusions: Sequence[Expr], objective: Objective) -> list[Expr]:
    """Put a hat on each parameter of a model that `conclusions` solve for."""
    hats: dict[Expr, Expr] = {}
    estimates = set()
    for conclusion in conclusions if objective.model else ():
        match conclusion:
            case Relation("=", (Symbol() as symbol) | Power(Symbol() as symbol), _) if (
                symbol in objective.scope.symbols
            ):
                estimates.add(conclusion)
                if name := _add_accent(symbol, "hat", objective):
                    hats[symbol] = make_symbol(name, *symbol.axes, facts=symbol.facts)
    return [each.replace(hats) if each in estimates else each for each in conclusions]


def _add_accent(symbol: Symbol, accent: str, objective: Objective) -> str | None:
    """Return the accented name, or None if it is in use or `symbol` is not a plain letter."""
    stem, existing_accent, subscript = split_name(symbol.name)
    name = "_".join(filter(None, (stem, accent, subscript)))
    is_letter = len(GREEK.get(stem, stem)) == 1 and not existing_accent
    return name if is_letter and name not in objective.scope.names else None
