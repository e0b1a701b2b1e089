"""Fits blocks to the page, with abbreviations where line breaks are insufficient."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from derive.derivation.steps import Phrase
from derive.documents.abbreviations import Abbreviations, collect_names
from derive.documents.blocks import Block, Equations, Line, Paragraph, iterate_parts, join_phrases
from derive.documents.index_style import make_index_marker
from derive.documents.line_breaking import measure_inline_width
from derive.documents.matrix_letters import MatrixLetters
from derive.documents.printers import format_document_latex, mark_implicit_variable, spell_sigmoids
from derive.documents.text_metrics import measure_width
from derive.documents.textbook_notation import add_mean_bars, expand_broadcast_scalars
from derive.expr import Expr, Objective, Relation, System

PAGE_WIDTH = 33.5  # ems; the text of LaTeX's article class, the narrowest page, is 34.5 wide
_MAX_LEFT_WIDTH = 8.0  # a left side up to this width is always aligned
_MAX_RIGHT_WIDTH = PAGE_WIDTH - _MAX_LEFT_WIDTH - 3.5  # minus a sign and a continuation indent


def to_lines(statement: Expr, reason: str = "") -> list[Line]:
    """Convert a relation or a system to lines for alignment."""
    if isinstance(statement, System):
        first, *rest = (line for part in statement.args for line in to_lines(part))
        return [replace(first, reason=reason), *rest]
    if isinstance(statement, Relation):
        return [Line(statement.left, statement.sign, statement.right, reason)]
    return [Line(None, "", statement, reason)]


def fit_blocks(
    blocks: Sequence[Block], objective: Objective, max_lines: float = 1.6
) -> list[Block]:
    """Abbreviate repeated subexpressions of the formulas that exceed `max_lines` lines."""
    if len(objective.variables) == 1:
        omit_subscripts = partial(mark_implicit_variable, objective.variables[0])
        blocks = [_map_formulas(block, omit_subscripts, omit_subscripts) for block in blocks]
    if "sigma" in objective.scope.names:
        blocks = [_map_formulas(block, spell_sigmoids, spell_sigmoids) for block in blocks]
    for rewrite in (partial(add_mean_bars, objective), expand_broadcast_scalars):
        blocks = [_map_formulas(block, rewrite, rewrite) for block in blocks]
    blocks = _name_structured_matrices(blocks, objective)
    displayed = [formula for block in blocks for formula in _collect_formulas(block)]
    inline = collect_names(
        formula for block in blocks for formula in _collect_inline_formulas(block)
    )
    used_names = {*objective.scope.names, objective.loss.name, *inline}
    abbreviations = Abbreviations(
        displayed, used_names, _MAX_RIGHT_WIDTH, naming_threshold=max_lines * (PAGE_WIDTH - 5)
    )
    introduced: set[Expr] = set()
    fitted = [part for block in blocks for part in _fit_block(block, abbreviations, introduced)]
    mark_indices = make_index_marker(objective, displayed)
    return [_map_formulas(block, mark_indices, mark_indices) for block in fitted]


def _name_structured_matrices(blocks: Sequence[Block], objective: Objective) -> list[Block]:
    """Show each structured matrix as a letter, which is defined where it first occurs."""
    formulas = (
        formula
        for block in blocks
        for formula in (*_collect_formulas(block), *_collect_inline_formulas(block))
    )
    letters = MatrixLetters(objective, collect_names(formulas))
    result = []
    for block in blocks:
        result.append(_map_formulas(block, letters.substitute_letters, letters.substitute_letters))
        if definitions := letters.pop_new_definitions():
            result.append(Paragraph(Phrase("Here ", join_phrases("; ", definitions), ".")))
    return result


def _fit_block(
    block: Block, abbreviations: Abbreviations, introduced: set[Expr]
) -> Iterator[Block]:
    if isinstance(block, Equations) and block.highlighted:
        introduced.clear()  # a result repeats its definitions, to be self-contained
    used = dict.fromkeys(
        name
        for f in _collect_formulas(block)
        for name in abbreviations.find_used_names(abbreviations(f))
    )
    names = tuple(
        Line(name, "=", abbreviations.definitions[name]) for name in used if name not in introduced
    )
    introduced.update(used)
    block = _map_formulas(
        block,
        abbreviations,
        lambda formula: abbreviations(formula) if _overflows_line(formula) else formula,
    )
    if not isinstance(block, Equations):
        yield from [block, Paragraph("Here"), Equations(names)] if names else [block]
        return
    # Among steps, a definition would seem to be the left side of the next `=`.
    if names and any(line.reason for line in block.lines):
        yield from (Paragraph("To keep the lines short, write"), Equations(names))
        names = ()
    yield replace(block, lines=tuple(_align_lines(block.lines + names)))


def _align_lines(lines: Sequence[Line]) -> Iterator[Line]:
    """Aligning at the sign after a long left side could push the other lines off the page."""
    lefts = [measure_width(line.left) if isinstance(line.left, Expr) else 0.0 for line in lines]
    rights = [measure_width(line.right) if isinstance(line.right, Expr) else 0.0 for line in lines]
    is_too_wide = max(lefts) > _MAX_LEFT_WIDTH and max(lefts) + max(rights) > PAGE_WIDTH - 2
    for line, left_width in zip(lines, lefts, strict=True):
        left, right = line.left, line.right
        # Where every line is an equation by itself, they all start at the margin.
        is_unaligned = is_too_wide and (all(lefts) or left_width > _MAX_LEFT_WIDTH)
        if is_unaligned and isinstance(left, Expr) and isinstance(right, Expr):
            yield Line(None, "", Relation(line.sign, left, right), line.reason)
        else:
            yield line


def _map_formulas(
    block: Block, displayed: Callable[[Expr], Expr], inline: Callable[[Expr], Expr]
) -> Block:
    """Apply `displayed` to the sides of equations, and `inline` to the formulas in text."""

    def map_text(sentence: str) -> str:
        return Phrase(*(inline(p) if isinstance(p, Expr) else p for p in iterate_parts(sentence)))

    def map_line(old: Line) -> Line:
        left, right = (displayed(s) if isinstance(s, Expr) else s for s in (old.left, old.right))
        return Line(left, old.sign, right, map_text(old.reason))

    if isinstance(block, Equations):
        return replace(block, lines=tuple(map(map_line, block.lines)))
    return replace(block, text=map_text(block.text)) if isinstance(block, Paragraph) else block


def _collect_formulas(block: Block) -> list[Expr]:
    """Return the formulas of `block` that may be abbreviated."""
    lines = block.lines if isinstance(block, Equations) else ()
    sides = [side for line in lines for side in (line.left, line.right) if isinstance(side, Expr)]
    return sides + list(filter(_overflows_line, _collect_inline_formulas(block)))


def _collect_inline_formulas(block: Block) -> list[Expr]:
    texts = [block.text] if isinstance(block, Paragraph) else []
    texts += [line.reason for line in block.lines] if isinstance(block, Equations) else []
    return [piece for text in texts for piece in iterate_parts(text) if isinstance(piece, Expr)]


def _overflows_line(formula: Expr) -> bool:
    """Whether `formula` is too wide to be set inline."""
    return (
        measure_width(formula) > 3 * PAGE_WIDTH
        or measure_inline_width(format_document_latex(formula)) > PAGE_WIDTH - 2
    )
