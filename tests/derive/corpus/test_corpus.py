"""Formulas as they are typed, against their NumPy references."""

import pytest

from tests.derive.corpus.comparison import check_case, check_loss, load_cases


@pytest.mark.parametrize("case", load_cases("cases"), ids=lambda case: case.name or case.formula)
def test_loss_and_derivatives_match_reference(case):
    check_case(case)


@pytest.mark.parametrize(
    "case",
    [case for name in ("development", "held_out", "second_set") for case in load_cases(name)],
    ids=lambda case: case.formula,
)
def test_parsed_loss_matches_reference(case):
    check_loss(case)
