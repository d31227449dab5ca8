"""The kernel engine: every kernel value in training and prediction is computed here."""
