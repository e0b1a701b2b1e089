"""Generated code against `jax.jit` and `torch.func`, in float64.

    python -m tests.benchmarks.codegen [gradient] [hessian] [start] [others] [LOSS ...]

It needs the `bench` extra. A ratio is the faster peer's time over ours.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache, partial
from statistics import geometric_mean
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numba
import numpy as np
import torch

import derive
from tests.benchmarks.timing import measure_interleaved, print_table

jax.config.update("jax_enable_x64", True)

SIZES = [(100, 5), (10_000, 50), (200_000, 100), (4_000, 1_000), (2_000_000, 10)]
OTHER_SIZES = [(1_000, 20), (50_000, 200), (500_000, 3)]
LARGE = 1_000_000  # entries of X

JAX = SimpleNamespace(
    exp=jnp.exp,
    tanh=jnp.tanh,
    sqrt=jnp.sqrt,
    where=jnp.where,
    relu=jax.nn.relu,
    softplus=jax.nn.softplus,
    logsumexp=jax.nn.logsumexp,
)
TORCH = SimpleNamespace(
    exp=torch.exp,
    tanh=torch.tanh,
    sqrt=torch.sqrt,
    where=torch.where,
    relu=torch.relu,
    softplus=lambda z: torch.nn.functional.softplus(z, threshold=40),
    logsumexp=torch.logsumexp,
)


@dataclass(frozen=True)
class Loss:
    name: str
    formula: str
    wrt: str
    given: str
    peer: object  # the same loss for a peer, which takes that peer's functions first


def huber(f, theta, X, y, delta):
    size = abs(X @ theta - y)
    return f.where(size <= delta, size**2 / 2, delta * (size - delta / 2)).sum()


def logistic(f, theta, X, y):
    z = X @ theta
    return f.softplus(z).sum() - y @ z


def poisson(f, theta, X, y):
    z = X @ theta
    return f.exp(z).sum() - y @ z


def softmax(f, W, X, Y):
    Z = X @ W
    return f.logsumexp(Z, 1).sum() - (Y * Z).sum()


def factorisation(f, U, V, X, W, lambda_):
    return (W * (X - U @ V.T) ** 2).sum() / 2 + lambda_ / 2 * ((U**2).sum() + (V**2).sum())


LOSSES = [
    Loss(
        "least squares",
        "1/2*norm(X*theta - y)^2",
        "theta",
        "X: m x n; y: m",
        lambda f, theta, X, y: ((X @ theta - y) ** 2).sum() / 2,
    ),
    Loss(
        "weighted",
        "1/2*sum(w.*(X*theta - y).^2)",
        "theta",
        "X: m x n; y: m; w: m positive",
        lambda f, theta, X, y, w: (w * (X @ theta - y) ** 2).sum() / 2,
    ),
    Loss(
        "logistic",
        "sum(softplus(X*theta)) - y'*X*theta",
        "theta",
        "X: m x n; y: m binary",
        logistic,
    ),
    Loss("Poisson", "sum(exp(X*theta)) - y'*X*theta", "theta", "X: m x n; y: m count", poisson),
    Loss("softmax", "sum(logsumexp(X*W)) - tr(Y'*X*W)", "W", "X: m x n; Y: m x k", softmax),
    Loss(
        "factorisation",
        "1/2*sum(W.*(X - U*V').^2) + lambda/2*(norm(U)^2 + norm(V)^2)",
        "U, V",
        "X: m x n; U: m x k; V: n x k; W: m x n nonnegative; lambda: positive",
        factorisation,
    ),
]
OTHER_LOSSES = [
    Loss(
        "Huber", "sum(huber(X*theta - y, delta))", "theta", "X: m x n; y: m; delta: positive", huber
    ),
    Loss(
        "pseudo-Huber",
        "sum(sqrt(1 + (X*theta - y).^2))",
        "theta",
        "X: m x n; y: m",
        lambda f, theta, X, y: f.sqrt(1 + (X @ theta - y) ** 2).sum(),
    ),
    Loss(
        "squared hinge",
        "sum(relu(1 - y.*(X*theta)).^2)",
        "theta",
        "X: m x n; y: m sign",
        lambda f, theta, X, y: (f.relu(1 - y * (X @ theta)) ** 2).sum(),
    ),
    Loss(
        "two layers",
        "1/2*norm(tanh(X*W)*v - y)^2",
        "W, v",
        "X: m x n; y: m; W: n x k; v: k",
        lambda f, W, v, X, y: ((f.tanh(X @ W) @ v - y) ** 2).sum() / 2,
    ),
]


@cache
def build_problem(loss):
    return derive.Problem(loss.formula, loss.wrt, loss.given)


@cache
def compile_kernel(loss, target):
    return build_problem(loss).compile(target)


def make_arguments(loss, m, n):
    objective, random = build_problem(loss).objective, np.random.default_rng(0)
    sizes = {"m": m, "n": n, "k": 5 if n <= 10 else 10}
    values = []
    for symbol in (*objective.variables, *objective.data):
        value = random.random([sizes[axis] for axis in symbol.axes])
        if symbol.facts & {"binary", "count", "sign"}:
            value = np.where(value < 0.5, -1.0 if "sign" in symbol.facts else 0.0, 1.0)
        elif not symbol.facts:
            value -= 0.5
            value *= 4 / n**0.5 if symbol in objective.variables else 2
        values.append(value if symbol.axes else float(value))
    return values


def build_peers(loss, values, order):
    """A call for each peer, which has its own arrays already."""
    variables = tuple(range(len(build_problem(loss).objective.variables)))
    on_jax = [jnp.asarray(value) for value in values]
    on_torch = [torch.as_tensor(value, dtype=torch.float64) for value in values]
    jax_loss, torch_loss = (lambda *a: loss.peer(JAX, *a)), (lambda *a: loss.peer(TORCH, *a))
    if order == 1:
        by_jax = jax.jit(jax.value_and_grad(jax_loss, variables))
        by_torch = torch.func.grad_and_value(torch_loss, variables)
        # Both results come from one computation, so waiting for one is enough.
        return lambda: by_jax(*on_jax)[0].block_until_ready(), lambda: by_torch(*on_torch)
    by_jax, by_torch = jax.jit(jax.hessian(jax_loss)), torch.func.hessian(torch_loss)
    return lambda: by_jax(*on_jax).block_until_ready(), lambda: by_torch(*on_torch)


@numba.njit(parallel=True, fastmath=True)
def read_once(flat):
    return flat.sum()


def format_duration(seconds):
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def print_summary(label, ratios):
    print(f"\n{label}: geometric mean {geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×")


def measure_gradient_row(loss, m, n):
    values = make_arguments(loss, m, n)
    by_jax, by_torch = build_peers(loss, values, order=1)
    ours = [compile_kernel(loss, target).loss_and_gradient for target in ("numpy", "numba")]
    gradients, value = by_torch()
    for function in ours:
        our_value, our_gradients = function(*values)
        our_gradients = our_gradients if isinstance(our_gradients, tuple) else [our_gradients]
        np.testing.assert_allclose([our_value, our_value], [value, by_jax()], rtol=1e-9)
        np.testing.assert_allclose(our_gradients[-1], gradients[-1], rtol=1e-7, atol=1e-7)
    flats = [value.ravel() for value in values if np.shape(value) == (m, n)]
    *measured, limit = measure_interleaved(
        by_jax,
        by_torch,
        *(partial(function, *values) for function in ours),
        lambda: [read_once(flat) for flat in flats],
    )
    theirs, times = measured[:2], measured[2:]
    ratios = [min(theirs) / each for each in times]
    reads = " / ".join(f"{each / limit:.1f}" for each in times) if m * n >= LARGE else ""
    cells = [loss.name, f"{m:,} × {n:,}", *map(format_duration, theirs + times)]
    return [*cells, *(f"{ratio:.1f}×" for ratio in ratios), reads], ratios


def benchmark_gradients(losses, sizes):
    rows, ratios = zip(
        *(measure_gradient_row(loss, *size) for loss in losses for size in sizes), strict=True
    )
    header = ["Loss", "X", "JAX", "PyTorch", "NumPy", "Numba", "NumPy ratio", "Numba ratio"]
    print_table([*header, "In reads of the m × n data"], rows)
    for target, column in zip(("NumPy", "Numba"), zip(*ratios, strict=True), strict=True):
        print_summary(f"Loss and gradient, {target}", column)


def measure_hessian_row(loss, m, n):
    values = make_arguments(loss, m, n)
    by_jax, by_torch = build_peers(loss, values, order=2)
    hessian = compile_kernel(loss, "numpy").hessian
    np.testing.assert_allclose(hessian(*values), by_jax(), rtol=1e-7, atol=1e-7)
    times = measure_interleaved(by_jax, by_torch, partial(hessian, *values))
    ratio = min(times[:2]) / times[2]
    return [loss.name, f"{m:,} × {n:,}", *map(format_duration, times), f"{ratio:.1f}×"], ratio


def benchmark_hessians(losses, sizes):
    losses = [loss for loss in losses if loss.wrt == "theta"]
    rows, ratios = zip(
        *(measure_hessian_row(loss, *size) for loss in losses for size in sizes), strict=True
    )
    print_table(["Loss", "X", "JAX", "PyTorch", "NumPy", "Ratio"], rows)
    print_summary("Hessian, NumPy", ratios)


DATA = "import numpy as np; theta, X, y = np.ones(5), np.ones((100, 5)), np.ones(100)\n"
FIRST_CALLS = {
    "derive": """import derive
