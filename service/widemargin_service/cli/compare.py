"""`widemargin compare`."""

from dataclasses import replace
from typing import Annotated, Any

from cyclopts import Parameter

from widemargin.errors import InputError
from widemargin_service.cli.options import Columns, DataFile, Repeated, Size, Validation, plan_options
from widemargin_service.cli.reading import Reading


def compare(
    data: DataFile,
    /,
    *,
    model: str | None = None,
    only: Annotated[list[str] | None, Repeated] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    columns: Columns = Columns(),  # noqa: B008 (The groups are frozen.)
    validation: Validation = Validation(),  # noqa: B008
    size: Size = Size(),  # noqa: B008
    reading: Reading = Reading(),  # noqa: B008
) -> None:
    """Cross-validate every kind of model that suits the target, on the same folds, and list them best first.

    Parameters
    ----------
    data
        A table or a LIBSVM file, or - for standard input.
    model
        Says what the target is: svc for classes, svr for a quantity. All kinds for that task are compared.
    only
        Compare just this kind. May be repeated.
    json
        Print one JSON object.
    """
    from widemargin.estimators.kinds import KINDS, kind_named
    from widemargin.training.comparison import measure
    from widemargin.training.planning import cluster_of, introduce, plan_of, training_data
    from widemargin_service.cli.output import print_json
    from widemargin_service.cli.progress import listening

    chosen = [kind_named(name) for name in dict.fromkeys(only or ())]
    with cluster_of(validation.cluster), listening() as listener:
        named = model or next(iter(only or ()), None)
        rows, first = training_data(data, named, columns.target, columns.recipe(), reading.options())
        if other := [kind.name for kind in chosen if kind.task != rows.task]:
            raise InputError(f"{other[0]} is not for {rows.task}, so it cannot be compared with {first.name}")
        plan = plan_of(first, {}, **plan_options(validation, size))
        kinds = chosen or [k for k in KINDS.values() if k.task == rows.task]
        score = plan.score
        introduce(rows, plan, listener)
        results = [measure(rows, replace(plan, kind=kind), listener) for kind in kinds]
    scored = sorted((r for r in results if "cv" in r), key=lambda r: r["cv"][score.name], reverse=not score.is_loss)
    refused = [result for result in results if "cv" not in result]
    if not scored:
        raise InputError(refused[0]["error"])
    if json:
        print_json({"score": score.name, "models": scored + refused})
        return
    table = [("kind", score.name, "vectors", "file kB", "fit s", "µs/prediction", "")]
    table += [_line(result, score.name) for result in scored]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for kind, *figures, remark in table:
        aligned = map(str.rjust, figures, widths[1:-1], strict=True)
        print(kind.ljust(widths[0]), *aligned, *filter(None, [remark]), sep="  ")
    for result in refused:
        print(f"{result['kind']} was not trained: {result['error']}")


def _line(result: dict[str, Any], score: str) -> tuple[str, str, str, str, str, str, str]:
    from widemargin.training.summary import rounded

    spread = result["cv"]["std"].get(score)
    return (
        result["kind"],
        f"{result['cv'][score]:#.5g}" + ("" if spread is None else f" ± {rounded(spread):6}"),
        f"{result['vectors']:,}",
        f"{result['file_bytes'] / 1e3:,.1f}",
        f"{result['fit_seconds']:.3f}",
        f"{result['seconds_per_prediction'] * 1e6:.2f}",
        "" if result["converged"] else "did not converge",
    )
