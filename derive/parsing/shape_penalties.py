"""Penalties for typings that type-check but are unlikely to be the writer's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from derive.distributions import DISTRIBUTIONS
from derive.expr import (
    Add,
    Apply,
    Distributed,
    Div,
    Entry,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Power,
    Size,
    Symbol,
    Transpose,
)
from derive.ops import Operation
from derive.ops.reductions import EntrywiseNorm, Mean, Sum
from derive.parsing.environment import Environment
from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.shape_choices import DEPARTURE_COST, REJECTION_COST, NameChoice, Penalty
from derive.printing.names import SIZE_NAMES, split_name

_UNLIKELY_COST = 15  # more than one departure, and less than two
_IMPLAUSIBLE_COST = 45
_COEFFICIENT_STEMS = frozenset(
    {"beta", "gamma", "eta", "kappa", "mu", "nu", "omega", "phi", "psi", "rho", "eps", "lam"}
)
_SIGNAL_STEMS = frozenset("xyzuv")
_PARAMETER_STEMS = _COEFFICIENT_STEMS | {"a", "b", "theta", "w"}


def find_penalties(environment: Environment, exprs: Sequence[Expr]) -> list[Penalty]:
    """`exprs` are the loss or the distributions, with every size resolved."""
    if not environment.inferred:
        return []
    analysis = _UsageAnalysis(environment, exprs)
    penalties = [*analysis.find_operand_penalties(), *analysis.find_parameter_penalties()]
    if uses_format_1_names():
        return [penalty._replace(overrides_conventions=False) for penalty in penalties]
    return penalties


def _split_terms(expr: Expr) -> list[Expr]:
    if isinstance(expr, Add | Neg | Named):
        return [term for arg in expr.args for term in _split_terms(arg)]
    return [expr]


def _get_indexed_vector(expr: Expr) -> Symbol | None:
    """Return mu for mu_k, and for mu_{y_i} or mu_{k-1}, which select from it with a 0/1 matrix."""
    if not (isinstance(expr, Entry) and expr.is_scalar):
        return None
    *selectors, vector = expr.base.args if isinstance(expr.base, Mul) else [expr.base]
    if any(isinstance(selector, Symbol | Transpose) for selector in selectors):
        return None
    return vector if isinstance(vector, Symbol) and len(vector.axes) == 1 else None


def _get_operand_names(expr: Expr) -> set[str]:
    terms = (term for arg in expr.args for term in _split_terms(arg))
    return {term.name for term in terms if isinstance(term, Symbol)}


def _is_intercept_name(name: str) -> bool:
    stem, _, subscript = split_name(name)
    return stem in ("b", "bias", "intercept") or (subscript == "0" and stem in _PARAMETER_STEMS)


def _is_matrix_product(expr: Expr) -> bool:
    return isinstance(expr, Mul) and sum(not arg.is_scalar for arg in expr.args) > 1


class _UsageAnalysis:
    def __init__(self, environment: Environment, exprs: Sequence[Expr]) -> None:
        self.choices, self.inferred = environment.choices, environment.inferred
        self.size_choices = environment.size_choices
        self.unsubscripted_names = environment.unsubscripted_names
        self.nodes = list(dict.fromkeys(node for expr in exprs for node in expr.walk()))
        self.parents: dict[Expr, list[Expr]] = defaultdict(list)
        for node in self.nodes:
            for arg in node.args:
                self.parents[arg].append(node)
        self.symbols = [node for node in self.nodes if isinstance(node, Symbol)]
        self.variables = {each for each in self.symbols if each.name in environment.variables}
        data = [each for each in self.symbols if each not in self.variables]
        self.data_vector_sizes = {each.axes[0] for each in data if len(each.axes) == 1}
        self.is_curve_fit = sum(each.name in ("t", "x", "y") for each in data) > 1
        self.data_row_counts = {each.axes[0] for each in data if len(each.axes) == 2}
        # These count features or outputs, never observations.
        self.feature_sizes = {
            size
            for each in self.symbols
            if len(each.axes) == 2 and not (each.name.islower() and self._has_departed(each))
            for size in (each.axes if each in self.variables else each.axes[1:])
        }

    def _has_departed(self, symbol: Symbol) -> bool:
        is_unindexed = symbol.name in self.unsubscripted_names
        return is_unindexed and NameChoice(symbol.name) in self.choices.departures

    def find_operand_penalties(self) -> Iterator[Penalty]:
        """Penalize a scalar operand of an operation that is written for arrays."""
        for node in self.nodes:
            if isinstance(node, Add) and not node.is_scalar:
                # One number for each observation, added to a vector, is usually a row.
                for term in node.args:
                    if term.is_scalar and term.free_indices and not isinstance(term, Entry):
                        yield Penalty(_UNLIKELY_COST, self.choices.find_suspects([term]))
            if isinstance(node, Div) and _is_matrix_product(node.denominator):
                yield from self._find_denominator_penalties(node.denominator)
            if not isinstance(node, Transpose | Operation) or len(node.args) != 1:
                continue
            terms = _split_terms(node.args[0])
            if isinstance(node, Transpose | EntrywiseNorm):
                yield from self._find_row_penalties(node, terms)
                yield from self._find_point_penalties(node, terms)
            if not (node.args[0].is_scalar and node.is_scalar):
                continue
            suspects = self.choices.find_suspects(node.args)
            has_departed = any(suspect in self.choices.departures for suspect in suspects)
            is_norm = isinstance(node, EntrywiseNorm)
            if is_norm and any(map(_is_matrix_product, terms)):
                continue  # Texts write the norm of a scalar residual, y_i - w'*x_i.
            if has_departed:
                is_residual = is_norm and len(terms) > 1
                yield Penalty(_IMPLAUSIBLE_COST if is_residual else REJECTION_COST, suspects)
            elif suspects:
                yield Penalty(_UNLIKELY_COST, suspects)

    def _find_denominator_penalties(self, product: Expr) -> Iterator[Penalty]:
        """Penalize a matrix R in E/(R*T), where the capital T has departed to a vector."""
        last = product.args[-1]
        if isinstance(last, Symbol) and last.name[0].isupper() and self._has_departed(last):
            yield Penalty(_IMPLAUSIBLE_COST, self.choices.find_suspects(product.args[:-1]))

    def _find_row_penalties(self, node: Expr, terms: list[Expr]) -> Iterator[Penalty]:
        """Penalize a scalar mu_k in the norm or the transpose of x_n - mu_k, and in mu_k'."""
        entries = [
            symbol
            for term in terms
            if (symbol := _get_indexed_vector(term)) and symbol.name not in self.unsubscripted_names
        ]
        is_distance = len(entries) == len(terms) and len({each.free_indices for each in terms}) > 1
        is_array = isinstance(node, Transpose) or not node.args[0].is_scalar
        if is_array or is_distance:
            for suspect in self.choices.find_suspects(entries):
                cost = _IMPLAUSIBLE_COST if isinstance(node, Transpose) else _UNLIKELY_COST
                yield Penalty(cost, (suspect,), overrides_conventions=True)

    def _find_point_penalties(self, node: Expr, terms: list[Expr]) -> Iterator[Penalty]:
        """Penalize a size or a scalar m in the norm or the transpose of x - m: it is a point."""
        if node.args[0].is_scalar or len(terms) != 2:
            return
        if not all(isinstance(term, Symbol | Entry | Size) for term in terms):
            return
        for term in terms:
            if isinstance(term, Size | Symbol) and term.is_scalar and term.name in SIZE_NAMES:
                choice = self.size_choices.get(term.name) if isinstance(term, Size) else None
                if suspects := (choice,) if choice else self.choices.find_suspects([term]):
                    yield Penalty(_IMPLAUSIBLE_COST, suspects, overrides_conventions=True)

    def find_parameter_penalties(self) -> Iterator[Penalty]:
        """Penalize an array where one number for all observations is the usual meaning."""
        for symbol in self.symbols:
            if symbol.name not in self.inferred:
                continue
            suspects = (NameChoice(symbol.name),)
            if len(symbol.axes) == 2 and self._is_amplitude(symbol):
                yield Penalty(_IMPLAUSIBLE_COST, suspects)
            if self._has_departed(symbol):
                if self._hides_mistake(symbol):
                    yield Penalty(REJECTION_COST, ())
                elif symbol.is_scalar and symbol.name in ("x", "y", "t") and self.data_vector_sizes:
                    yield Penalty(_UNLIKELY_COST, ())  # Beside data vectors, these are data too.
            if len(symbol.axes) != 1 or symbol.axes[0] in self.feature_sizes:
                continue
            is_variable = symbol in self.variables
            if self._is_intercept(symbol):
                yield Penalty(_UNLIKELY_COST, suspects, overrides_conventions=is_variable)
            elif self._is_entrywise_only(symbol):
                if is_variable and self._is_distribution_parameter(symbol):
                    yield Penalty(_IMPLAUSIBLE_COST, suspects, overrides_conventions=True)
                elif cost := self._get_coefficient_penalty(symbol):
                    yield Penalty(cost, suspects)

    def _hides_mistake(self, symbol: Symbol) -> bool:
        """Return True if the rank of `symbol` only fits a mistake, as in theta*X - y."""
        if symbol.axes:
            is_transposed = any(isinstance(parent, Transpose) for parent in self.parents[symbol])
            return symbol.name in ("W", "X") and is_transposed
        parents = [
            user
            for parent in self.parents[symbol]
            for user in (self.parents[parent] if isinstance(parent, Neg) else [parent])
        ]
        if symbol.name == "A":  # A*x - b is a residual whose norm is missing.
            return any(
                {"x", "b"} <= _get_operand_names(user) | _get_operand_names(parent)
                for parent in parents
                for user in self.parents[parent]
            )
        if symbol.name in ("x", "y"):
            return any(parent.shape.is_matrix for parent in parents)
        return symbol.name in ("w", "theta") and any(
            isinstance(parent, Mul) and parent.shape.is_matrix for parent in parents
        )

    def _is_intercept(self, symbol: Symbol) -> bool:
        """Return True for b in X*w + b - y, if b occurs only as a term of such sums."""
        size = symbol.axes[0]
        if not (_is_intercept_name(symbol.name) and size in self.data_row_counts):
            return False
        has_design_matrix = any(each.name in ("X", "Phi") for each in self.symbols)
        if symbol not in self.variables and not has_design_matrix:
            return False  # In A*x - b, b is the right-hand side.
        has_targets = any(
            each.axes == (size,) and each is not symbol and each not in self.variables
            for each in self.symbols
        )
        return has_targets and all(
            isinstance(user, Add)
            and any(
                _is_matrix_product(term) and term.depends_on(self.variables)
                for term in _split_terms(user)
            )
            for parent in self.parents[symbol]
            for user in (self.parents[parent] if isinstance(parent, Neg) else [parent])
        )

    def _find_consumers(self, symbol: Symbol) -> Iterator[tuple[Expr, Expr]]:
        """Yield each use of `symbol` past the entrywise operations, with its operand there."""
        stack: list[Expr] = [symbol]
        visited: set[Expr] = set()
        while stack:
            operand = stack.pop()
            for parent in self.parents[operand]:
                is_entrywise = isinstance(
                    parent, Add | Neg | Named | Hadamard | Div | Power | Apply | Mul
                )
                if not is_entrywise or _is_matrix_product(parent):
                    yield parent, operand
                elif parent not in visited:
                    visited.add(parent)
                    stack.append(parent)

    def _is_entrywise_only(self, symbol: Symbol) -> bool:
        """Return True if `symbol` is only paired with other vectors, entry by entry."""
        for consumer, operand in self._find_consumers(symbol):
            if isinstance(consumer, Distributed):
                if DISTRIBUTIONS[consumer.fields[0]].is_multivariate:
                    return False
                if operand is consumer.args[0] and symbol not in self.variables:
                    return False
            elif isinstance(consumer, Entry) or operand is symbol:
                return False
            elif not isinstance(consumer, Sum | Mean):
                # In norm(x - mu), mu is a point; in norm(y - a*x - b), a and b are coefficients.
                terms = _split_terms(operand)
                if all(isinstance(term, Symbol) or term.is_scalar for term in terms):
                    return False
                if symbol in terms and not _is_intercept_name(symbol.name):
                    return False
            elif isinstance(operand, Hadamard) and operand.symbols == set(operand.args):
                return False  # sum(w*x) is an inner product.
        return True

    def _is_distribution_parameter(self, symbol: Symbol) -> bool:
        return any(
            isinstance(consumer, Distributed) and consumer.args[0] not in self.variables
            for consumer, _ in self._find_consumers(symbol)
        )

    def _get_coefficient_penalty(self, symbol: Symbol) -> int:
        stem, parents = split_name(symbol.name)[0], self.parents[symbol]
        if all(
            isinstance(parent, Power) and parent.base is not symbol and not parent.base.is_scalar
            for parent in parents
        ):
            return _UNLIKELY_COST if stem not in ("x", "y", "t") else 0
        if symbol not in self.variables:
            is_curve_parameter = stem in ("a", "b") and self.is_curve_fit
            return _UNLIKELY_COST if stem in _COEFFICIENT_STEMS or is_curve_parameter else 0
        if symbol.axes[0] not in self.data_vector_sizes:
            return 0
        if stem in _PARAMETER_STEMS or (len(self.variables) > 1 and stem not in _SIGNAL_STEMS):
            return _UNLIKELY_COST
        # In sum(y*log(p) + (1 - y)*log(1 - p)), p is one probability or one for each y: a tie.
        is_complemented = any(isinstance(parent, Neg) for parent in parents)
        is_logged = any(isinstance(each, Apply) and each.function == "log" for each in parents)
        is_likelihood = all(isinstance(each, Sum) for each, _ in self._find_consumers(symbol))
        is_tied = symbol.name == "p" and is_complemented and is_logged and is_likelihood
        return DEPARTURE_COST if is_tied else 0

    def _is_amplitude(self, symbol: Symbol) -> bool:
        """Return True for a variable such as A in A*exp(-t/tau), in a formula without matrices."""
        is_weight = split_name(symbol.name)[0] in ("W", "X", "Theta")
        if is_weight or symbol not in self.variables or self.data_row_counts:
            return False
        has_scalar_variable = any(each.is_scalar for each in self.variables)
        for parent in self.parents[symbol]:
            if _is_matrix_product(parent):
                is_ratio = any(
                    isinstance(user, Div) and not user.denominator.is_scalar
                    for user in self.parents[parent]
                )
                scales_curve = has_scalar_variable or is_ratio or any(map(_is_curve, parent.args))
                if not (parent.shape.is_column and scales_curve):
                    return False
            elif not isinstance(parent, Add | Neg | Mul | Div):
                return False
        return True


def _is_curve(expr: Expr) -> bool:
    is_function = isinstance(expr, Apply) and expr.function in ("exp", "sin", "cos")
    return is_function or isinstance(expr, Power)
