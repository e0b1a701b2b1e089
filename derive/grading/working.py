"""Grades a derivation of several statements, and finds its first incorrect step."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

from derive.calculus.context import Context
from derive.calculus.stationary import derive_solution
from derive.check import Checker
from derive.expr import (
    Add,
    CheckError,
    DeriveError,
    Differential,
    Expr,
    Gradient,
    Hessian,
    Mul,
    NoClosedForm,
    Scope,
    Symbol,
    make_difference,
    make_symbol,
    make_zeros,
)
from derive.grading.diagnostics import MistakeDiagnoser
from derive.grading.equality_chains import mark_as_latex, split_sides
from derive.grading.statements import Statement, classify_statement, split_statements
from derive.grading.verdict import Verdict, grade_chain, grade_gradients, grade_members
from derive.ops.linalg import make_matrix_power
from derive.parsing import extract_definitions, parse
from derive.printing.names import GREEK

_RATE_NAMES = ("alpha", "eta", "gamma", "lr", "rate", "mu", "epsilon")


def grade_answer(context: Context, answer: Any) -> Verdict:
    """Grade a gradient for each variable, or else the statements of a labelled derivation."""
    objective = context.objective
    texts = split_statements(answer) if isinstance(answer, str) else []
    statements = [
        classify_statement(text, " ".join(texts[index + 1 :]), objective)
        for index, text in enumerate(texts)
    ]
    is_labelled = all(each.variables for each in statements)
    count_differs = len(statements) != len(objective.variables)
    if all(each.quantity in ("gradient", "equation") for each in statements) and not (
        statements and count_differs and (is_labelled or len(objective.variables) == 1)
    ):
        return grade_gradients(objective, context.gradients, answer)
    return WorkingGrader(context).grade_statements(statements)


class WorkingGrader:
    """A step is a definition, an equation, or one member of a chain after its label."""

    def __init__(self, context: Context) -> None:
        self.context, self.objective = context, context.objective
        self.checker = Checker.from_objective(self.objective, all_regions=True)

    def grade_statements(self, statements: list[Statement]) -> Verdict:
        step_count, verdicts = 0, []
        is_solving = any(statement.quantity == "solution" for statement in statements)
        for statement in statements:
            if statement.quantity == "equation" and not (is_solving and self._has_solution):
                statement = statement._replace(quantity="gradient")
            try:
                verdict = self._grade_statement(statement)
            except DeriveError as error:
                if len(statements) == 1:
                    raise
                raise DeriveError(f"Cannot read step {step_count + 1}. {error}") from None
            if verdict is not None and not verdict.correct:
                step = step_count + (verdict.first_incorrect_step or 1)
                prefix = f"Step {step} is the first incorrect one.\n" if statements[1:] else ""
                return replace(verdict, message=prefix + verdict.message, first_incorrect_step=step)
            is_zero_chain = split_sides(statement.text)[-1].strip("$ .") == "0"
            is_solving |= is_zero_chain
            is_chain = statement.quantity not in ("definition", "equation")
            step_count += max(len(statement.members) - is_zero_chain, 1) if is_chain else 1
            verdicts += [verdict] if verdict else []
        return verdicts[-1]

    def _grade_statement(self, statement: Statement) -> Verdict | None:
        if statement.quantity == "definition":
            definition = statement.text.strip("$ ")
            clause = mark_as_latex(statement.text, f"0 where {definition}")
            self._replace_scope(extract_definitions(clause, self.objective.scope)[1])
            return None
        text, scope = extract_definitions(statement.text, self.objective.scope)
        if scope is not self.objective.scope:
            self._replace_scope(scope)
            statement = classify_statement(text, "", self.objective)._replace(
                quantity=statement.quantity
            )
        return getattr(self, f"_grade_{statement.quantity}")(statement)

    def _replace_scope(self, scope: Scope) -> None:
        self.objective = replace(self.objective, scope=scope)

    def _select_variable(self, statement: Statement) -> Symbol:
        variables = statement.variables[-1:] or self.objective.variables
        if len(variables) > 1:
            raise DeriveError(f"Name the variable in the label, as in dJ/d{variables[0]} = ...")
        return variables[0]

    def _make_diagnoser(
        self, quantity: str, reference: Expr, derived: Expr, checker: Checker | None = None
    ) -> MistakeDiagnoser:
        template = make_symbol("", *(size for size in reference.shape))
        checker = checker or self.checker
        return MistakeDiagnoser(self.objective, checker, template, derived, reference, quantity)

    def _grade_gradient(self, statement: Statement) -> Verdict:
        variable = self._select_variable(statement)
        derived = self.context.gradients[self.objective.variables.index(variable)]
        return grade_chain(self.objective, self.checker, variable, derived, statement.text)

    def _grade_loss(self, statement: Statement) -> Verdict:
        formula = self.objective.formula
        return grade_members(statement.members, self._make_diagnoser("loss", formula, formula))

    def _grade_differential(self, statement: Statement) -> Verdict:
        members, reference = [], Differential(self.objective.formula)
        for member in statement.members:
            for name in (variable.name for variable in self.objective.variables):
                spellings = rf"\\?{name}\b|{GREEK.get(name, name)}"
                member = re.sub(rf"(?:\\mathrm\{{d\}}|\bd) ?({spellings})", r"d(\1)", member)
            members.append(parse(member, self.objective.scope, internal=True))
        return grade_members(members, self._make_diagnoser("differential", reference, reference))

    def _grade_hessian(self, statement: Statement) -> Verdict:
        blocks, variables = self.context.hessian_blocks, self.objective.variables
        if blocks is None:
            raise DeriveError("A Hessian in a matrix variable has no matrix form to grade.")
        second = self._select_variable(statement)
        first = statement.variables[0] if statement.variables else second
        derived = blocks[variables.index(first)][variables.index(second)]
        reference = Hessian(self.objective.formula, first, second)
        return grade_members(statement.members, self._make_diagnoser("Hessian", reference, derived))

    @cached_property
    def _solution(self) -> dict[Expr, Expr]:
        result = derive_solution(self.context).result
        values = result if isinstance(result, tuple) else (result,)
        return dict(zip(self.objective.variables, values, strict=True))

    @cached_property
    def _has_solution(self) -> bool:
        try:
            return bool(self._solution)
        except NoClosedForm:
            return False

    @cached_property
    def _solution_checker(self) -> Checker:
        domain = [self.objective.formula, *self._solution.values()]
        return Checker(self.checker.symbols, (), domain, all_regions=True)

    def _grade_solution(self, statement: Statement) -> Verdict:
        variable = self._select_variable(statement)
        value = self._solution[variable]
        diagnoser = self._make_diagnoser("solution", value, value, self._solution_checker)
        # The estimate of one variable may be written in terms of the others' estimates.
        others = {each: known for each, known in self._solution.items() if each is not variable}
        return grade_members(statement.members, diagnoser, others)

    def _grade_equation(self, statement: Statement) -> Verdict:
        left, *others = (parse(each, self.objective.scope) for each in statement.members)
        for right in others:
            residual = make_difference(left, right).replace(self._solution)
            try:
                self._solution_checker.check_equal(residual, make_zeros(residual.shape))
            except CheckError:
                message = f"Incorrect. {left} = {right} is false at the solution."
                return Verdict(False, message, "equation", 1)
        return Verdict(True, "Correct. The equation is true at the solution.", "equation")

    def _grade_update(self, statement: Statement) -> Verdict:
        """A step along the gradient if it has a learning rate, and otherwise Newton's step."""
        variable, objective = statement.variables[0], self.objective
        iterate = rf"({variable.name}|{GREEK.get(variable.name, variable.name)})"
        index = r"(?:_\{?[tk]\}?|\^\{?\([tk]\)\}?|_\{?(?:\\\w+\{)?old\}*)(?!\w)"
        members = [re.sub(iterate + index, r"\1", member) for member in statement.members]
        names = (
            name
            for name in _RATE_NAMES
            if name not in objective.scope.names
            and re.search(rf"(?<![A-Za-z]){name}(?![A-Za-z])|{GREEK.get(name, '$^')}", members[-1])
        )
        rates = [make_symbol(name, facts=["positive"]) for name in names][:1]
        gradient = Gradient(objective.formula, variable)
        derived = self.context.gradients[objective.variables.index(variable)]
        blocks = self.context.hessian_blocks if not rates else None
        if rates:
            combine = make_difference if objective.sense == "minimize" else Add
            reference, expected = (combine(variable, Mul(*rates, g)) for g in (gradient, derived))
        elif blocks and len(blocks) == 1 and re.search(r"inv\(|\^\s*[{(]?-1|⁻¹|/", members[-1]):
            step = Mul(make_matrix_power(blocks[0][0], -1), derived)
            reference = expected = make_difference(variable, step)
        else:
            raise DeriveError(f"An update needs a learning rate named {' or '.join(_RATE_NAMES)}.")
        self._replace_scope(replace(objective.scope, symbols=(*objective.scope.symbols, *rates)))
        symbols, domain = self.objective.scope.symbols, [objective.formula, expected]
        checker = Checker(symbols, objective.variables, domain, all_regions=True)
        verdict = grade_members(
            members, self._make_diagnoser("update", reference, expected, checker)
        )
        self.objective = objective  # the next update declares its rate again
        return verdict
