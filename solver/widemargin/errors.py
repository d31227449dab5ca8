"""Errors whose message is meant for the user."""


class InputError(ValueError):
    """Data or parameters that cannot be used. The message is one line and names the cause."""


class ModelFileError(InputError):
    """A model file that is damaged, truncated, too new, or not a model file."""
