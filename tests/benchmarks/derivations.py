"""Derive-and-check time beside SymPy's import time: `python -m tests.benchmarks.derivations`.

Each figure comes from a new process: one run for a case, and otherwise the best of three.
"""

import json
import statistics
import subprocess
import sys

from tests.benchmarks.shape_inference import TERM_TEMPLATES, make_undeclared_formula
from tests.benchmarks.timing import print_table
from tests.derive.cases import CASES

IMPORT = """
import time
start = time.perf_counter()
import sympy
print(time.perf_counter() - start)
"""

DERIVE = """
import json, sys, time
from derive import NoClosedForm, Problem
arguments, methods = json.loads(sys.argv[1])
start = time.perf_counter()
problem = Problem(*arguments) if len(arguments) > 1 else Problem.load(*arguments)
for method in methods:
    try:
        getattr(problem, method)()
    except NoClosedForm:
        pass
print(time.perf_counter() - start)
"""

PARSE = """
import json, sys, time
from derive import Problem
Problem(r"\\sum_i |z_i|", "z")  # loads the scanners
start = time.perf_counter()
Problem(*json.loads(sys.argv[1]))
print(time.perf_counter() - start)
"""

TERMS = [
    "norm(X{k}*theta - y)^2",
    "sum(log(1 + exp(-y.*(X{k}*theta))))",
    "sum(exp(X{k}*theta))",
    "norm1(X{k}*theta)",
    "logsumexp(X{k}*theta)",
]


def time_cold_start(script, *arguments, repeats=3):
    command = [sys.executable, "-c", script, json.dumps(arguments)]
    return min(float(subprocess.check_output(command)) for _ in range(repeats))


def make_long_formula(count):
    formula = " + ".join(TERMS[k % len(TERMS)].format(k=k) for k in range(count))
    return formula, "theta", ", ".join(f"X{k}" for k in range(count)) + ": m x n; y: m; theta: n"


def generate_measurements():
    yield (
        "MSE: partial and gradient",
        time_cold_start(DERIVE, ["least-squares"], ["partial", "gradient"]),
    )
    yield "Normal equation", time_cold_start(DERIVE, ["normal-equation"], ["solve"])
    yield "Gaussian likelihood", time_cold_start(DERIVE, ["gaussian"], ["likelihood"])
    everything = ["gradient", "hessian", "convexity", "solve"]
    for label, methods in [("gradient", ["gradient"]), (", ".join(everything), everything)]:
        times = {
            c.name: time_cold_start(DERIVE, [c.formula, c.wrt, c.given], methods, repeats=1)
            for c in CASES
        }
        if times:
            slowest = max(times, key=times.get)
            yield f"{len(times)} cases, {label}: median", statistics.median(times.values())
            yield f"{len(times)} cases, {label}: slowest ({slowest})", times[slowest]
    for count in (10, 100):
        yield (
            f"Gradient of {count} terms",
            time_cold_start(DERIVE, make_long_formula(count), ["gradient"]),
        )
    line_fit = r"\sum_{i=1}^n (y_i - \beta_0 - \beta_1 x_i)^2"
    yield "Shape inference: a line fit", time_cold_start(PARSE, line_fit, "beta_0, beta_1")
    for label, template in TERM_TEMPLATES.items():
        for name_count in (10, 50, 100):
            yield (
                f"Shape inference: {label}, {name_count} names",
                time_cold_start(PARSE, *make_undeclared_formula(template, name_count)),
            )


def main():
    reference = time_cold_start(IMPORT, repeats=5)
    rows = [("`import sympy`", reference), *generate_measurements()]
    print_table(
        ["Work, checks included", "ms", "Share of SymPy's import"],
        [(label, f"{1e3 * time:.0f}", f"{time / reference:.2f}") for label, time in rows],
    )


if __name__ == "__main__":
    main()
