"""One self-contained HTML page on a trained model."""
