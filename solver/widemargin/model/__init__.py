"""The trained model: its inputs, its prediction and its file."""
