"""Effects against Shapley's definition, applied to raw rows through the model's public methods."""

import math
import pickle
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as changed
from scipy.sparse import csr_array, random_array

import widemargin
from tests.service.harness import as_model
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import to_dense
from widemargin.model.explanations import quadrature
from widemargin.model.explanations.coalitions import coalition_count, coalition_effects
from widemargin.model.explanations.game import Game
from widemargin.model.inputs import Inputs
from widemargin.model.schema import Schema

WORDS = ["prize", "free", "claim", "lunch", "meeting", "tomorrow", "please", "call", "today", "thanks"]
CELLS = {
    "number": st.none() | st.floats(-1e6, 1e6),
    "flag": st.none() | st.booleans(),
    "category": st.sampled_from(["red", "green", "blue", "unseen", None]),
    "date": st.none() | st.datetimes(pd.Timestamp("2020-01-01"), pd.Timestamp("2030-01-01")).map(str),
    "text": st.lists(st.sampled_from([*WORDS, "zebra"]), max_size=5).map(" ".join),
    "vector": st.lists(st.floats(-5, 5), min_size=3, max_size=3),
}


def score_of(model, rows, label):
    if model.decision.task == "regression":
        return model.predict(rows)
    if model.expansion.kernel.name == "linear" and len(model.classes) == 2:
        # One wild number makes scores so large that, in float64, their differences lose the other columns' last digits.
        features = to_dense(model.inputs.from_rows(rows)).astype(np.longdouble)
        outputs = features @ to_dense(model.expansion.linear_weights()).T + model.expansion.intercepts
        return model.decision.scores(outputs)
    scores = model.decision_function(rows)
    return scores if scores.ndim == 1 else scores[:, list(model.classes).index(label)]


def shapley(score, row, reference):
    """`row` and `reference` are dicts. Only the names that differ are players."""
    names = [name for name in reference if row[name] != reference[name]]
    coalitions = list(product((0, 1), repeat=len(names)))
    rows = [reference | {name: row[name] for name, joins in zip(names, c, strict=True) if joins} for c in coalitions]
    values, effects = dict(zip(coalitions, score(rows), strict=True)), dict.fromkeys(reference, 0.0)
    for coalition, (at, name) in product(coalitions, enumerate(names)):
        if not coalition[at]:
            gain = values[(*coalition[:at], 1, *coalition[at + 1 :])] - values[coalition]
            effects[name] += gain / (len(names) * math.comb(len(names) - 1, sum(coalition)))
    return values[coalitions[0]], list(effects.values())


def assert_exact(model, row, tolerance=1e-9):
    label, explanation = model.predict([row])[0], model.explain([row])
    baseline, effects = shapley(lambda rows: score_of(model, rows, label), row, model.typical_row)
    assert explanation.method == "exact" and explanation.columns == list(model.typical_row)
    assert explanation.baseline[0] == pytest.approx(baseline, abs=tolerance)
    assert explanation.effects[0] == pytest.approx(effects, abs=tolerance, rel=1e-9)


def assert_adds_up(model, rows):
    explanation, labels = model.explain(rows), model.predict(rows)
    scores = [score_of(model, rows[[at]], label)[0] for at, label in enumerate(labels)]
    assert explanation.baseline + explanation.effects.sum(axis=1) == pytest.approx(scores, abs=1e-9)
    return explanation


def named(values):
    return {str(at): float(value) for at, value in enumerate(values)}


@cache
def table_model(kind, kernel, class_count, has_text=True):
    generator, count = np.random.default_rng(0), 90
    frame = pd.DataFrame(
        {
            "number": np.where(generator.random(count) < 0.1, np.nan, generator.normal(size=count)),
            "flag": generator.random(count) < 0.4,
            "category": generator.choice(["red", "green", "blue"], count),
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(9000, size=count), "h"),
            "text": [" ".join(generator.choice(WORDS, 4)) for _ in range(count)],
            "vector": generator.normal(size=(count, 3)).tolist(),
        }
    )
    signal = frame.number.fillna(0) + frame.flag + 6 * frame.text.str.contains("prize")
    if kind != "one-class":
        frame["y"] = pd.qcut(signal.rank(), class_count, labels=list("abc"[:class_count])) if class_count else signal
    options = ({"text": "text"} if has_text else {"drop": "text"}) | ({"kernel": kernel} if kernel else {})
    model = widemargin.train(frame, None if kind == "one-class" else "y", model=kind, **options)
    return replace(model, expansion=replace(model.expansion, single_precision=False))


