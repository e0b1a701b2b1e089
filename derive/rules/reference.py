"""The rule reference, written from the tables: `python -m derive.rules.reference`."""

from derive.printing import format_declaration
from derive.rules import TABLES, Rule

_INTRODUCTION = """\
# Rule reference

Every rule that derivations cite, in the [notation](notation.md), with `d(·)` for the differential.
A size matches any size, 1 included, so a rule for matrices also serves vectors and scalars. Each
rule is tested on inputs drawn from its own conditions. Steps that need no table, such as opening a
definition or collecting terms, are described in [derivations](derivations.md).

This page is made from the tables by `python -m derive.rules.reference > docs/rules.md`.
"""


def render_reference() -> str:
    sections = [_INTRODUCTION]
    for heading, table in TABLES.items():
        rows = ["| Rule | Identity | Where |", "|---|---|---|", *map(_render_row, table())]
        sections.append(f"## {heading}\n\n" + "\n".join(rows) + "\n")
    return "\n".join(sections)


def _render_row(rule: Rule) -> str:
    used = [each for each in rule.scope.symbols if each in rule.relation.symbols]
    conditions = [f"`{format_declaration(each)}`" for each in used]
    conditions += [f"`{rule.constant}` constant"] if rule.constant else []
    return f"| {rule.name} | `{rule.text}` | {', '.join(conditions)} |"


if __name__ == "__main__":
    print(render_reference(), end="")
