"""Finds the undeclared names that may be products, such as `AX` beside `A` and `X`."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from derive.expr.errors import Edit, Rewrite
from derive.parsing.syntax import Syntax
from derive.printing.names import GREEK

_MAX_NAME_LENGTH = 24
_REWRITE_PREFIX = "The product "


class ProductName(NamedTuple):
    node: Syntax
    factors: list[str]


def find_product_names(
    trees: Iterable[Syntax], stated_names: Collection[str], variables: Collection[str] = ()
) -> list[ProductName]:
    """Return each name that concatenates `stated_names`, or a capital and one of `variables`.

    Entries of `variables`, as in `x_1x_2`, are factors too.
    """
    products = []
    for node in (node for tree in trees for node in tree.iterate_nodes()):
        name = node.value
        if node.kind not in ("name", "applied") or name in stated_names or name in GREEK:
            continue
        factors = _split_name(name, stated_names)
        if not factors and name[0].isupper() and name[1:] in variables:
            factors = [name[0], name[1:]]
        entries = re.findall("[A-Za-z]_[0-9]+", name)
        if (
            len(entries) > 1
            and "".join(entries) == name
            and {e[0] for e in entries} <= {*variables}
        ):
            factors = entries
        if factors and node.location.is_at(name):
            products.append(ProductName(node, factors))
    return products


def split_product_name(word: str, known_names: Collection[str], infers_names: bool) -> list[str]:
    """Return the one-letter `known_names` that `word` concatenates, or an empty list.

    If `infers_names`, a factor may also be an entry such as `x_1`, or `Ax` may have new names.
    """
    parts = re.findall("[A-Za-z][0-9_]*", word)
    if word in known_names or word in GREEK or any(part.endswith("_") for part in parts):
        return []
    if infers_names and re.fullmatch("[A-Z][a-z]", word):
        return parts
    is_product = all(
        part in known_names or part == "I" or (infers_names and part[0] in known_names)
        for part in parts
    )
    return parts if is_product and len(parts) > 1 else []


def suggest_products(products: list[ProductName]) -> tuple[Rewrite, ...]:
    """Return the rewrite that spells out all `products`, if there are any."""
    spellings = dict.fromkeys("*".join(each.factors) for each in products)
    edits = tuple(map(_spell_product, products))
    return (Rewrite(_REWRITE_PREFIX + ", ".join(spellings), edits),) if products else ()


def is_product_rewrite(rewrite: Rewrite) -> bool:
    return rewrite.description.startswith(_REWRITE_PREFIX)


def _split_name(name: str, factor_names: Collection[str]) -> list[str]:
    """Return the `factor_names` whose concatenation is `name`, or an empty list."""
    splits: dict[int, list[str]] = {0: []}  # of each prefix, by its length
    for end in range(1, min(len(name), _MAX_NAME_LENGTH) + 1):
        for start, parts in list(splits.items()):
            if name[start:end] in factor_names:
                splits.setdefault(end, [*parts, name[start:end]])
    return splits.get(len(name), [])


def _spell_product(product: ProductName) -> Edit:
    location = product.node.location
    follows_operand = re.match(r"[\w')\]]", location.text[: location.offset][-1:])
    prefix = "*" if follows_operand else ""
    return location.make_edit(len(product.node.value), prefix + "*".join(product.factors))
