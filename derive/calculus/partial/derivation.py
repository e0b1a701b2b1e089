"""∂J/∂θⱼ. The rules are those of the differential, with only θⱼ varying."""

from dataclasses import dataclass, field

from derive.calculus.assumptions import collect_assumptions, collect_kink_notes
from derive.calculus.context import Context
from derive.calculus.differential import expand_differentials
from derive.calculus.kinks import KINK_REASON, KINK_RULE, average_limits_at_kinks
from derive.calculus.partial.collection import factor_index_sums, name_responsibilities
from derive.calculus.partial.updates import PartialDerivative, build_updates
from derive.calculus.simplify import recognise_functions, simplify_result
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    Differential,
    Dimension,
    Div,
    Entry,
    Expr,
    Hadamard,
    Index,
    IndexSum,
    Mul,
    Named,
    Partial,
    Relation,
    Symbol,
    Transpose,
    make_fresh_name,
    make_sum,
    make_symbol,
)
from derive.simplify import are_equivalent, estimate_cost, get_terms, normalize_expression
from derive.tensor.entry_selection import select_entry_terms
from derive.tensor.index_notation import Indexer
from derive.tensor.normalization import (
    canonicalize_entries,
    move_fractions_first,
    move_target_last,
    normalize_indexed,
)

MAX_PARTIAL_STEPS = 20
_UPDATES = 2
_MAX_LISTED_PARTIALS = 3
_MAX_CAPTION_COST = 80


