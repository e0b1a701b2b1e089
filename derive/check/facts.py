"""The declarable facts, one row each. Every sampler draws, tests and perturbs through them."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from math import prod
from random import Random

import numpy as np

from derive.check.arithmetic import Array, is_positive_definite, make_identity
from derive.expr import Dimension, Symbol


@dataclass(frozen=True)
class Fact:
    """The functions receive arrays of decimals or of floats."""

    levels: tuple[int, ...] = ()  # the values that a discrete symbol takes, in increasing order
    has_higher_levels: bool = False  # every larger integer is permitted too
    is_nonnegative: bool = False  # of each entry; the raw draw is then nonnegative
    is_definite: bool = False  # the raw draw is a Gram matrix
    excludes_zero: bool = False
    is_scalable: bool = True  # a positive multiple satisfies the fact too
    constrain: Callable[[Array], Array] = lambda entries: entries  # applied to the raw draw
    is_satisfied: Callable[[Array], bool] = lambda entries: True  # strictly, if continuous
    perturb: Callable[[Array, Array], Array] | None = None  # by a step or a stack of steps


def mirror_lower_triangle(matrix: Array) -> Array:
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T) if matrix.ndim else matrix


def _compute_factors(steps: Array) -> Array:
    """Return 1 + `steps`, but at least 1/100, in the scalar type of `steps`."""
    return np.maximum(1 + steps, (0 * steps + 1) / 100)


def _perturb_positive(entries: Array, steps: Array) -> Array:
    return entries * _compute_factors(steps)


def _perturb_odds(entries: Array, steps: Array) -> Array:
    scaled = _perturb_positive(entries, steps)
    return scaled / (1 - entries + scaled)


def _perturb_definite(entries: Array, steps: Array) -> Array:
    factor = make_identity(len(entries)) + steps
    return factor @ entries @ factor.swapaxes(-2, -1)


def _normalize_rows(entries: Array) -> Array:
    """Scale each row to sum to 1; a single column counts as one row. Decimals sum exactly."""
    if entries.ndim > 1 and entries.shape[-1] == 1:
        return _normalize_rows(entries[..., 0])[..., None]
    if not entries.ndim:
        return np.ones_like(entries)
    entries = entries + (entries.sum(axis=-1, keepdims=True) == 0).astype(int)
    shares = entries / entries.sum(axis=-1, keepdims=True)
    if shares.dtype == object:
        shares = np.frompyfunc(lambda share: Decimal(f"{share:.60f}"), 1, 1)(shares)
        shares[..., -1] = 1 - shares[..., :-1].sum(axis=-1)
    return shares


def _has_unit_sums(entries: Array) -> bool:
    tolerance = 0 if entries.dtype == object else 1e-12
    return bool((abs(entries - _normalize_rows(entries)) <= tolerance).all())


def _are_positive(entries: Array) -> bool:
    return bool((entries > 0).all())


# A symbol's first row that has `perturb` is the one used, so stronger facts come first.
FACTS = {
    "binary": Fact((0, 1), is_scalable=False),
    "sign": Fact((-1, 1), excludes_zero=True, is_scalable=False),
    "count": Fact((0, 1, 2, 3, 4, 5), has_higher_levels=True, is_scalable=False),
    "simplex": Fact(
        is_nonnegative=True,
        excludes_zero=True,
        is_scalable=False,
        constrain=_normalize_rows,
        is_satisfied=_has_unit_sums,
        perturb=lambda entries, steps: _normalize_rows(_perturb_positive(entries, steps)),
    ),
    "probability": Fact(
        is_nonnegative=True,
        excludes_zero=True,
        is_scalable=False,
        constrain=lambda a: a * a / (1 + a * a),  # 1, 2 and 3 give short decimals
        is_satisfied=lambda a: _are_positive(a * (1 - a)),
        perturb=_perturb_odds,
    ),
    "positive": Fact(
        is_nonnegative=True,
        excludes_zero=True,
        is_satisfied=_are_positive,
        perturb=_perturb_positive,
    ),
    "nonnegative": Fact(is_nonnegative=True, is_satisfied=_are_positive, perturb=_perturb_positive),
    "positive definite": Fact(
        is_definite=True,
        excludes_zero=True,
        constrain=mirror_lower_triangle,
        is_satisfied=is_positive_definite,
        perturb=_perturb_definite,
    ),
    "symmetric": Fact(constrain=mirror_lower_triangle),
}


def list_facts(symbol: Symbol) -> list[Fact]:
    return [fact for name, fact in FACTS.items() if name in symbol.facts]


def is_discrete(symbol: Symbol) -> bool:
    return any(fact.levels for fact in list_facts(symbol))


def is_count(symbol: Symbol) -> bool:
    return not is_categorical(symbol) and any(fact.has_higher_levels for fact in list_facts(symbol))


def is_categorical(symbol: Symbol) -> bool:
    """Return whether `symbol` holds class labels, as integers or as one-hot rows."""
    return symbol.label_count is not None or "one-hot" in symbol.facts


def draw_categorical(
    symbol: Symbol, shape: tuple[int, ...], sizes: Callable[[Dimension], int], random: Random
) -> Array:
    """Return integers of `shape`. If there are enough labels, every class occurs."""
    is_one_hot = symbol.label_count is None
    class_count = sizes(symbol.label_count or (1, *symbol.axes)[-1])
    count = prod(shape) // (class_count if is_one_hot else 1)
    labels = random.sample(range(class_count), min(count, class_count))
    labels += random.choices(range(class_count), k=count - len(labels))
    random.shuffle(labels)
    entries = np.eye(class_count, dtype=int)[labels] if is_one_hot else np.array(labels, int)
    return entries.reshape(shape)


def has_nonnegative_entries(symbol: Symbol) -> bool:
    return any(fact.is_nonnegative for fact in list_facts(symbol))


def is_definite(symbol: Symbol) -> bool:
    return any(fact.is_definite for fact in list_facts(symbol))


def is_scalable(symbol: Symbol) -> bool:
    return all(fact.is_scalable for fact in list_facts(symbol))


def is_negatable(symbol: Symbol) -> bool:
    """Return whether every negative multiple of a value satisfies the declaration."""
    return is_scalable(symbol) and not has_nonnegative_entries(symbol) and not is_definite(symbol)


def has_zero_boundary(symbol: Symbol) -> bool:
    """Return whether 0 is the least value that an entry may take."""
    facts = list_facts(symbol)
    is_bounded = any(fact.is_nonnegative or fact.levels[:1] == (0,) for fact in facts)
    is_bounded = is_bounded and "one-hot" not in symbol.facts  # no single entry can change
    return is_bounded and not any(fact.excludes_zero for fact in facts)


def get_levels(symbol: Symbol, positive: bool = False) -> tuple[int, ...]:
    """Return the values of a discrete symbol; only those above 0 if `positive` or so declared."""
    facts = list_facts(symbol)
    levels = next(fact.levels for fact in facts if fact.levels)
    positive = positive or any(fact.is_nonnegative and fact.excludes_zero for fact in facts)
    return tuple(level for level in levels if level > 0 or not positive)


def constrain_entries(symbol: Symbol, raw_entries: Array) -> Array:
    for fact in list_facts(symbol):
        raw_entries = fact.constrain(raw_entries)
    return raw_entries


def satisfies_facts(symbol: Symbol, entries: Array) -> bool:
    """Return whether the entries of a continuous symbol are strictly inside its declared set."""
    return all(fact.is_satisfied(entries) for fact in list_facts(symbol))


def perturb_entries(symbol: Symbol, entries: Array, steps: Array) -> Array:
    """Return the entries after a step, or a stack of steps, that preserves the declared facts."""
    if is_definite(symbol) and has_nonnegative_entries(symbol):  # a diagonal congruence keeps both
        factors = _compute_factors(steps.diagonal(axis1=-2, axis2=-1))
        result = factors[..., None] * entries * factors[..., None, :]
    else:
        perturb = next((fact.perturb for fact in list_facts(symbol) if fact.perturb), np.add)
        result = perturb(entries, steps)
    return (result + result.swapaxes(-2, -1)) / 2 if symbol.is_symmetric else result
