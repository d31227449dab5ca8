"""Options from the TOML file that a command's --config names."""

import tomllib
from pathlib import Path

from cyclopts import App, ArgumentCollection, config

from widemargin.errors import InputError


def read_config(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fill in the options that the command line left out. They may stand alone, or in a table named for the command."""
    for token in (token for argument in arguments if argument.name == "--config" for token in argument.tokens[:1]):
        try:
            options = tomllib.loads(Path(token.value).read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"{token.value} is not valid TOML: {error}") from None
        table = options.pop(commands[0]) if isinstance(options.get(commands[0]), dict) else {}
        config.Dict({commands[0]: options | table}, source=token.value)(app, commands, arguments)