@pytest.mark.parametrize(
    "recipe",
    [
        ("svc", "rbf", 2),
        ("svc", "laplacian", 2),
        ("svc", "laplacian", 3),
        ("svc", "linear", 2),
        ("svc", "poly", 2),
        ("linear-svc", None, 3),
        ("svr", "rbf", 0, False),
        ("one-class", "rbf", 0, False),
    ],
    ids=str,
)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(row=st.fixed_dictionaries(CELLS))
def test_every_kind_of_column_is_one_player(recipe, row):
    assert_exact(table_model(*recipe), row)


def numeric_model(estimator, width, class_count=2, count=150):
    X = np.random.default_rng(0).normal(size=(count, width))
    y = X[:, :class_count].argmax(axis=1) if class_count else X[:, 0] * X[:, 1] + X[:, 2]
    return as_model(estimator.fit(X, y)), X


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("gamma", [1e-4, 1.0, 30.0, 1e5])
def test_factors_may_underflow(kernel, gamma):
    model, X = numeric_model(widemargin.SVC(kernel=kernel, gamma=gamma), 7)
    for row in X[0], X[1] + 1e-3, X[2] * [1, 1, 1e150, 1, 1, 1, 1]:
        assert_exact(model, named(row), 1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_sparse_rows_and_indices_that_training_never_had(kernel):
    X = random_array((120, 3000), density=0.003, rng=0, format="csr")
    model = as_model(widemargin.SVC(kernel=kernel, gamma=0.5).fit(X, np.arange(120) % 2))
    model = replace(model, inputs=Inputs(Schema("sparse", 3000)))
    row = model.typical_row | dict(zip(map(str, X[[0]].indices[:6]), X[[0]].data, strict=False))
    assert not any(model.typical_row.values())
    assert_exact(model, row)
    wider = [row | {"4000": 0.7}]
    explanation = model.explain(wider)
    baseline, effects = shapley(model.decision_function, wider[0], model.typical_row | {"4000": 0.7})
    assert explanation.baseline[0] == pytest.approx(baseline) and explanation.effects[0] == pytest.approx(effects[:-1])
    assert not model.explain(csr_array((1, 3000))).effects.any()


@pytest.mark.parametrize(
    "rules", [{"target_scale": 40.0, "target_shift": 7.0}, {"target_transform": "log"}, {"target_low": 0.0}]
)
def test_a_regression_is_explained_in_the_targets_units(rules):
    for width in 5, 14:
        model, X = numeric_model(widemargin.SVR(), width, 0)
        model = replace(model, decision=changed(model.decision, **rules))
        method = assert_adds_up(model, X[:20]).method
        assert method == ("exact" if width == 5 or "target_scale" in rules else "rescaled")
        if width == 5:
            assert_exact(model, named(X[0]))


def test_rescaled_effects_are_in_proportion_to_the_exact_ones():
    plain, X = numeric_model(widemargin.SVR(), 14, 0)
    model = replace(plain, decision=changed(plain.decision, target_transform="log"))
    exact = plain.explain(X[:9])
    slopes = (model.predict(X[:9]) - np.exp(exact.baseline)) / exact.effects.sum(axis=1)
    assert model.explain(X[:9]).effects == pytest.approx(exact.effects * slopes[:, None])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_votes_are_shared_as_their_pairs_effects_are(kernel):
    model, X = numeric_model(widemargin.SVC(kernel=kernel), 12, 4)
    row, typical = named(X[3]), model.typical_row
    row |= {name: typical[name] for name in list(row)[6:]}
    pairs = replace(model, decision=changed(model.decision, pair_scores=True))
    own, (start, end), votes, sums = model.predict([row])[0], pairs.decision_function([typical, row]), 0, 0
    for pair, classes in enumerate([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]):
        if own in classes:
            sign = 1 if own == classes[0] else -1
            effects = sign * np.array(
                shapley(lambda rows, p=pair: pairs.decision_function(rows)[:, p], row, typical)[1]
            )
            votes, sums = votes + effects / abs(effects.sum()) * (start[pair] * end[pair] < 0), sums + effects
    rest = np.diff(model.decision_function([typical, row])[:, own])[0] - votes.sum()
    assert model.explain([row]).effects[0] == pytest.approx(votes + sums * rest / sums.sum(), abs=1e-9)
    assert assert_adds_up(model, X[:20]).method == "rescaled"
    assert np.array_equal(pairs.explain(X[:5]).effects, model.explain(X[:5]).effects)


def test_other_kernels_get_a_seeded_estimate():
    model, X = numeric_model(widemargin.SVC(kernel="poly", coef0=1), 11)
    explanation = assert_adds_up(model, X[:4])
    exact = shapley(model.decision_function, named(X[3]), model.typical_row)[1]
    assert explanation.method == "sampled"
    assert explanation.effects[3] == pytest.approx(exact, abs=0.03 * np.abs(exact).max())
    assert np.array_equal(model.explain(X[3:4]).effects[0], explanation.effects[3])


@pytest.mark.parametrize("gamma", [0.002, 0.02, 0.3])
def test_fewer_nodes_lose_nothing_on_a_wide_table(gamma):
    model, X = numeric_model(widemargin.SVC(), 500, count=40)
    vectors = model.expansion.vectors.astype(np.float64)
    model = replace(model, expansion=replace(model.expansion, kernel=Kernel("rbf", gamma), single_precision=False))
    row, typical = vectors[0] + 0.01 * X[1], np.array(list(model.typical_row.values()))
    a, b = (np.exp(-gamma * (vectors - each) ** 2) for each in (row, typical))
    exact = 0
    for node, weight in zip(*np.polynomial.legendre.leggauss(250), strict=True):
        factors = b + (a - b) * (node + 1) / 2
        exact += weight / 2 * model.expansion.coefficients @ ((a - b) * factors.prod(axis=1, keepdims=True) / factors)
    assert model.explain(row[None]).effects == pytest.approx(exact, abs=1e-11)


@pytest.mark.parametrize("count", [30, 500, 3000])
def test_the_error_bound_holds_where_the_integral_is_known(count):
    starts, nodes, weights, limits = quadrature.rules_for(count)
    assert limits[-1] >= count or 2 * (starts[-1] - starts[-2]) >= count
    for first, last, limit in zip(starts, starts[1:], limits, strict=False):
        if (fall := min(1, limit / count)) > 1e-9:
            exact = (1 if fall == 1 else -math.expm1((count + 1) * math.log1p(-fall))) / (fall * (count + 1))
            found = weights[first:last] @ np.exp(count * np.log1p(-fall * nodes[first:last]))
            assert found == pytest.approx(exact, abs=10 * quadrature.LARGEST_ERROR)  # Rounding has its share.


def test_float32_and_compacted_models_add_up_to_the_scores_that_they_serve():
    model, X = numeric_model(widemargin.SVC(), 6, count=3000)
    assert model.expansion.single_precision
    for each in model, widemargin.compact(model, X, X[:, :2].argmax(axis=1), max_vectors=40):
        assert_adds_up(each, X[:10])
        assert_exact(each, named(X[0]), 1e-3)


def test_a_row_is_explained_alike_in_any_batch_and_on_any_threads():
    model, X = numeric_model(widemargin.SVC(), 12)
    together = model.explain(X, n_jobs=2).effects
    assert np.array_equal(together[7], pickle.loads(pickle.dumps(model)).explain(X[7:8], n_jobs=1).effects[0])
    assert model.explain(X[:0]).effects.shape == (0, 12)


@pytest.mark.parametrize("recipe", [("svc", "rbf", 2), ("svc", "linear", 2), ("svc", "poly", 2)], ids=str)
def test_the_word_that_decides_weighs_most(recipe):
    model = table_model(*recipe)
    rows = [model.typical_row | {"text": text} for text in ("please call today PRIZE zebra", "")]
    words, empty = model.explain(rows).words["text"]
    assert set(words) == {"please", "call", "today", "prize"} and empty == {}
    assert max(words, key=words.get) == "prize" and words["prize"] > 0


def test_the_estimate_has_a_bounded_cost_however_many_columns_differ():
    scored, weights = [], np.random.default_rng(0).normal(size=5000)
    game = Game(np.arange(5000), np.ones(5000), np.zeros(5000), np.arange(5001))
    effects = coalition_effects(game, lambda rows: scored.append(len(rows)) or rows @ weights)
    assert sum(scored) <= coalition_count(5000) and effects.sum() == pytest.approx(weights.sum())
    assert np.corrcoef(effects, weights)[0, 1] > 0.3


def test_a_row_with_too_many_values_is_refused():
    model, _ = numeric_model(widemargin.SVC(), 3)
    with pytest.raises(widemargin.InputError, match="cannot be explained"):
        replace(model, inputs=Inputs(Schema("sparse", 3))).explain(csr_array(np.ones((1, 140_000))))


def test_several_targets_are_refused():
    model = as_model(widemargin.KernelRidge().fit([[0.0], [1.0]], [[0, 1], [1, 0]]))
    with pytest.raises(widemargin.InputError, match="no explanation; it needs a single target"):
        model.explain([[0.5]])
