"""Every rule holds on inputs drawn from its own side conditions, and no corrupted rule does."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derive import CheckError
from derive.check import Checker
from derive.expr import Add, Mul, Neg, Number, Relation, make_zeros
from derive.rules import TABLES, Rule

RULES = list(dict.fromkeys(rule for table in TABLES.values() for rule in table()))
each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.text)


def check_rule(rule, relation=None, seed=0):
    relation = relation or rule.relation
    symbols = [each for each in rule.scope.symbols if each in relation.symbols]
    varying = [each for each in symbols if each.name not in rule.constants]
    checker = Checker(symbols, varying, [relation.left, relation.right], seed=seed)
    return checker.check_equal(relation.left, Add(relation.right, make_zeros(relation.left.shape)))


@each_rule
@settings(max_examples=2)
@given(seed=st.integers(0, 2**16))
def test_the_rule_holds(rule, seed):
    assert check_rule(rule, seed=seed).error < 1e-30


@each_rule
def test_a_wrong_sign_or_factor_is_rejected(rule):
    left, right = rule.relation.args
    wrong = [Neg(right), Mul(Number(2), right)] if right.symbols else []
    for corrupted in wrong or [left.args[0].args[0]]:  # where the right side is 0
        with pytest.raises(CheckError):
            check_rule(rule, Relation("=", left, corrupted))


def find_rule(name):
    return next(rule for rule in RULES if rule.name == name)


@pytest.mark.parametrize(
    "corrupted",
    [
        replace(find_rule("Jacobi's formula"), text="d(logdet(A)) = tr(inv(A)'*d(A))"),
        replace(find_rule("differential of the inverse"), text="d(inv(A)) = -inv(A)*d(A)'*inv(A)"),
        replace(find_rule("differential of the inverse"), text="d(inv(A)) = -inv(A)*inv(A)*d(A)"),
        replace(find_rule("symmetric quadratic form"), given="a: n; S: n x n"),
        replace(find_rule("symmetric quadratic trace"), given="A: m x n; S: m x m"),
        replace(find_rule("inverse of a product"), text="inv(A*B) = inv(A)*inv(B)"),
        *(replace(rule, constant="") for rule in RULES if rule.constant and rule.text[:2] == "d("),
    ],
    ids=lambda rule: f"{rule.text} given {rule.given}",
)
def test_a_wrong_transpose_or_a_dropped_condition_is_rejected(corrupted):
    with pytest.raises(CheckError):
        check_rule(corrupted)


def test_a_rule_applies_only_where_its_condition_is_known():
    rule = Rule("symmetry", "A' = A", "A: n x n symmetric")
    general, symmetric = (
        Rule("", "B' = B", f"B: k x k {fact}").relation.left for fact in ("", "symmetric")
    )
    assert rule.rewrite_node(general) is None
    assert rule.rewrite_node(symmetric) is symmetric.arg
