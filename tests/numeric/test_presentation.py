import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import numeric
from numeric import progress
from numeric.kernels import gaussian


def test_importing_loads_no_large_dependency():
    heavy = ["sympy", "derive", "hypothesis", "matplotlib", "numba", "rich", "scipy.linalg"]
    code = f"import sys, numeric; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_fit_shows_its_names_as_text():
    fit = numeric.least_squares(pd.DataFrame({"<script>": [1, 2, 3]}), [3, 5, 7], intercept=True)
    assert "<th>&lt;script&gt;</th><td>2</td>" in fit._repr_html_()
    assert repr(fit).startswith("Fit(theta=[1, 2], ")


def test_a_fit_of_several_variables():
    fit = numeric.minimize(gaussian, ([0], 1), X=np.ones((4, 1)), y=[1, 1, 5, 5])
    assert "<th>sigma</th><td>2</td>" in fit._repr_html_()
    with pytest.raises(ValueError, match="no model"):
        fit.predict([1])


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, raw, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    assert numeric.gradient_descent(*raw, True).converged
    assert ("Gradient descent" in stream.getvalue()) == terminal
    assert stream.getvalue().endswith(" \r") == terminal
