"""Breaks a printed formula at the lowest-precedence operators that make its lines fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from derive.documents.text_metrics import OPERATOR_WIDTHS, measure_latex_width

_RELATION, _SUM, _ENTRYWISE, _PRODUCT = range(4)
_PRECEDENCE = {
    **dict.fromkeys(["=", ":=", "<", ">", "<=", ">=", "≤", "≥", r"\le", r"\ge"], _RELATION),
    **dict.fromkeys("+-−", _SUM),
    **dict.fromkeys(["∘", "⊘", ".*", "./", r"\odot", r"\oslash"], _ENTRYWISE),
    **dict.fromkeys(["*", "·", r"\cdot"], _PRODUCT),
}
_OPENERS, _CLOSERS = {"(", "[", r"\lVert", r"\lvert"}, {")", "]", r"\rVert", r"\rvert"}
_FACTOR_END_TOKENS = {*_CLOSERS, r"\frac", r"\sqrt"}
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|[:<>]=|\.[*/]|\S")
_FACTOR_START = re.compile(r"[(A-Za-zΑ-ω0-9∂]|\\(?!right|r[vV]ert|quad|,|;)")
_LINE_COST, _DEPTH_COST = 9, 5


@dataclass(frozen=True)
class _Breakpoint:
    offset: int
    cost: int
    joiner: str = ""  # printed at a break between two factors


def wrap_latex(source: str, max_width: float) -> list[str]:
    """Return lines of at most `max_width` ems where possible, each valid LaTeX."""
    if measure_latex_width(source) <= max_width:
        return [source]
    lines = _choose_line_breaks(
        source,
        _find_breakpoints(source, r"\cdot "),
        max_width,
        measure_latex_width,
        continuation_indent=2.4,
    )
    return [_balance_delimiters(line) for line in lines]


def wrap_text(source: str, max_width: int) -> list[str]:
    if len(source) <= max_width:
        return [source]
    return _choose_line_breaks(
        source,
        _find_breakpoints(source, "· " * (not source.isascii())),
        max_width,
        len,
        continuation_indent=4,
    )


def measure_unbreakable_width(source: str) -> float:
    """Return the width of the widest segment of `source` that `wrap_latex` keeps on one line."""
    return max(map(measure_latex_width, _split_segments(source, _find_breakpoints(source, ""))))


def measure_inline_width(source: str) -> float:
    """Return the widest segment inline, where TeX breaks only at top-level operators."""
    segments, depth = [""], 0
    for token in _TOKEN.findall(source):
        segments[-1] += f"{token} "
        depth += (token in ("{", r"\left")) - (token in ("}", r"\right"))
        if depth == 0 and token in OPERATOR_WIDTHS:
            segments.append("")
    return max(map(measure_latex_width, segments))


def _find_breakpoints(source: str, product_sign: str) -> list[_Breakpoint]:
    breakpoints, depth, previous = [], 0, "("
    for offset, token in _scan_outer_tokens(source):
        if token in _PRECEDENCE and previous not in {*_OPENERS, *_PRECEDENCE, ",", "^"}:
            breakpoints.append(_Breakpoint(offset, _DEPTH_COST * depth + 2 * _PRECEDENCE[token]))
        elif previous == ",":
            breakpoints.append(_Breakpoint(offset, _DEPTH_COST * depth + 2 * _PRODUCT))
        elif previous in _FACTOR_END_TOKENS and _FACTOR_START.match(token):
            breakpoints.append(
                _Breakpoint(offset, _DEPTH_COST * depth + 2 * _PRODUCT, product_sign)
            )
        depth += (token in _OPENERS) - (token in _CLOSERS)
        previous = token
    return breakpoints


def _scan_outer_tokens(source: str) -> Iterator[tuple[int, str]]:
    """Yield (offset, token), omitting thin spaces, scripts and anything else in braces."""
    braces = 0
    for match in _TOKEN.finditer(source):
        is_script = source.startswith(("^{", "_{"), match.start())
        if braces == 0 and match[0] not in ("{", r"\,") and not is_script:
            yield match.start(), match[0]
        braces += (match[0] == "{") - (match[0] == "}")


def _split_segments(source: str, breakpoints: Sequence[_Breakpoint]) -> list[str]:
    offsets = [break_point.offset for break_point in breakpoints]
    return [source[start:end] for start, end in zip([0, *offsets], [*offsets, None], strict=True)]


def _choose_line_breaks(
    source: str,
    breakpoints: list[_Breakpoint],
    max_width: float,
    measure: Callable[[str], float],
    continuation_indent: float,
) -> list[str]:
    """Choose the breakpoints of minimum cost. A segment over `max_width` gets its own line."""
    breakpoints = [_Breakpoint(0, 0), *breakpoints, _Breakpoint(len(source), 0)]
    ends = [0, *accumulate(map(measure, _split_segments(source, breakpoints[1:-1])))]
    best: list[tuple[float, int]] = [(0, 0)]  # per breakpoint: total cost, predecessor
    for end in range(1, len(breakpoints)):
        options: list[tuple[float, int]] = []
        for start in reversed(range(end)):
            slack = max_width - (ends[end] - ends[start]) - continuation_indent * (start > 0)
            if slack < 0 and options:
                break
            options.append(
                (
                    best[start][0] + breakpoints[end].cost + _LINE_COST + (slack / max_width) ** 2,
                    start,
                )
            )
        best.append(min(options))
    lines, end = [], len(breakpoints) - 1
    while end:
        start = best[end][1]
        lines.append(
            breakpoints[start].joiner
            + source[breakpoints[start].offset : breakpoints[end].offset].strip()
        )
        end = start
    return lines[::-1]


def _balance_delimiters(line: str) -> str:
    """A \\left and its \\right must share a line, so unmatched ones get a fixed size."""
    parts = re.split(r"(\\(?:left|right)(?![A-Za-z]))", line)
    open_indices = []
    for position, part in enumerate(parts):
        if part == r"\left":
            open_indices.append(position)
        elif part == r"\right" and open_indices:
            open_indices.pop()
        elif part == r"\right":
            parts[position] = r"\biggr"
    return "".join(
        r"\biggl" if offset in open_indices else part for offset, part in enumerate(parts)
    )
