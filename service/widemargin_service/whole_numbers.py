"""Refuses a fraction for an integer option, which Cyclopts would round."""

import re
from typing import get_args

from cyclopts import App, ArgumentCollection

from widemargin.errors import InputError


def refuse_fractions(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Give it as an App's last `config`, so that it sees the command line, the variables and any file alike."""
    for argument in arguments:
        for token in argument.tokens if int in (argument.hint, *get_args(argument.hint)) else ():
            for text in filter(_is_fraction, re.split(r'[][,"]', token.value)):  # A list may come as JSON.
                source = "" if token.source in ("cli", "env") else f" from {token.source}"
                name = token.keyword or argument.name
                raise InputError(f"Invalid value for {name}{source}: {text.strip()} is not a whole number.")


def _is_fraction(text: str) -> bool:
    try:
        return float(text) % 1 > 0
    except ValueError:  # Cyclopts has its own message for what is no number.
        return False