def derive_partial(context: Context) -> Derivation:
    objective, variables = context.objective, context.variables
    loss = objective.loss
    indexer = Indexer({*objective.scope.names, loss.name}, objective.formula)
    axes = list(map(_get_axes, variables))
    names = [indexer.allocate_name(*"jklpqr") for _ in range(max(map(len, axes)))]
    for symbol in objective.data:  # so that the data's rows are indexed by i
        if symbol.shape.rows not in {1, *(dimension for each in axes for dimension in each)}:
            indexer.allocate_index(symbol.shape.rows)
            break
    chain = Chain(context.checker, loss, objective.formula)
    formula = normalize_expression(indexer.to_index_form(recognise_functions(chain), variables))
    # A change inside a definition alone would repeat the loss as it was printed.
    if not are_equivalent(formula, chain.current) and str(move_fractions_first(formula)) != str(
        chain.current
    ):
        chain.add_step(
            "index form", move_fractions_first(formula), "each reduction as a sum over an index"
        )
    steps = chain.get_steps()
    max_steps = max(1, (MAX_PARTIAL_STEPS - _UPDATES - len(steps)) // len(variables))
    derivatives = []
    for variable, sizes in zip(variables, axes, strict=True):
        target = tuple(map(Index, names, sizes))
        builder = _PartialBuilder(context, variable, target, indexer)
        steps += builder.build_steps(formula, max_steps)
        derivatives.append(
            PartialDerivative(
                indexer.get_entry(variable, *target), builder.subject, builder.chain.current
            )
        )
    update_steps, update_notes = build_updates(context, formula, derivatives, indexer)
    results = tuple(derivative.value for derivative in derivatives)
    return Derivation(
        "Partial derivative",
        objective,
        steps + update_steps,
        results if len(results) > 1 else results[0],
        [Relation("=", derivative.partial, derivative.value) for derivative in derivatives],
        collect_assumptions(context.formula, results),
        update_notes
        + collect_kink_notes(formula, variables, "there the formula gives a subgradient"),
    )


@dataclass(eq=False)
class _Line:
    rule: str
    after: Expr
    reason: str = ""
    is_shown: bool = True


@dataclass
class _StepRecorder(Chain):
    """Records the rewrites of a differential. They are checked after conversion to partials."""

    current: Expr
    lines: list[_Line] = field(default_factory=list)

    def add_substep(self, rule: str, after: Expr, reason: str = "") -> None:
        self.lines.append(_Line(rule, after, reason, is_shown=False))
        self.current = after

    def end_line(self, rule: str, reason: str = "") -> None:
        self.lines.append(_Line(rule, self.current, reason))


class _PartialBuilder:
    """Builds the steps for one variable."""

    def __init__(
        self, context: Context, variable: Symbol, target: tuple[Index, ...], indexer: Indexer
    ) -> None:
        self._context, self._indexer = context, indexer
        self._variable, self._target = variable, target
        self.subject = Partial(context.objective.loss, variable, *target)
        self.chain = Chain(context.checker, self.subject, self.subject)

    def build_steps(self, formula: Expr, max_steps: int) -> list[Step]:
        """Return at most `max_steps` steps; the others become substeps."""
        lines = self._build_lines(formula)
        averaged = average_limits_at_kinks(lines[-1].after, formula, [self._variable])
        if averaged is not lines[-1].after:
            lines.append(_Line(KINK_RULE, averaged, KINK_REASON))
        shown = [line for line in lines if line.is_shown]
        # Merge the middle steps: the first show the method, and the last two the result.
        tail = min(2, max_steps - 1)
        merged = shown[max_steps - tail - 1 : len(shown) - tail] if len(shown) > max_steps else []
        for line in lines:
            self.chain.add_substep(line.rule, line.after, line.reason)
            if line in merged[-1:]:
                self.chain.end_line("chain rule", "the chain rule, from the outside in")
            elif line.is_shown and line not in merged:
                self.chain.end_line(line.rule, line.reason)
        steps = self.chain.get_steps()
        return steps + (self._build_responsibility_steps() if len(steps) < max_steps else [])

    def _build_responsibility_steps(self) -> list[Step]:
        """Restate the result with a name for each term's share of a sum, as for a mixture."""
        result = self.chain.current
        name = make_fresh_name(self._context.scope.names, "gamma", "omega")
        if not self._target or not (found := name_responsibilities(result, self._target[0], name)):
            return []
        chain = Chain(self._context.checker, self.subject, result)
        chain.add_step("responsibilities", found[0], Phrase(found[1]))
        return chain.get_steps()

    def _build_lines(self, formula: Expr) -> list[_Line]:
        recorder = _StepRecorder(Differential(formula))
        expand_differentials(recorder, [self._variable])
        # Entry selection replaces the last step, which applies linearity.
        rules = recorder.lines[:-2] or [_Line("definition", Differential(formula))]
        rules[0].is_shown |= rules[0].after is not Differential(formula)
        lines = [
            _Line(
                _get_rule_label(line.rule),
                self._to_partials(line.after),
                self._build_reason(line),
                line.is_shown,
            )
            for line in rules
        ]
        lines += self._expand_inner_products(rules[-1].after)
        selected = select_entry_terms(recorder.current, self._variable, self._target, self._indexer)
        result = self._select_shortest(selected, formula)
        reason = self._describe_remaining_partials(rules[-1].after)
        termwise = make_sum(
            select_entry_terms(term.expr, self._variable, self._target, self._indexer)
            for term in get_terms(recorder.current)
        )
        if are_equivalent(termwise, result):
            return [*lines, _Line("linearity", result, reason)]
        lines.append(_Line("linearity", move_target_last(termwise, self._target), reason))
        return lines + self._collect_terms(termwise, result)

    def _collect_terms(self, termwise: Expr, result: Expr) -> list[_Line]:
        """Return the lines from `termwise` to `result`, which show any terms that cancel."""
        if not (factored := factor_index_sums(termwise)):
            return [_Line("collect and factor", result)]
        merged, coefficient = factored
        simplified = simplify_result(coefficient, self._context.preserved_parts)
        if are_equivalent(simplified, coefficient):
            return [_Line("merge the sums and factor", result)]
        self._context.checker.check_equal(coefficient, simplified)
        return [
            _Line("merge the sums and factor", move_target_last(merged, self._target)),
            _Line("simplify", result, Phrase(Relation("=", coefficient, simplified))),
        ]

    def _describe_remaining_partials(self, expr: Expr) -> str:
        """Return the checked value of each derivative in `expr`, which are all of affine terms."""
        partials = [each for each in self._to_partials(expr).walk() if isinstance(each, Partial)]
        is_listable = 0 < len(partials) <= _MAX_LISTED_PARTIALS and all(
            each.is_scalar for each in partials
        )
        if not is_listable or (self._variable.is_symmetric and not self._variable.is_scalar):
            return self._describe_dependent_terms()
        identities = []
        for partial in partials:
            recorder = _StepRecorder(Differential(partial.arg))
            expand_differentials(recorder, [self._variable])
            value = select_entry_terms(
                recorder.current, self._variable, self._target, self._indexer
            )
            self._context.checker.check_equal(partial, value)
            identities.append(Relation("=", partial, value))
        if sum(map(estimate_cost, identities)) > _MAX_CAPTION_COST:
            return self._describe_dependent_terms()
        return join_with_and(identities)

    def _select_shortest(self, selected: Expr, formula: Expr) -> Expr:
        context, target = self._context, self._target
        simplified = simplify_result(selected, context.preserved_parts)
        if not any(isinstance(node, IndexSum) for node in formula.walk()):
            # With no sum to follow, the entry of the gradient may be the shorter form.
            gradient = context.gradients[context.variables.index(self._variable)]
            entry = normalize_indexed(
                self._indexer.get_entry(gradient, *target), target, self._indexer
            )
            simplified = min(simplified, entry, key=estimate_cost)
        result = move_target_last(canonicalize_entries(simplified, target), target)
        context.checker.check_round_trip(result, context.scope)
        return result

    def _expand_inner_products(self, expr: Expr) -> list[_Line]:
        """Expand θᵀx into a sum, which shows the one term that contains θⱼ."""
        products = {
            node: self._indexer.sum_entries(Hadamard(node.args[0].args[0], node.args[1]), each)
            for each in _find_differentials(expr)
            for node in each.walk()
            if self._is_inner_product(node)
        }
        if not products:
            return []
        inside = {each: each.replace(products) for each in _find_differentials(expr)}
        reason = Phrase(Relation("=", *next(iter(products.items()))))
        return [_Line("inner product", self._to_partials(expr.replace(inside)), reason)]

    def _is_inner_product(self, node: Expr) -> bool:
        match node:
            case Mul((Transpose(left), right)) if node.is_scalar:
                return any(
                    side is self._variable
                    or (isinstance(side, Entry) and side.base is self._variable)
                    for side in (left, right)
                )
        return False

    def _describe_dependent_terms(self) -> str:
        entry = self._indexer.get_entry(self._variable, *self._target)
        if self._variable.is_symmetric and not self._variable.is_scalar:
            mirrored = self._indexer.get_entry(self._variable, *self._target[::-1])
            return Phrase(entry, " and ", mirrored, " vary together, by half each")
        return Phrase("only the terms that contain ", entry, " are left")

    def _to_partials(self, expr: Expr) -> Expr:
        def convert_differential(node: Expr) -> Expr | None:
            match node:
                case Entry(Differential(array), indices):
                    return convert_differential(
                        Differential(self._indexer.get_entry(array, *indices))
                    )
                case Differential(arg):
                    return Partial(arg, self._variable, *self._target)
            return node if isinstance(node, Named) else None

        def expand_entry(node: Expr) -> Expr | None:
            match node:
                case Entry(Hadamard() | Div() as array, indices) if array.has_differential:
                    return self._indexer.get_entry(array, *indices)
            return None

        entries = expr.transform(expand_entry)
        return move_fractions_first(
            (expr if entries is expr else normalize_expression(entries)).transform(
                convert_differential
            )
        )

    def _build_reason(self, line: _Line) -> str:
        """Return a rule's identity in partials; an entrywise rule is shown for one entry."""
        match line.reason.parts if isinstance(line.reason, Phrase) else ():
            case (*_, Relation() as identity):
                if line.rule.startswith("chain rule"):
                    scalars = {
                        s: make_symbol(s.name) for s in identity.symbols if isinstance(s, Symbol)
                    }
                    identity = Relation(
                        "=", *(normalize_expression(s.replace(scalars)) for s in identity.args)
                    )
                return Phrase(self._to_partials(self._rename_conflicts(identity)))
        return line.reason

    def _rename_conflicts(self, identity: Expr) -> Expr:
        """Rename the symbol of `identity` that has the name of the variable."""
        names = {each.name: each for each in identity.symbols if isinstance(each, Symbol)}
        conflict = names.get(self._variable.name)
        if conflict is None:
            return identity
        name = make_fresh_name(names, *("UM" if conflict.name.isupper() else "uv"))
        return identity.replace({conflict: make_symbol(name, *conflict.axes, facts=conflict.facts)})


def _get_axes(variable: Symbol) -> tuple[Dimension, ...]:
    if variable.shape.columns != 1:
        return variable.shape
    return () if variable.is_scalar else variable.shape[:1]


def _get_rule_label(rule: str) -> str:
    rule = rule.replace("differential", "derivative")
    return f"chain rule, with the {rule}" if rule.endswith("power rule") else rule


def _find_differentials(expr: Expr) -> list[Expr]:
    return [node for node in expr.walk() if isinstance(node, Differential)]
