import pytest

from derive.documents.writers.mathml import to_mathml


@pytest.mark.parametrize(("source", "sign"), [("a := b", "≔"), (r"a \sim b", "∼")])
def test_a_relation_is_one_operator_so_that_browsers_space_it(source, sign):
    assert f"<mi>a</mi><mo>{sign}</mo><mi>b</mi>" in to_mathml(source)
