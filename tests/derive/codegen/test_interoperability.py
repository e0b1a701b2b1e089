"""Generated modules with pandas, Dask, PyTorch and JAX data, and across processes and threads."""

import inspect
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from importlib import import_module

import numpy as np
import pytest

from tests.derive.codegen.support import compiled, problem

pd = pytest.importorskip("pandas")

SQUARES = "norm(X*w - y)^2", "w", "X: m x n; y: m; w: n"
X, y, w = np.array([[1.0, 0], [1, 1], [1, 5]]), np.array([6.0, 1, 2]), np.array([1.0, 2])
LOSS = 110
on_all_targets = pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])


@on_all_targets
@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (pd.Series(["02139", "1", "2"]), r"y\[0\] is '02139'"),
        (pd.Series(["1", "2", "3"], dtype="category"), r"y\[0\] is '1'"),
        (np.array([1, b"2", 3], object), r"y\[1\] is b'2'"),
        (pd.Series([1, pd.NA, 2], dtype="Int64"), r"y\[1\] is <NA>"),
        (pd.array([1, 2, pd.NA], dtype="Float64"), r"y\[2\] is <NA>"),
        (pd.Series([True, pd.NA, False], dtype="boolean"), r"y\[1\] is <NA>"),
        ([1, pd.NA, 2], r"y\[1\] is <NA>"),
    ],
)
def test_text_and_missing_values_are_rejected(target, invalid, message):
    with pytest.raises(ValueError, match=f"y must contain real numbers, but {message}"):
        compiled(*SQUARES, target).loss(w, X, invalid)


def test_nullable_and_decimal_numbers_are_accepted():
    frame = pd.DataFrame(X).astype({0: "Int64", 1: "Float64"})
    assert compiled(*SQUARES).loss(w, frame, [Decimal(6), 1, 2.0]) == LOSS


@on_all_targets
def test_labels_in_another_order_are_rejected(target):
    module, frame = compiled(*SQUARES, target), pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match=r"y\.index are in a different order .* X\.index"):
        module.solve(frame, pd.Series(y).sort_values())
    with pytest.raises(ValueError, match=r"X\.columns .* w\.index"):
        module.loss(pd.Series(w, ["b", "a"]), frame, y)
    with pytest.raises(ValueError, match=r"X\.columns .* direction\.index"):
        module.hvp(w, pd.Series(w, ["b", "a"]), frame, y)
    with pytest.raises(ValueError, match="different order"):
        module.loss(w, frame.set_axis([*"pqr"]), pd.Series(y, [*"qps"]))


@pytest.mark.parametrize("index", [[7, 8, 9], [0, 1, 2], [8, 9, 10], [*"pqr"]])
def test_equal_default_lagged_and_unrelated_labels_pair_by_position(index):
    frame = pd.DataFrame(X, [7, 8, 9], ["a", "b"])
    assert compiled(*SQUARES).loss(pd.Series(w), frame, pd.Series(y, index)) == LOSS


def test_a_square_matrix_has_its_rows_and_columns_in_one_order():
    matrix = pd.DataFrame(X[:2], ["a", "b"], ["b", "a"])
    with pytest.raises(ValueError, match=r"A\.columns .* A\.index"):
        compiled("w'*A*w", "w", "A: n x n").loss(w, matrix)


def test_dask_arrays_are_validated():
    da = pytest.importorskip("dask.array")
    module, rows = compiled(*SQUARES, "array-api"), da.from_array(X, (2, 2))
    assert module.loss(w, rows, da.ma.masked_equal(da.from_array(y, 2), -1)) == LOSS
    for function in (module.solve, lambda *data: module.loss(w, *data)):
        with pytest.raises(ValueError, match="y has masked entries"):
            function(rows, da.ma.masked_equal(da.from_array(y, 2), 2))
        with pytest.raises(ValueError, match="y must contain real numbers"):
            function(rows, da.from_array(np.array(["1", "2", "3"], object), 2))
    filtered = rows[rows[:, 0] > 0]
    with pytest.raises(ValueError, match=r"X\.compute_chunk_sizes\(\)"):
        module.loss(w, filtered, y)
    assert module.loss(w, filtered.compute_chunk_sizes(), y) == LOSS


def test_torch_accepts_any_numpy_layout():
    torch = pytest.importorskip("torch")
    module, records = compiled(*SQUARES, "array-api"), np.zeros(3, "i1, f8")
    records["f1"] = y
    for data in [(X[::-1], y[::-1]), (X.astype(">f8"), records["f1"])]:
        assert module.loss(torch.tensor(w), *data) == LOSS


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize("formula", ["logdet(A)", "tr(inv(A))", "b'*inv(A)*b", "det(A)"])
def test_a_singular_matrix_behaves_as_on_numpy(library, formula):
    xp = (pytest.importorskip if library == "torch" else import_module)(library)
    text = formula, "A", "A: n x n; b: n"

    def get_outcome(function, *arguments):
        try:
            with np.errstate(all="ignore"):
                return float(np.sum(np.asarray(function(*arguments))))
        except np.linalg.LinAlgError:
            return "LinAlgError"

    singular = np.ones((2, 2))
    for name in ("loss", "gradient"):
        expected = get_outcome(getattr(compiled(*text), name), singular, w)
        function = getattr(compiled(*text, "array-api"), name)
        assert get_outcome(function, xp.asarray(singular), w) == expected


def test_functions_and_modules_can_be_pickled():
    module = compiled(*SQUARES)
    assert list(inspect.signature(module.loss).parameters) == ["w", "X", "y"]
    assert inspect.getsource(module.loss).startswith("def loss(")
    assert pickle.loads(pickle.dumps(module)).loss(w, X, y) == LOSS
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(module.loss, w, X, y).result() == LOSS


CONCURRENT_CALLS = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import numpy as np
from kernel import loss

arguments = np.ones(4), np.ones((100_000, 4)), np.ones(100_000)
def compute_loss(_):
    return loss(*arguments)

results = [compute_loss(0), *ThreadPoolExecutor(4).map(compute_loss, range(40))]
if "fork" in multiprocessing.get_all_start_methods():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        results += pool.map(compute_loss, range(2))
assert set(results) == {900_000}
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_numba_runs_in_threads_and_forked_workers(layer, tmp_path):
    pytest.importorskip("numba")
    (tmp_path / "kernel.py").write_text(problem(*SQUARES).code("numba"), encoding="utf-8")
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-c", CONCURRENT_CALLS]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=200)
