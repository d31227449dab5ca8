"""The `widemargin` program: its commands, and how each failure becomes one line and an exit status."""

import _thread
import gc
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.metadata import version

from cyclopts import App, CycloptsError

from widemargin.errors import InputError
from widemargin_service.cli.config import read_config
from widemargin_service.cli.flags import print_note, with_flags
from widemargin_service.cli.imports import defer
from widemargin_service.whole_numbers import refuse_fractions

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141

_COMMANDS = {
    "demo": "Train a model on a bundled data set and serve it.",
    "train": "Train a model on a data file.",
    "predict": "Write a model's predictions for a data file as CSV.",
    "evaluate": "Score a model on a labelled data file.",
    "inspect": "Show what a model file holds.",
    "compare": "Cross-validate every kind of model that suits a data file.",
    "compact": "Shrink a model to fewer vectors.",
    "import": "Convert a LIBSVM model file.",
    "export": "Write a model in LIBSVM's format.",
    "versions": "List a model's published versions.",
    "pin": "Serve one version, whatever is published later.",
    "unpin": "Serve the newest version again.",
    "serve": "Answer predictions over HTTP.",
}
_MODULES = {"pin": "versions", "unpin": "versions"}


def _application() -> App:
    """No command's module is imported until that command is chosen."""
    app = App(
        name="widemargin",
        help="Train fast, exact support vector machines, and serve them.",
        version=lambda: version("widemargin"),
        config=[read_config, refuse_fractions],
    )
    for position, (name, summary) in enumerate(_COMMANDS.items()):
        function = "import_" if name == "import" else name
        module = _MODULES.get(name, function)
        app.command(f"{__package__}.{module}:{function}", name=name, help=summary, sort_key=position)
    return app


@contextmanager
def _as_a_job() -> Iterator[None]:
    """Print warnings as one line, and clean up on SIGTERM, which process 1 would ignore."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_note(message)
            yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _dispatch(arguments: Sequence[str] | None) -> int:
    try:
        command, bound, _ = _application().parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError, InputError, OSError:
        if (words := sys.argv[1:] if arguments is None else list(arguments))[:1] == ["train"]:
            from widemargin_service.cli.job_metrics import report_refusal

            report_refusal(words[1:])
        raise
    is_job = command.__name__.rstrip("_") in _COMMANDS.keys() - {"serve"}  # A server has its own log and signals.
    with _as_a_job() if is_job else nullcontext():
        status = command(*bound.args, **bound.kwargs)
    sys.stdout.flush()
    return status if isinstance(status, int) else 0


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. A command returns a status only if it is not 0."""
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        from widemargin_service.cli.output import abandon_output

        abandon_output()
        return CLOSED_PIPE
    except (CycloptsError, InputError) as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    except MemoryError as error:
        message = f"out of memory. {error}"
    print("error:", " ".join(with_flags(message).strip().splitlines()), file=sys.stderr)
    return BAD_INPUT


def _repeat_lost_signal(lost: sys.UnraisableHookArgs) -> None:
    """Python drops what a signal raises within a finaliser or a callback, and the job would then run to its end."""
    if number := {KeyboardInterrupt: signal.SIGINT, SystemExit: signal.SIGTERM}.get(lost.exc_type):
        threading.Timer(0.01, _thread.interrupt_main, [number]).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    sys.unraisablehook = _repeat_lost_signal
    # Full collections, as the libraries load and at exit, only walk their lasting objects, and slow a small job.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    defer("scipy.stats")  # scikit-learn imports it, which takes a small `train` from 0.96 s to 1.22.
    status = run()
    gc.freeze()
    sys.exit(status)
