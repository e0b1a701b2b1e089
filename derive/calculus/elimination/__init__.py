"""Block elimination of linear equations, which decides both a closed form and its curvature."""
