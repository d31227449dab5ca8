"""The image's `widemargin` program: the usual one, on the best baked target that the processor can run."""

import os
import sys

from widemargin.errors import InputError
from widemargin_service.cli.main import BAD_INPUT, run
from widemargin_service.image.targets import choose, host_features

VARIABLE = "WIDEMARGIN_CPU_TARGET"


def main() -> None:
    try:
        target = choose(os.environ.get(VARIABLE), host_features())
    except InputError as error:
        print(f"error: {VARIABLE}: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    if target:
        os.environ.update(target.environment())
    sys.exit(run())
