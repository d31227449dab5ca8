import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import LinearSVC

from tests.oracles import class_data
from widemargin.model.curves import Calibration, Interval
from widemargin.model.decision import Decision

THREE = ("a", "b", "c")


def test_with_an_output_for_each_class_the_largest_wins_and_a_tie_goes_to_the_first():
    decision = Decision("classification", THREE, per_class=True, probability="softmax")
    outputs = np.array([[-1.0, 1, -1], [0, 3, 3], [-1e308 / 2, 0, 1e308 / 2]])
    winners = decision.winners(outputs)
    assert winners.tolist() == [1, 1, 2]
    assert decision.margins(outputs, winners)[:2].tolist() == [1, 0]
    assert decision.margins(outputs[:1], np.array([0])).tolist() == [-1]
    odds = np.array([[1, np.e**2, 1], [1, np.e**3, np.e**3], [0, 0, 1]])
    np.testing.assert_allclose(decision.probabilities(outputs), odds / odds.sum(axis=1, keepdims=True))


def test_several_targets_are_all_scaled():
    decision = Decision("regression", target_count=2, target_scale=2, target_shift=1)
    assert decision.output_count == 2
    assert decision.scores(np.array([[1.0, 2]])).tolist() == [[3, 5]]


@pytest.mark.parametrize(
    ("task", "fields", "message"),
    [
        ("classification", {"classes": THREE[:2], "per_class": True}, "three classes"),
        ("classification", {"classes": THREE, "per_class": True, "break_ties": True}, "no rule for pairs"),
        ("classification", {"classes": THREE, "probability": "softmax", "pair_scores": True}, "softmax"),
        ("classification", {"classes": THREE, "cutoff": 0.5}, "cutoff"),
        ("classification", {"classes": THREE, "probability": "mean", "label_by": "probability"}, "ensemble"),
        ("classification", {"classes": THREE, "probability": "mean", "members": (Decision("regression"),)}, "members"),
        ("classification", {"classes": THREE, "per_class": True, "probability": "coupled"}, "softmax"),
        ("classification", {"classes": THREE, "per_class": True, "probability": "softmax", "slopes": (1,)}, "none"),
        ("classification", {"classes": THREE, "target_count": 2}, "2 targets"),
        ("classification", {"classes": THREE, "probability": "recalibrated"}, "ensemble"),
        (
            "classification",
            {"classes": THREE, "probability": "recalibrated", "members": (Decision("regression"),) * 2},
            "only one",
        ),
        ("regression", {"target_count": 0}, "0 targets"),
    ],
)
def test_contradictions_are_refused(task, fields, message):
    with pytest.raises(ValueError, match=message):
        Decision(task, **fields)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    "fields",
    [
        {"probability": "sigmoid", "slopes": (2.0,), "offsets": (-1.0,)},
        {"probability": "calibrated", "calibrations": (Calibration((-1, 0, 1, 2), (0.1, 0.3, 0.3, 0.9)),)},
        {"probability": "calibrated", "calibrations": (Calibration((-1, 0, 1), (-3, 0, 0.5), log_odds=True),)},
    ],
)
def test_labels_probabilities_and_scores_share_one_threshold(fields, positive):
    decision = Decision("classification", THREE[:2], positive=positive, **fields)
    decision = replace(decision, threshold=decision.threshold_at(0.3))
    outputs = np.linspace(-4, 4, 801)[:, None]
    winners = decision.winners(outputs)
    assert ((winners == positive) == (decision.probabilities(outputs)[:, positive] >= 0.3)).all()
    assert (winners == (decision.scores(outputs) >= 0)).all()
    assert decision.probability_threshold == 0.3


def test_curves_give_the_probabilities_of_isotonic_calibrators():
    X, y = class_data(300, 3, classes=3)
    peer = CalibratedClassifierCV(LinearSVC(), method="isotonic", ensemble=False).fit(X, y)
    (fitted,) = peer.calibrated_classifiers_
    curves = tuple(Calibration(tuple(c.X_thresholds_), tuple(c.y_thresholds_)) for c in fitted.calibrators)
    decision = Decision("classification", THREE, per_class=True, probability="calibrated", calibrations=curves)
    outputs = fitted.estimator.decision_function(3 * X)
    np.testing.assert_allclose(decision.probabilities(outputs), peer.predict_proba(3 * X), atol=1e-12)


def test_a_prediction_is_scaled_then_transformed_then_clipped():
    interval = Interval(0.9, (1, 9), (2, 4), (1, 3))
    decision = Decision(
        "regression", target_scale=2, target_transform="sqrt", target_low=0, target_high=30, interval=interval
    )
    outputs = np.array([[-1.0], [1.5], [1e200]])
    assert decision.scores(outputs).tolist() == [0, 9, 30]
    assert decision.intervals(outputs).tolist() == [[0, 1], [5, 12], [26, 30]]
    assert decision.outputs_for(np.array([9.0])).tolist() == [1.5]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Calibration((0, 0), (0.1, 0.2)),
        lambda: Calibration((0, 1, 2), (0.1, 0.3, 0.2)),
        lambda: Calibration((0, 1), (0.1, 2)),
        lambda: Calibration((0,), (0,), log_odds=True),
        lambda: Interval(0.9, (0, 1), (1,), (1, 1)),
        lambda: Interval(0.9, (0,), (-1,), (1,)),
        lambda: Decision("classification", THREE, threshold=1),
        lambda: Decision("classification", THREE[:2], probability="calibrated"),
        lambda: Decision("classification", THREE[:2], target_low=0),
        lambda: Decision("regression", target_low=1, target_high=0),
    ],
)
def test_faulty_curves_and_rules_are_refused(build):
    with pytest.raises(ValueError, match=r"need|must|only"):
        build()
