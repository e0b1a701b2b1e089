"""Derivations under constraints: KKT conditions, duals, closed forms and convexity."""
