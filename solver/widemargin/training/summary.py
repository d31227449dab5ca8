"""A model and its scores in words, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from widemargin.model.decision import Decision
from widemargin.model.model import Model
from widemargin.model.record import Margins
from widemargin.text import listed, shown

type Summary = dict[str, list[tuple[str, str]]]
"""Names and values under headings."""

SCORE_HEADINGS = {"test": "Test", "cv": "Cross-validation", "holdout": "Held-out estimate", "search": "Search"}


def rounded(spread: float) -> str:
    """Two figures, with no exponent for hundreds or thousands."""
    return f"{float(f'{spread:.2g}'):g}"


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_shown(item)}" for name, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def score_summary(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    spreads = {name: f" ± {rounded(spread)}" for name, spread in summary.get("std", {}).items()}
    texts = {name: _shown(value) + spreads.get(name, "") for name, value in summary.items()}
    baseline = summary.get("baseline", {})
    width = max((len(texts[name]) for name in baseline if name in texts), default=0)
    return [
        (name, f"{text:{width}}  baseline {_shown(baseline[name])}" if name in baseline else text)
        for name, text in texts.items()
        if name not in ("std", "baseline")
    ]


def scores_summary(model: Model) -> Summary:
    recorded = {heading: model.record.provenance.get(key) for key, heading in SCORE_HEADINGS.items()}
    return {heading: score_summary(scores) for heading, scores in recorded.items() if isinstance(scores, Mapping)}


def importance_summary(model: Model) -> Summary:
    if (importance := model.record.importance) is None:
        return {}
    falls = list(importance.columns.items())
    largest = max(falls[0][1], 1e-9)
    rows = [
        (name, f"{round(fall, 3) + 0:6.3f}  {'#' * round(20 * fall / largest)}".rstrip()) for name, fall in falls[:10]
    ]
    how = f"the fall in {importance.score} when a column is shuffled among {importance.rows:,} held-out rows"
    return {"Importance": [*rows, ("measured as", how)]}


def _threshold(decision: Decision) -> str | None:
    if decision.task != "classification" or len(decision.classes) != 2:
        return None
    label = shown(decision.classes[decision.positive])
    if decision.probability:
        return f"{label} from a probability of {decision.probability_threshold:.4g}"
    return f"{label} where the output is {'above' if decision.positive else 'below'} {decision.threshold:.4g}"


def _predictions(decision: Decision) -> str | None:
    parts = {
        "learnt as the target's {}": decision.target_transform,
        "at least {:g}": decision.target_low,
        "at most {:g}": decision.target_high,
    }
    return ", ".join(text.format(value) for text, value in parts.items() if value is not None) or None


def model_summary(model: Model) -> Summary:
    record, decision, expansion = model.record, model.decision, model.expansion
    stored = f"{expansion.vectors.shape[0]:,} vectors of {expansion.width:,} features"
    about = {
        "kind": record.kind,
        "target": model.inputs.schema.target,
        "classes": listed(decision.classes) or None,
        "parameters": record.parameters or {"kernel": expansion.kernel.name},
        "probabilities": decision.probability
        and ("yes" if len(decision.classes) == 2 else f"yes; labels follow the {decision.label_by}"),
        "threshold": _threshold(decision),
        "predictions": _predictions(decision),
        "intervals": decision.interval and f"made to hold the truth for {100 * decision.interval.coverage:g}% of rows",
        "training rows": record.training_rows,
        "support vectors": record.support_vectors,
        "stored": f"{stored}, scored in {'float32' if expansion.single_precision else 'float64'}",
        "compaction": record.compaction and record.compaction.summary,
    }
    return {"Model": [(name, _shown(value)) for name, value in about.items() if value is not None]}


def solver_summary(model: Model) -> Summary:
    record, decision, sections = model.record, model.decision, {}
    if solved := record.convergence:
        sections["Solver"] = [
            ("stop", f"{solved.stop}, after {solved.iterations:,} steps"),
            ("KKT gap", f"{solved.kkt_gap:.3g}"),
            ("objective", f"{solved.objective:.10g}"),
        ]
    if record.margins:
        sections["Margins"] = _margin_summary(record.margins, decision.target_scale, len(decision.classes) > 2)
    return sections


def _margin_summary(margins: Margins, target_scale: float, has_pairs: bool) -> list[tuple[str, str]]:
    edge = "margin" if margins.epsilon is None else "tube"
    about = {
        "narrowest geometric margin" if has_pairs else "geometric margin": margins.geometric_margin,
        "tube's half-width": None if margins.epsilon is None else margins.epsilon * target_scale,
        "primal objective": f"{margins.primal_objective:.10g}",
        "duality gap": f"{margins.duality_gap:.3g}",
        f"rows on the {edge}": margins.rows_on,
        "rows inside it": margins.rows_inside,
        "rows beyond it": margins.rows_beyond,
        "counted": "once in each of a row's pairs of classes" if has_pairs else None,
    }
    return [(name, _shown(value)) for name, value in about.items() if value is not None]


def input_summary(model: Model) -> Summary:
    schema = model.inputs.schema
    columns = [(column.name, column.expects()) for column in schema.columns]
    kind = "numbers, and an absent index is 0" if schema.source == "sparse" else "numbers"
    return {"Inputs": columns or [(f"{schema.name(0)} to {schema.name(schema.width - 1)}", kind)]}


def provenance_summary(model: Model) -> Summary:
    rows = [(name, _shown(value)) for name, value in model.record.provenance.items() if name not in SCORE_HEADINGS]
    return {"Provenance": rows} if rows else {}
