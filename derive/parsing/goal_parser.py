"""Parses the text after `minimize over NAMES:` to syntax trees, and formats it as one line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from derive.distributions import DISTRIBUTIONS
from derive.parsing.constraint_parser import extract_subscript_constraints, parse_constraints
from derive.parsing.declarations import Declarations
from derive.parsing.delimiters import UnwrappedFormula, strip_delimiters, unwrap_formula
from derive.parsing.equality_chain import split_equality_chain
from derive.parsing.formulas import is_latex, parse_syntax
from derive.parsing.noise_form import rewrite_noise_form
from derive.parsing.source_location import Span
from derive.parsing.syntax import Syntax
from derive.parsing.token_stream import NameContext
from derive.parsing.top_level import find_top_level, split_top_level, strip_padding
from derive.parsing.where_clause import WhereClause, split_goal_clauses

# In LaTeX, `~` is a space unless a distribution follows it.
_LATEX_TILDE = rf"\\sim(?![A-Za-z])|~(?=\s*(?:\\[a-z]+\s*\{{)?(?:N\b|{'|'.join(DISTRIBUTIONS)}))"
_MODEL_SEPARATOR = r"[,;]|(?:\n|\\\\|\\q?quad\b)(?=[^-+*/=,;\n]{1,60}(?:~|\\sim\b))"


@dataclass
class Goal:
    clause: WhereClause
    declarations: Declarations
    formula: UnwrappedFormula
    equivalents: list[Span] = field(default_factory=list)  # the earlier members of `L = a = b`
    constraints: list[Span] = field(default_factory=list)
    distributions: list[Span] = field(default_factory=list)  # in `given` or after `where`

    def parse_statements(self, names: NameContext) -> list[Syntax]:
        """Return the formula's tree, or one tree for each distribution of a model."""
        parts = [self.formula.formula]
        if _has_distribution(parts[0], self.formula.is_latex):
            parts = split_top_level(parts[0], _MODEL_SEPARATOR)[0]
            parts = [strip_delimiters(strip_padding(each)) for each in parts]
            parts = [each for each in parts if each.content]
        trees = [
            tree for part in parts for tree in parse_syntax(part, names, self.formula.is_latex)
        ]
        for part in self.distributions:
            trees += parse_syntax(strip_delimiters(part), names)
        return rewrite_noise_form(trees)

    def parse_constraints(self, names: NameContext) -> list[Syntax]:
        latex = self.formula.is_latex
        return [tree for each in self.constraints for tree in parse_constraints(each, names, latex)]

    def format_text(self) -> str:
        """Return text that parses to the same goal. Constraints keep their line breaks."""
        clause = self.clause
        keyword_format = r" \text{{ {} }} " if clause.is_latex else " {} "
        text = collapse_whitespace(clause.formula)
        if clause.definitions:
            definitions = ", ".join(map(collapse_whitespace, clause.definitions))
            text += keyword_format.format("where") + definitions
        if clause.constraints:
            lines = (" ".join(line.split()) for line in clause.constraints.content.splitlines())
            text += keyword_format.format("subject to") + "\n    ".join(filter(None, lines))
        return text


def split_goal(span: Span, lines: Sequence[Span]) -> Goal:
    """Separate the parts of the goal in `span`. `lines` are the other statements."""
    clause = split_goal_clauses(span)
    distributions = [each for each in lines if _has_distribution(each, False)]
    distributions += [e for e in clause.definitions if _has_distribution(e, clause.is_latex)]
    declarations = Declarations(
        [each for each in lines if each not in distributions],
        clause._replace(definitions=tuple(e for e in clause.definitions if e not in distributions)),
    )
    latex = clause.is_latex or is_latex(clause.formula.content)
    constraints = [clause.constraints] if clause.constraints else []
    if distributions or _has_distribution(clause.formula, latex):
        if any(find_top_level(clause.formula, "=")):  # `y =` is data, not the name of a loss
            formula = UnwrappedFormula(strip_delimiters(clause.formula), latex)
        else:
            formula = unwrap_formula(clause.formula, declarations.names, latex)
        return Goal(clause, declarations, formula, [], constraints, distributions)
    text, conditions = extract_subscript_constraints(clause.formula)
    formula, equivalents = split_equality_chain(text, declarations.names, latex)
    return Goal(clause, declarations, formula, equivalents, [*conditions, *constraints])


def _has_distribution(span: Span, latex: bool) -> bool:
    return any(find_top_level(span, _LATEX_TILDE if latex or is_latex(span.content) else "~"))


def collapse_whitespace(span: Span) -> str:
    return re.sub(r"\s+", " ", span.content).strip().rstrip(";")
