import numpy as np
import pytest

from numeric.testing import CheckFailed, check_gradient, check_hessian, check_hvp, check_solver

POINT = np.array([0.3, -1.2, 2.0])


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_functions_may_return_tensors(library):
    xp = pytest.importorskip(library)

    def compute_loss(x):
        return xp.sum(xp.sin(xp.asarray(x)))

    def compute_gradient(x):
        return xp.cos(xp.asarray(x))

    check_gradient(compute_loss, compute_gradient, POINT)
    check_hessian(compute_gradient, lambda x: xp.diag(-xp.sin(xp.asarray(x))), POINT)
    check_hvp(compute_gradient, lambda x, v: xp.asarray(-np.sin(x) * v), POINT)
    with pytest.raises(CheckFailed, match="sign"):
        check_gradient(compute_loss, lambda x: -compute_gradient(x), POINT)
    with pytest.raises(ValueError, match=r"one number.*\(3,\)"):
        check_gradient(compute_gradient, compute_gradient, POINT)


def test_tensors_may_require_gradients():
    torch = pytest.importorskip("torch")

    def make_tensor(x):
        return torch.tensor(x, requires_grad=True)

    check_gradient(
        lambda x: make_tensor(x).square().sum(), lambda x: 2 * make_tensor(x), make_tensor(POINT)
    )
    check_solver(lambda X, y: make_tensor(np.linalg.lstsq(X, y)[0]), examples=1)
