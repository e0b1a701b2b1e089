"""MathML from latex2mathml, spaced and sized as TeX would."""

import re
from functools import lru_cache
from xml.etree import ElementTree

_NAMESPACE = ' xmlns="http://www.w3.org/1998/Math/MathML"'
# Replacements for the commands that the converter lacks or renders incorrectly.
_SUBSTITUTIONS = [
    (r"\\arg\\(min|max)", r"\\operatorname{arg\1}"),
    (r"\\(log|exp|det|arctan|sinh?|cosh?|tanh?)(?![a-z])", r"\\operatorname{\1}"),
    (r"\\mathrm\{d\}", r"\\text{d}"),
    (r":=", "≔"),
    (r"\\sim(?![a-z])", "∼"),
    (r"\\[lr]Vert", "‖"),
    (r"\\[lr]vert", "|"),
]
_OPERATORS = set("=≔∼<>≤≥+−⊙⊘·,([")
_THIN_SPACE = "0.17em"


@lru_cache(maxsize=1024)
def to_mathml(source: str, display: bool = False) -> str:
    from latex2mathml.converter import convert  # it reads a large table as it loads

    if not source:
        return ""
    for pattern, replacement in _SUBSTITUTIONS:
        source = re.sub(pattern, replacement, source)
    converted = convert(source, display="block" if display else "inline")
    root = ElementTree.fromstring(converted.replace(_NAMESPACE, ""))
    _fix_element(root, in_script=False)
    return ElementTree.tostring(root, encoding="unicode", short_empty_elements=False)


def _fix_element(parent: ElementTree.Element, in_script: bool) -> None:
    if parent.tag == "msubsup" and parent[0].text in ("∑", "∏"):
        parent.tag = "munderover"  # in a sentence, browsers move the limits aside again
    has_scripts = parent.tag in ("msub", "msup", "msubsup", "munder", "munderover")
    for position, child in enumerate(parent):
        if child.text in ("‖", "|") and not child.get("fence"):
            child.tag = "mo"
            child.attrib.update(stretchy="false", lspace="0", rspace="0")
        elif child.text in ("≔", "∼"):
            child.tag = "mo"
        elif child.tag == "mo":
            before = parent[position - 1] if position and not has_scripts else None
            after = parent[position + 1] if position + 1 < len(parent) else None
            _set_operator_spacing(child, before, after, in_script)
        _fix_element(child, in_script or (has_scripts and position > 0))


def _set_operator_spacing(
    operator: ElementTree.Element,
    before: ElementTree.Element | None,
    after: ElementTree.Element | None,
    in_script: bool,
) -> None:
    text = operator.text or ""
    is_prefix = before is None or before.text in _OPERATORS
    if in_script or text in ("∇", "∂") or (text == "−" and is_prefix):
        operator.attrib.update(lspace="0", rspace="0")
    elif text.isalpha():  # a function's name
        is_called = after is not None and "".join(after.itertext()).startswith("(")
        operator.attrib.update(
            lspace="0" if is_prefix else _THIN_SPACE, rspace="0" if is_called else _THIN_SPACE
        )
