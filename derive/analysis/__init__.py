"""The analysis of expressions: sign, definiteness, domain, smoothness and linearity."""