k = derive.Problem("sum(softplus(X*theta)) - y'*X*theta", "theta", "X: m x n; y: m").compile()
k.gradient(theta, X, y), k.hessian(theta, X, y)""",
    "JAX": """import jax
jax.config.update("jax_enable_x64", True)
f = lambda theta, X, y: jax.nn.softplus(X @ theta).sum() - y @ (X @ theta)
jax.block_until_ready([jax.jit(d(f))(theta, X, y) for d in (jax.grad, jax.hessian)])""",
    "Importing NumPy and SymPy": "import sympy",
}


def benchmark_first_calls():
    # An installed package has its bytecode cached.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def run(code):
        return lambda: subprocess.run(
            [sys.executable, "-c", DATA + code], check=True, env=environment
        )

    times = dict(
        zip(FIRST_CALLS, measure_interleaved(*map(run, FIRST_CALLS.values())), strict=True)
    )
    rows = [
        [name, format_duration(each), f"{times['JAX'] / each:.2f}×"] for name, each in times.items()
    ]
    print_table(["New process to first gradient and Hessian", "Time", "JAX over it"], rows)


def main(words):
    def chosen(losses):
        names = [word for word in words if word not in parts]
        return [loss for loss in losses if not names or loss.name in names]

    parts = {
        "gradient": lambda: benchmark_gradients(chosen(LOSSES), SIZES),
        "hessian": lambda: benchmark_hessians(chosen(LOSSES), SIZES),
        "start": benchmark_first_calls,
        "others": lambda: benchmark_gradients(chosen(OTHER_LOSSES), OTHER_SIZES),
    }
    for name in [word for word in words if word in parts] or parts:
        parts[name]()
        print()


if __name__ == "__main__":
    main(sys.argv[1:])
