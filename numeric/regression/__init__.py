"""The regression and factorisation solvers that `numeric` exports."""
