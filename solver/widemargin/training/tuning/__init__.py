"""Searching for good parameters by cross-validation."""
