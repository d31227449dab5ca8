"""Solvers for the least-squares, logistic, linear and perceptron models."""
