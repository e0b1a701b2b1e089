"""Components of the iterative solvers."""
