"""Every well-formed formula has derivatives, which the checker confirms from the formula alone."""

from hypothesis import given

from derive import Problem
from derive.check import Checker
from derive.expr import Gradient, HessianProduct
from tests.derive.formulas import problems


@given(problems(depth=2))
def test_the_gradient_and_hessian_product_are_right_and_read_back(text):
    context = Problem(*text).context
    formula, checker = context.objective.formula, Checker.from_objective(context.objective)
    results = zip(context.variables, context.gradients, context.hessian_products, strict=True)
    for variable, gradient, product in results:
        checker.check_equal(Gradient(formula, variable), gradient)
        checker.check_equal(HessianProduct(formula, variable, *context.directions), product)
        checker.check_round_trip(gradient, context.scope)
        checker.check_round_trip(product, context.scope)
