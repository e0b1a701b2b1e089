"""The synthetic data of the notes."""

import numpy as np

from numeric.inputs import Array

HOUSE_COUNT, TRUE_LINE, PRICE_NOISE = 50, (80.0, 2.0), 35.0
WAVE_NOISE = 0.2


def generate_houses() -> tuple[Array, Array]:
    """Floor areas in square metres, and prices in thousands."""
    random = np.random.default_rng(1)
    area = random.uniform(40, 240, HOUSE_COUNT)
    return area, TRUE_LINE[0] + TRUE_LINE[1] * area + random.normal(0, PRICE_NOISE, HOUSE_COUNT)


def generate_standardized_houses() -> tuple[Array, Array]:
    """The data of `generate_houses`, with the areas as z-scores."""
    area, price = generate_houses()
    return (area - area.mean()) / area.std(), price


def make_design_matrix(features: Array) -> Array:
    return np.column_stack([np.ones(len(features)), features])


def generate_sine_data() -> tuple[Array, Array]:
    """Points near one period of a sine."""
    random = np.random.default_rng(3)
    x = (np.arange(24) + random.uniform(0.1, 0.9, 24)) / 24
    return x, np.sin(2 * np.pi * x) + random.normal(0, WAVE_NOISE, len(x))


def generate_noisy_line(count: int) -> tuple[Array, Array]:
    """Points of the line y = x, with equal noise in both coordinates."""
    random = np.random.default_rng(5)
    x, y = np.linspace(-2, 2, count) + random.normal(0, 0.6, (2, count))
    return x, y


def generate_exam_results() -> tuple[Array, Array]:
    """Hours of study, and whether an exam was passed: the odds are exp(hours − 4)."""
    random = np.random.default_rng(2)
    hours = random.uniform(0, 8, 200)
    return hours, (random.logistic(size=len(hours)) < hours - 4).astype(float)


def generate_ratings() -> tuple[Array, Array]:
    """A noisy matrix of rank 3, and a mask of the observed entries (about 35%)."""
    random = np.random.default_rng(4)
    table = random.normal(size=(80, 3)) @ random.normal(size=(3, 60))
    return table + random.normal(0, 0.3, table.shape), random.random(table.shape) < 0.35
