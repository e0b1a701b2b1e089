"""Builds calls of user-defined functions, and converts them to named definitions."""

from collections.abc import Iterable
from dataclasses import replace

from derive.expr import (
    Apply,
    Binder,
    Entry,
    Expr,
    Index,
    Named,
    Rows,
    Scope,
    make_fresh_name,
)
from derive.expr.nodes import CallSite
from derive.ops import FUNCTIONS
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.function_inlining import copy_syntax
from derive.parsing.syntax import Syntax

_ENTRYWISE_KINDS = ("add", "neg", "group", "mul", "div", "power", "hadamard", "bars")


class Call(Named):
    """A call during parsing. Its arguments are operands, so that their sizes are resolved."""

    def __init__(self, name: str, body: Expr, *arguments: Expr) -> None:
        Expr.__init__(self, body.shape, body, *arguments)
        self.name, self.body, self.call, self.arguments = name, body, None, arguments


def _build_inlined_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """`node.args` are the arguments, then the function's body."""
    arguments = list(map(builder.build_expression, node.args[:-1]))
    # The body may bind an index that is free in an argument, so those are renamed meanwhile.
    suffix = f"#{node.depth}"
    free_names = {index.name for each in arguments for index in _select_indices(each.free_indices)}
    hidden = {name: name + suffix for name in free_names}
    values = [_rename_indices(each, hidden) for each in arguments]
    body = builder.build_expression(_bind_parameters(node.args[-1], values)[0])

    def rename_bound_index(binder: Expr) -> Expr | None:
        if not isinstance(binder, Binder) or binder.index.name not in free_names:
            return None
        used_names = {*free_names, *(each.name for each in _select_indices(body.walk()))}
        used_names |= {*builder.environment.symbols, *builder.environment.size_names}
        name = make_fresh_name(used_names, *"jklr")
        builder.environment.index_names.add(name)
        return _rename_indices(binder, {binder.index.name: name}).transform(rename_bound_index)

    restored = {temporary: name for name, temporary in hidden.items()}
    body = _rename_indices(body.transform(rename_bound_index), restored)
    return builder.make_node(Call, node.location, node.value, body, *arguments)


def _select_indices(nodes: Iterable[Expr]) -> list[Index]:
    return [node for node in nodes if isinstance(node, Index)]


def _rename_indices(expr: Expr, names: dict[str, str]) -> Expr:
    return expr.transform(
        lambda node: (
            Index(names[node.name], *node.fields[1:])
            if isinstance(node, Index) and node.name in names
            else None
        )
    )


def _bind_parameters(node: Syntax, values: list[Expr]) -> tuple[Syntax, bool]:
    """Substitute `values`. Also return whether `node` is an entrywise function of a vector.

    A scalar function such as r^2/2 applies to each entry of a vector.
    """
    if node.kind == "parameter":
        value = values[node.value]
        is_vector = not value.is_scalar and value.shape.columns == 1
        return Syntax("value", node.location, value), is_vector
    has_body = node.kind == "inlined_call"  # whose parameters are its own
    bound = [_bind_parameters(arg, values) for arg in node.args[: -1 if has_body else None]]
    result = copy_syntax(node, *(arg for arg, _ in bound), *node.args[len(bound) :])
    is_call = node.kind == "call" and (node.value in FUNCTIONS or node.value == "frac")
    vector_count = sum(is_vector for _, is_vector in bound)
    is_entrywise = is_call or node.kind in _ENTRYWISE_KINDS
    if not vector_count or not is_entrywise or _may_be_inner_product(node):
        return result, False
    if node.kind == "power":
        result.value = ".^"
    elif node.kind == "mul" and vector_count > 1:
        result.kind, result.value = "hadamard", None
    elif (node.kind == "div" or node.value == "frac") and bound[-1][1]:
        result.kind, result.value = "div", "./"
    return result, True


def _may_be_inner_product(node: Syntax) -> bool:
    if any(each.is_at(sign) for each in node.locations for sign in ("@", r"\cdot", "·", "⋅")):
        return True
    return any(each.kind == "transpose" for each in node.iterate_nodes())


def _build_abstract_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return builder.make_node(Apply, node.location, node.value, *builder.build_operands(node))


def _inline_indexed_calls(expr: Expr) -> Expr:
    """Of nested calls, only the outermost is stacked, so that one array has one name."""
    return expr.transform(
        lambda node: (
            _inline_indexed_calls(node.body)
            if isinstance(node, Call) and node.free_indices
            else None
        )
    )


class CallNamer:
    """Replaces each `Call` by a definition, and adds the definitions to `scope`."""

    def __init__(self, scope: Scope) -> None:
        self._original = scope
        self._calls = {
            (each.call.function, each.body): each for each in scope.definitions if each.call
        }
        self._definitions = dict.fromkeys(map(self.name_calls, scope.definitions))

    @property
    def scope(self) -> Scope:
        definitions = dict.fromkeys([*self._calls.values(), *self._definitions])
        named = tuple(each for each in definitions if isinstance(each, Named))
        is_unchanged = set(named) == set(self._original.definitions)
        return self._original if is_unchanged else replace(self._original, definitions=named)

    def name_calls(self, expr: Expr) -> Expr:
        return expr.transform(
            lambda node: self._name_call(node) if isinstance(node, Call) else None
        )

    def _name_call(self, call: Call) -> Expr:
        """A definition has no free index, so h(x[i]) becomes entry i of rows(i, h(x[i]))."""
        body = self.name_calls(_inline_indexed_calls(call.body))
        arguments = [self.name_calls(each) for each in call.arguments]
        indices = [each for each in _select_indices(body.walk()) if each in body.free_indices]
        axis_count = len(indices) + sum(size != 1 for size in body.shape)
        if indices and (axis_count > 2 or body.shape.columns != 1):
            return body
        if any(not each.free_indices <= body.free_indices for each in arguments):
            return body
        for index in reversed(indices):
            body = Rows(index, body)
        if (call.name, body) not in self._calls:
            used_names = {*self._original.names} - {call.name}
            used_names.update(each.name for each in self._calls.values())
            site = CallSite(call.name, tuple(arguments), tuple(indices))
            self._calls[call.name, body] = Named(make_fresh_name(used_names, call.name), body, site)
        named = self._calls[call.name, body]
        return Entry(named, *indices) if indices else named


SYNTAX_RULES: BuildRules = {
    "inlined_call": _build_inlined_call,
    "abstract_call": _build_abstract_call,
    "value": lambda builder, node: node.value,
}
