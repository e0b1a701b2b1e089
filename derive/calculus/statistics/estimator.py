"""The mean, bias and covariance of a closed-form estimator that is affine in the data."""

from collections.abc import Sequence

from derive.analysis.linearity import is_affine
from derive.calculus.context import Context
from derive.calculus.jacobian import extract_jacobian
from derive.calculus.simplify import simplify_result
from derive.calculus.stationary import derive_solution
from derive.calculus.statistics.expectation import (
    RandomData,
    build_expectation_steps,
    get_data_laws,
    get_model,
    is_independent,
    make_call,
)
from derive.check.expectations import check_expectation
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    TWO,
    Add,
    DeriveError,
    Differential,
    Div,
    Expr,
    Hadamard,
    Mul,
    Named,
    Power,
    Relation,
    Symbol,
    Transpose,
    expand_definitions,
    is_zero,
    make_difference,
    make_fresh_name,
    make_sum,
)
from derive.ops.linalg import get_inverse_operand, make_inner_product
from derive.ops.reductions import Mean, get_squared_norm_operand, make_squared_norm
from derive.simplify import (
    are_equivalent,
    estimate_cost,
    expand_products,
    get_terms,
    normalize_expression,
    to_term,
)


def derive_estimator_moments(context: Context) -> Derivation:
    """The result is (mean, bias, covariance), for each variable whose estimator is affine."""
    model = get_model(context.objective, "distribution for its data")
    laws = get_data_laws(model)
    if not all(is_independent(law, laws) for law in laws):
        raise DeriveError(
            f"The moments of an estimator need independent data, but {join_with_and(laws)} "
            "depend on each other."
        )
    random_data = [RandomData(law) for law in laws]
    subjects = [data.subject for data in random_data]
    solution = derive_solution(context, proof=False)
    estimates = solution.result if len(context.variables) > 1 else (solution.result,)
    steps, conclusions, results = list(solution.steps), list[Expr](), list[tuple[Expr, ...]]()
    means = {data.subject: data.mean for data in random_data}
    is_recovered = all(
        is_zero(expand_products(expand_definitions(gradient).replace(means)))
        for gradient, estimate in zip(context.gradients, estimates, strict=True)
        if is_affine(estimate, subjects)
    )
    notes, failures = list[str](), list[str]()
    for variable, estimate in zip(context.variables, estimates, strict=True):
        name = make_fresh_name(context.scope.names, f"{variable.name}_hat")
        estimator = Named(name, normalize_expression(expand_definitions(estimate)))
        if not is_affine(estimator, subjects):
            reason = Phrase(" is not affine in ", join_with_and(subjects))
        elif any(each.shape.columns != 1 for each in (variable, *subjects)):
            reason = Phrase(" involves a matrix of variables or of random data")
        else:
            parts = [_build_mean_steps(context, random_data, variable, estimator, is_recovered)]
            parts.append(_build_bias_steps(context, variable, estimator, parts[0][-1].after))
            parts.append(_build_covariance_steps(context, random_data, estimator))
            steps += [step for part in parts for step in part]
            results.append(tuple(part[-1].after for part in parts))
            conclusions.append(Relation("=", estimator, estimator.body))
            conclusions += [Relation("=", p[-1].subject or estimator, p[-1].after) for p in parts]
            if is_zero(results[-1][1]):
                notes.append(Phrase("The estimator ", estimator, " is unbiased."))
            continue
        relation = Relation("=", estimator, estimator.body)
        failures.append(
            Phrase("The estimator ", relation, reason, ", so its moments are not derived.")
        )
    if not results:
        raise DeriveError(" ".join(failures))
    if len(laws) < len(model.distributions):
        notes.append(
            Phrase(
                "The expectations are over the data alone, at a fixed true value of ",
                join_with_and(context.variables),
                ".",
            )
        )
    return Derivation(
        "Moments of the estimator",
        context.objective,
        steps,
        results[0] if len(context.variables) == 1 else tuple(results),
        conclusions,
        [*solution.assumptions, *(each for data in random_data for each in data.assumptions)],
        notes + failures,
    )


