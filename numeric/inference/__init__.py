"""The covariance of fitted coefficients, computed on first use."""
