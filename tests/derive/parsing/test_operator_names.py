import pytest

from derive import DeriveError, Problem


def test_a_sum_without_its_backslash_is_not_read_as_a_name():
    with pytest.raises(DeriveError, match="runs over an index") as caught:
        Problem("sum_i (y_i - w*x_i)^2", "w")
    as_sum, as_name = (Problem(s.formula, "w", s.given) for s in caught.value.suggestions)
    assert as_sum.compile().loss(1.0, [3.0, 5.0], [1.0, 2.0]) == 13
    assert "sum_i" in as_name.objective.scope.names


def test_a_name_that_starts_with_sum_is_otherwise_a_name():
    assert Problem("(sum_x - w)^2", "w").objective.data[0].name == "sum_x"
