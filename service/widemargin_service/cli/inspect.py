"""`widemargin inspect`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def inspect(model: Path, /, *, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show a model's parameters, margins, scores, inputs and origin.

    Parameters
    ----------
    model
        A model file.
    json
        Print one JSON object.
    """
    from widemargin.model.description import describe
    from widemargin.model.model import load
    from widemargin.training.facts import input_facts, model_facts, provenance_facts
    from widemargin_service.cli.output import print_facts, print_json

    loaded, size = load(model), model.stat().st_size
    if json:
        print_json(describe(loaded) | {"file_bytes": size})
    else:
        facts = model_facts(loaded) | input_facts(loaded) | provenance_facts(loaded)
        facts["Model"].append(("file size", f"{size:,} bytes"))
        print_facts(facts)
