"""Compares a typed formula's generated module with its NumPy reference."""

import re
import tomllib
from dataclasses import dataclass
from keyword import iskeyword
from pathlib import Path

import numpy as np
from scipy import special, stats

import derive
from derive.check import evaluate_reference

NAMESPACE = {
    **{name: getattr(np, name) for name in np.__all__ if not name.startswith("_")},
    "special": special,
    "stats": stats,
    "log_softmax": lambda scores: special.log_softmax(scores, axis=-1),
}


class MisreadError(AssertionError):
    """The formula was accepted with a meaning other than its reference."""


@dataclass(frozen=True)
class Case:
    formula: str
    wrt: str
    arguments: str  # the module's arguments at example sizes, with facts for drawing them
    value: str  # the loss in NumPy's names
    given: str = ""
    name: str = ""


def load_cases(name):
    """Load a corpus in this directory by its stem, or any other by its path."""
    path = Path(name) if name.endswith(".toml") else Path(__file__).with_name(f"{name}.toml")
    return [Case(**fields) for fields in tomllib.loads(path.read_text("utf-8"))["case"]]


def draw_array(description, rng):
    dimensions, fact = re.fullmatch(r"(\d+(?: x \d+)?|) ?(.*)", description).groups()
    shape = tuple(map(int, re.findall(r"\d+", dimensions)))
    normal = rng.normal(size=shape) * 0.7
    match fact.split():
        case ["positive"]:
            return abs(normal) + 0.5
        case ["probability"]:
            return special.expit(normal)
        case ["binary"]:
            return (normal > 0) * 1.0
        case ["count"]:
            return np.round(abs(3 * normal))
        case ["definite"]:
            return normal @ normal.T + np.eye(len(normal))
        case ["labels", count]:
            return rng.permutation(np.arange(shape[0]) % int(count))
        case ["equals", number]:
            return float(number)
    return normal


def draw_arguments(case, rng):
    declarations = (part.split(":") for part in case.arguments.split(";"))
    return {
        name.strip(): draw_array(description.strip(), rng)
        for names, description in declarations
        for name in names.split(",")
    }


def match_names(module_names, reference_names):
    """Return the reference name of each argument. An undeclared name may have either case."""
    by_lower_case = {name.lower(): name for name in reference_names}
    matched = [
        name if name in reference_names else by_lower_case.get(name.lower(), name)
        for name in module_names
    ]
    if sorted(matched) != sorted(reference_names):
        raise MisreadError(f"the arguments are {module_names}, not {list(reference_names)}")
    return matched


def assert_close(quantity, actual, expected, tolerance):
    if not np.allclose(actual, expected, tolerance, tolerance * (1 + np.abs(expected).max())):
        raise MisreadError(f"the {quantity} is {actual}, not {expected}")


def check_loss(case):
    """Check the arguments and the value of the parsed formula, with no derivation."""
    objective = derive.Problem(case.formula, case.wrt, case.given).objective
    values = draw_arguments(case, np.random.default_rng(0))
    names = [symbol.name for symbol in (*objective.variables, *objective.data)]
    matched = match_names([name + "_" * iskeyword(name) for name in names], values)
    arguments = dict(zip(names, map(values.get, matched), strict=True))
    loss = evaluate_reference(objective.formula, arguments, max_digits=60)
    assert_close("loss", loss, eval(case.value, NAMESPACE | values), 1e-9)


def check_case(case, target="numpy"):
    """Check the loss, and the gradient and Hessian-vector product along a random direction."""
    module = derive.Problem(case.formula, case.wrt, case.given).compile(target)
    rng = np.random.default_rng(0)
    values = draw_arguments(case, rng)
    names = match_names([*module.VARIABLES, *module.DATA], values)
    variable_names, data_names = np.split(np.array(names), [len(module.VARIABLES)])
    data = [values[name] for name in data_names]
    directions = [rng.normal(size=np.shape(values[name])) for name in variable_names]

    def displace_variables(step):
        return [values[name] + step * v for name, v in zip(variable_names, directions, strict=True)]

    def evaluate_reference(step):
        variables = dict(zip(variable_names, displace_variables(step), strict=True))
        return eval(case.value, NAMESPACE | values | variables)

    def flatten_result(result):
        parts = result if len(directions) > 1 else [result]
        return np.concatenate([np.ravel(part) for part in parts])

    def compute_gradient(step):
        return flatten_result(module.gradient(*displace_variables(step), *data))

    try:
        loss = module.loss(*displace_variables(0), *data)
    except ValueError as error:
        raise MisreadError(str(error)) from error
    assert_close("loss", loss, evaluate_reference(0), 1e-9)
    step, direction = 1e-6, tuple(directions) if len(directions) > 1 else directions[0]
    derivative = (evaluate_reference(step) - evaluate_reference(-step)) / (2 * step)
    assert_close("gradient", compute_gradient(0) @ flatten_result(direction), derivative, 1e-6)
    product = flatten_result(module.hvp(*displace_variables(0), direction, *data))
    differences = (compute_gradient(step) - compute_gradient(-step)) / (2 * step)
    assert_close("Hessian-vector product", product, differences, 1e-6)
