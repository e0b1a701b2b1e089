"""The facts about a problem's subscripts that are needed before any of them is built."""

from collections.abc import Collection, Iterator

from derive.expr.errors import Rewrite
from derive.parsing.environment import Environment
from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.syntax import Syntax


def prepare_subscripts(
    environment: Environment, nodes: list[Syntax], reserved_names: Collection[str]
) -> None:
    """Record what one sum must know of the others. `nodes` are all those of the problem."""
    sizes = environment.sizes
    if "I" not in {*reserved_names, *environment.unsubscripted_names}:
        environment.has_indicator_data = _has_indicator_factor(nodes)
    environment.size_names |= set(_collect_limit_names(nodes)).difference(reserved_names)
    limits = [each for node in nodes if node.kind == "range" for each in node.args]
    bounded = {each.args[0].value for each in limits if each.value == ">="}
    subscripted = [
        (node.args[0].value, node.value)
        for node in nodes
        if node.kind == "entry" and node.args[0].kind == "name"
    ]
    names = {node.value for node in nodes if node.kind == "name"}
    sizes.subscripted_names = {name for name, _ in subscripted}
    # Beside `norm(x)` or a sum over all x_i, x_0 is a name of its own, unless x_1 is an entry.
    covered = {name for name, each in subscripted if not bounded.issuperset(each.indices)}
    covered |= {stem for node in nodes if (stem := _find_centred_name(node))}
    sizes.zero_entry_stems = {
        stem
        for name in names
        if (stem := name.removesuffix("_0")) != name
        and (f"{stem}_1" in names or stem not in {*covered, *environment.unsubscripted_names})
    }
    sizes.has_offsets = (
        bool(sizes.zero_entry_stems)
        or any(each.parts for _, each in subscripted)
        or not all(map(_is_default_limit, limits))
    )


def _has_indicator_factor(nodes: list[Syntax]) -> bool:
    """Return True if `I_{ij}` or `I_i` is a factor, as a mask or a current is."""
    for factor in (arg for node in nodes if node.kind == "mul" for arg in node.args):
        if factor.kind != "entry" or not factor.value.by_convention:
            continue
        array = factor.args[0]
        if (array.kind, array.value) == ("name", "I"):
            if uses_format_1_names():
                edits = (array.location.make_edit(1, "(I)"),)
                rewrite = Rewrite("The identity", edits, is_format_1=True)
                raise array.location.make_error("This was the identity", rewrites=[rewrite])
            return True
    return False


def _find_centred_name(node: Syntax) -> str | None:
    """Return x if `node` is `x_i - x_0`, where x_0 is a centre and not an entry."""
    if node.kind == "add" and [arg.kind for arg in node.args] == ["entry", "neg"]:
        array, centre = (arg.args[0] for arg in node.args)
        if array.kind == centre.kind == "name" and centre.value == f"{array.value}_0":
            return array.value
    return None


def _is_default_limit(limit: Syntax) -> bool:
    """Return whether `limit` is one half of `i = 1, ..., n`."""
    bound = limit.args[1]
    if limit.value == "<=":
        return bound.kind == "name"
    return limit.value == ">=" and bound.kind == "number" and bound.value == 1


def _collect_limit_names(nodes: list[Syntax]) -> Iterator[str]:
    """Yield the names in the limits of sums, except those of enclosing indices."""
    bound: set[int] = set()
    for node in nodes:  # in preorder
        if node.kind == "call":
            names = {name for each in node.args[:-1] for name in _get_bound_names(each)}
            if names and any(each.kind == "range" for each in node.iterate_nodes()):
                inner = (each for each in node.iterate_nodes() if each.kind == "name")
                bound.update(id(each) for each in inner if each.value in names)
        for limit in node.args if node.kind == "range" else ():
            parts = list(limit.iterate_nodes())
            if all(each.kind != "entry" for each in parts):
                yield from (n.value for n in parts if n.kind == "name" and id(n) not in bound)


def _get_bound_names(node: Syntax) -> tuple[str, ...]:
    if node.kind == "relation" and node.value == ":":
        index, limit = node.args
        return (index.value, *(limit.value if limit.kind == "range" else ()))
    return (node.value,) if node.kind == "name" else ()
