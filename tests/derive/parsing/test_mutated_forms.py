"""Any mutation of a formula in the published spellings gives a result or a DeriveError."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from derive import DeriveError
from derive.parsing import parse, parse_problem_file
from derive.printing import format_latex, format_plain, format_unicode
from tests.derive.parsing import test_published_forms as forms

FORMULAS = [
    text
    for cases in (
        forms.LAYOUT_CASES,
        forms.FUNCTION_CASES,
        forms.CONDITION_CASES,
        forms.NUMPY_CASES,
    )
    for text, _ in cases
]
FRAGMENTS = [
    *"()[]{}|‖^_'*/+-.,;:=<>~!&$\\ 012ijcwA≤⊗∞𝟙ΦΓ",
    *[
        r"\over",
        r"\choose",
        r"\begin{cases}",
        r"\end{cases}",
        r"\\",
        r"\text{if}",
        r"\otimes",
        r"\mid",
        r"\le",
        r"\max_j",
        r"\prod_i",
    ],
    *[
        r"\underbrace",
        r"\underset",
        r"\boxed",
        r"\left",
        r"\right.",
        r"\mathbb{1}",
        r"\mathcal{N}(",
        r"\log_2",
        r"\_",
        r"\tag",
    ],
    *("axis=", "==", "{}", "np.", ".sum(", ".shape[0]", "where(", "'fro'", "[1:]", "_{i-1}"),
]


def mutate_formula(random):
    text = random.choice(FORMULAS)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(text) + 1)
        fragment = random.choice([random.choice(FRAGMENTS), "", text[start - 5 : start]])
        text = text[:start] + fragment + text[start + random.choice([0, 0, 1, 4]) :]
    return text


def check_parses_or_raises(text):
    with suppress(DeriveError):
        parse_problem_file(f"minimize over w: {text} + w'*w")
    try:
        expr = parse(text, forms.SCOPE)
    except DeriveError:
        return
    assert format_latex(expr) and format_unicode(expr)
    assert parse(format_plain(expr), forms.SCOPE, internal=True).symbols == expr.symbols


@settings(max_examples=600)
@given(st.randoms(use_true_random=True))
def test_mutated_formula_is_parsed_or_rejected(random):
    check_parses_or_raises(mutate_formula(random))


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_fragment_sequence_is_parsed_or_rejected(text):
    check_parses_or_raises(text)
