import numpy as np
import pytest
from numpy.testing import assert_allclose

import numeric


def test_the_choice_depends_on_the_column_count():
    assert numeric.choose_solver(10**6, 100) == "direct"
    assert numeric.choose_solver(10**6, 10_000) == "iterative"
    assert numeric.choose_solver(10_001, 10_000) == numeric.choose_solver(10, 10**5) == "direct"


def test_both_solvers_agree(raw):
    direct, iterative = (numeric.fit(*raw, True, solver) for solver in ("auto", "iterative"))
    assert "Cholesky" in direct.method and "conjugate" in iterative.method
    assert_allclose(iterative.theta, direct.theta, rtol=1e-9)
    assert iterative.loss == pytest.approx(direct.loss)


def test_dependent_columns_go_to_the_direct_solver(raw):
    X = np.c_[raw[0], 3 * raw[0][:, 1]]
    with pytest.warns(numeric.RankWarning):
        fit = numeric.fit(X, raw[1], True, "iterative")
    assert fit.rank == 4 and fit.theta[4] == pytest.approx(3 * fit.theta[2])
