"""Derivations as HTML fragments in which each step's substeps unfold."""

from collections.abc import Iterable
from dataclasses import replace

from derive.derivation import Step
from derive.documents import Derivation
from derive.documents.blocks import Block, Equations, Line
from derive.documents.composition import build_derivation_blocks
from derive.documents.writers.html_writer import render_block


def render_blocks(blocks: Iterable[Block]) -> str:
    return "\n".join(render_block(block, index) for index, block in enumerate(blocks))


def render_derivation(derivation: Derivation) -> str:
    pending = list(derivation.steps)
    parts = []
    for block in build_derivation_blocks(derivation):
        if not isinstance(block, Equations) or block.highlighted:
            parts.append(render_blocks([block]))
            continue
        parts.append('<div class="equations steps">')
        for line in block.lines:
            parts.append(render_blocks([replace(block, lines=(line,))]))
            if (step := _pop_step(pending, line)) and len(step.substeps) > 1:
                parts.append(_render_substeps(derivation, step))
        parts.append("</div>")
    return "\n".join(parts)


def _pop_step(pending: list[Step], line: Line) -> Step | None:
    """Remove and return the next step if `line` has its caption. A continuation line has none."""
    is_match = pending and pending[0].rule.lower() in line.reason.lower()
    return pending.pop(0) if is_match else None


def _render_substeps(derivation: Derivation, step: Step) -> str:
    substeps = Derivation(derivation.title, derivation.objective, list(step.substeps), None, [])
    blocks = (each for each in build_derivation_blocks(substeps) if not _is_check_summary(each))
    summary = f"<summary>{len(step.substeps)} substeps</summary>"
    return f"<details>{summary}{render_blocks(blocks)}</details>"


def _is_check_summary(block: Block) -> bool:
    return getattr(block, "is_small_print", False)