def _build_mean_steps(
    context: Context,
    random_data: Sequence[RandomData],
    variable: Symbol,
    estimator: Named,
    is_recovered: bool,
) -> list[Step]:
    """If `is_recovered`, the gradient is zero at the true variables and the mean of the data."""
    subject, laws = make_call("E", estimator, estimator), [data.law for data in random_data]
    steps = build_expectation_steps(context.checker, laws, subject, estimator.body)
    chain = Chain(context.checker, subject, steps[-1].after)
    if is_recovered:
        reason = Phrase("the true ", variable, " solves the equations at the mean of the data")
        chain.add_step("cancel", variable, reason)
    return steps + chain.get_steps()


def _build_bias_steps(
    context: Context, variable: Symbol, estimator: Named, mean: Expr
) -> list[Step]:
    bias = make_difference(mean, variable)
    subject = make_call("Bias", bias, estimator)
    definition = make_difference(make_call("E", mean, estimator), variable)
    evidence = context.checker.check_equal(definition, bias)
    steps = [Step("definition", definition, bias, evidence, subject, Phrase(definition))]
    # Over the estimator's denominator D, the bias is D⁻¹(D·mean − D·variable).
    term, options = to_term(mean), [simplify_result(bias, [])]
    if term.chain and (matrix := get_inverse_operand(term.chain[0])):
        numerator = make_difference(term.with_chain(*term.chain[1:]).expr, Mul(matrix, variable))
        options.append(simplify_result(Mul(term.chain[0], expand_products(numerator)), []))
    if isinstance(term.expr, Div):
        numerator, denominator = term.expr.args
        numerator = expand_products(make_difference(numerator, Hadamard(denominator, variable)))
        options.append(simplify_result(Div(numerator, denominator), []))
    chain = Chain(context.checker, subject, bias)
    chain.add_step(
        "collect and factor",
        min(options, key=lambda each: (len(get_terms(each)), estimate_cost(each))),
    )
    return steps + chain.get_steps()


def _build_covariance_steps(
    context: Context, random_data: Sequence[RandomData], estimator: Named
) -> list[Step]:
    subjects = [data.subject for data in random_data]
    terms = get_terms(expand_products(estimator.body, subjects))
    products = []
    for data in random_data:
        linear = make_sum(
            (term.expr for term in terms if term.expr.depends_on([data.subject])), estimator.shape
        )
        differential = linear.replace({data.subject: Differential(data.subject)})
        matrix = extract_jacobian(differential, data.subject, context.scope.names)
        products.append(Mul(matrix, data.covariance, Transpose(matrix)))
    covariance = make_sum(products)
    mean = estimator.body.replace({data.subject: data.mean for data in random_data})
    deviation = make_difference(estimator.body, mean)
    square = Mul(deviation, Transpose(deviation))
    evidence = check_expectation(
        context.checker, [data.law for data in random_data], square, covariance
    )
    subject = make_call("Cov", covariance, estimator)
    reason = Phrase(
        "a linear map multiplies the covariance of ", join_with_and(subjects), " on both sides"
    )
    chain = Chain(context.checker, subject, covariance)
    chain.add_step("collect and factor", _simplify_covariance(covariance))
    return [Step("covariance", square, covariance, evidence, subject, reason), *chain.get_steps()]


def _simplify_covariance(covariance: Expr) -> Expr:
    """Write each sum that is an expanded squared norm as that norm, so that the two cancel."""
    result = simplify_result(covariance, [])
    operands = (get_squared_norm_operand(Power(node, TWO)) for node in result.walk())
    expansions = {
        make_squared_norm(each): _expand_scalar(make_inner_product(each, each))
        for each in operands
        if each is not None
    }

    def restore_norm(node: Expr) -> Expr | None:
        if not (isinstance(node, Add) and node.is_scalar):
            return None
        matches = (
            s for s, value in expansions.items() if are_equivalent(_expand_scalar(node), value)
        )
        return next(matches, None)

    return simplify_result(result.transform(restore_norm), [])


def _expand_scalar(expr: Expr) -> Expr:
    return expand_products(expr.transform(lambda n: n.expand() if isinstance(n, Mean) else None))
