"""Solvers for the quadratic problems that the formulations state."""
