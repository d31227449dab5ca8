import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import widemargin
from tests.publishing.exports import CUSTOMER, export
from widemargin.errors import ModelWithheldError
from widemargin.publishing.gate import Gate
from widemargin.publishing.versions import VersionStore
from widemargin.text import listed
from widemargin_service.cli.main import run


@pytest.fixture
def job(tmp_path, monkeypatch, capsys):
    """Publishes an export by the command, and returns its JSON result. A withheld one must leave the versions alone."""
    monkeypatch.chdir(tmp_path)

    def publish(frame, options="", status=0, **writing):
        before = list(VersionStore("churn").files())
        if isinstance(frame, str):
            Path("export.csv").write_text(frame)
        else:
            frame.to_csv("export.csv", index=False, **writing)
        found = run(["train", "export.csv", "--publish=churn", "--json", *options.split()])
        out, err = capsys.readouterr()
        assert found == status, err
        assert (list(VersionStore("churn").files()) == before) == bool(status)
        return json.loads(out)

    return publish


def served():
    return VersionStore("churn").served().model


def shuffled_labels(frame):
    return frame.assign(churned=np.random.default_rng(0).permutation(frame.churned))


def test_a_reordered_export_with_a_new_column_changes_nothing_for_callers(job):
    job(export(1))
    frame = export(2).assign(region=["north", 7] * 400).rename(columns={"spend": "Spend"})
    result = job(frame[["churned", "Spend", "region", "tenure", "plan"]])
    assert served().inputs.schema.names == ("tenure", "spend", "plan")
    assert served().predict([CUSTOMER]) == ["yes"]
    assert "left out 'region', which version 1 does not use; to start afresh, pass --new-schema" in result["notes"]
    Path("rows.csv").write_text("30,70,basic\n70,30,pro\n")
    assert run(["predict", "churn/2.wm", "rows.csv", "--out=answers.csv"]) == 0
    assert pd.read_csv("answers.csv").prediction.tolist() == ["yes", "no"]
    job(export(3)[["spend", "tenure", "churned"]], "--new-schema")
    assert served().inputs.schema.names == ("spend", "tenure")


def test_with_fewer_groups_than_the_usual_folds_each_is_held_out_alone(job):
    options, sites = "--target churned --group site", ["north", "south", "east", "west"] * 200
    assert job(export(1).assign(site=sites), options)["cv"]["folds"] == 4
    assert "scores worse" in job(shuffled_labels(export(2)).assign(site=sites), options, status=3)["withheld"]


def test_a_model_with_no_score_does_not_replace_a_served_one(job):
    options = "--target churned --group site"
    job(export(1).assign(site=["north", "south"] * 400), options)
    one_site = export(2).assign(site="north")
    assert "no score could be measured" in job(one_site, options, status=3)["withheld"]
    job(one_site, f"{options} --allow-worse")


def test_each_column_keeps_its_kind_whatever_the_new_values_suggest(job):
    first = export(1).assign(zone=["1", "y", "x", "z"] * 200, visits=np.arange(800) % 5, paid=["t", "f"] * 400)
    job(first, "--target churned")
    job(export(2).assign(zone=[1, 2, 3, 4] * 200, visits=np.arange(800) % 2, paid=1))
    assert [column.role for column in served().inputs.schema.columns[3:]] == ["categorical", "numeric", "flag"]
    assert "'visits' is now of another kind" in job(first, "--categorical visits", 3)["withheld"]


@pytest.mark.parametrize(
    ("damage", "reason", "override"),
    [
        (lambda frame: frame.drop(columns="spend"), "version 1 needs 'spend'", "--new-schema"),
        (lambda frame: frame.assign(spend=None), "'spend', but it was left out (it is empty)", "--new-schema"),
        (lambda frame: frame.replace({"yes": "left"}), "the classes changed", "--new-schema"),
        (lambda frame: frame[:160], "from 800 in version 1 to 160", "--allow-worse"),
        (shuffled_labels, "scores worse beyond noise", "--allow-worse"),
        (lambda frame: frame.assign(spend=0), "scores worse beyond noise", "--allow-worse"),
    ],
)
def test_a_damaged_export_is_withheld_until_it_is_overridden(job, damage, reason, override):
    job(export(1))
    result = job(damage(export(2)), status=3)
    assert result["model"] is None and reason in result["withheld"] and result["withheld"].endswith(override)
    job(damage(export(2)), override)


def test_a_worse_model_or_one_without_probabilities_is_withheld(job):
    job(export(1), "--probability")
    assert "'probabilities'" in job(export(2), status=3)["withheld"]
    assert "on 800 rows that neither was" in job(export(2), "--probability --gamma 300", 3)["withheld"]
    assert "that version 1 recorded" in job(export(1), "--probability --gamma 300", 3)["withheld"]
    export(9).to_csv("test.csv", index=False)
    assert "on 800 rows that neither" in job(export(1), "--probability --gamma 300 --test test.csv", 3)["withheld"]


def test_rows_that_the_served_version_has_memorised_give_it_no_advantage(job):
    first, memorising = export(1), "--C 1000 --gamma 20"
    honest = job(first, memorising)["cv"]["accuracy"]
    assert (served().predict(first) == first.churned).mean() > honest + 0.1
    grown = pd.concat([first, export(2, 100)])
    assert any("on 100 rows that neither was trained on" in note for note in job(grown, memorising)["notes"])
    assert any(
        "version 2 recorded" in note for note in job(grown.assign(spend=grown.spend + 0.01), memorising)["notes"]
    )


def test_ordinary_nights_are_published(tmp_path):
    for night in range(15):
        widemargin.train(export(night, 300), publish=tmp_path)
    assert len(VersionStore(tmp_path).files()) == 15


def test_a_pinned_version_is_the_one_to_answer_to(job):
    job(export(1))
    job(export(2)[["spend", "churned"]], "--new-schema")
    VersionStore("churn").pin(1)
    assert any("version 1 is pinned" in note for note in job(export(3))["notes"])
    assert widemargin.load("churn/3.wm").inputs.schema.names == ("tenure", "spend", "plan")


def test_unnamed_columns_that_change_places_are_withheld(job):
    frame = export(1).assign(spend=lambda frame: 100 * frame.spend)
    job(frame, header=False)
    assert "changed places" in job(frame[["spend", "tenure", "plan", "churned"]], status=3, header=False)["withheld"]
    assert "5 unnamed columns" in job(frame.assign(new=1), status=3, header=False)["withheld"]


def test_a_libsvm_file_keeps_its_width_and_first_index(job):
    def lines(seed, extra):
        rows = export(seed).itertuples()
        return "".join(f"{int(row.churned == 'yes')} {extra % f'1:{row.tenure} 2:{row.spend}'}\n" for row in rows)

    job(lines(1, "%s"))
    assert any("new features 0, 5" in note for note in job(lines(2, "0:1 %s 5:1"))["notes"])
    assert served().predict([[30, 70], [70, 30]]).tolist() == [1, 0]


def test_python_answers_to_the_same_gate_for_a_regression(tmp_path):
    def frame(seed):
        rows = export(seed)
        return rows.assign(churned=rows.spend - rows.tenure)

    widemargin.train(frame(1), publish=tmp_path, score="rmse")
    model = widemargin.train(frame(2).iloc[:, ::-1], publish=tmp_path, score="rmse")
    assert model.predict([[40, 60, "pro"]]) == pytest.approx(20, abs=2)
    with pytest.raises(ModelWithheldError, match=r"rmse is .* `allow_worse=True`"):
        widemargin.train(shuffled_labels(frame(3)), publish=tmp_path, score="rmse")
    with pytest.raises(ModelWithheldError, match="is for regression"):
        widemargin.train(export(3), publish=tmp_path, model="svc")
    assert list(VersionStore(tmp_path).files()) == [1, 2]


def test_evaluate_compares_two_models_by_hand(job, capsys):
    job(export(1))
    job(export(2)[["spend", "churned"]], "--new-schema")
    (test := export(3)).to_csv("test.csv", index=False)
    right = {n: (widemargin.load(f"churn/{n}.wm").predict(test) == test.churned).mean() for n in (1, 2)}
    for one, other, verdict, status in (2, 1, "worse", 3), (1, 2, "better", 0), (1, 1, "level", 0):
        assert run(["evaluate", f"churn/{one}.wm", "test.csv", f"--against=churn/{other}.wm", "--json"]) == status
        accuracy, auc = json.loads(capsys.readouterr().out)["against"]
        assert (accuracy["value"], accuracy["other"]) == pytest.approx((right[one], right[other]))
        assert accuracy["verdict"] == auc["verdict"] == verdict


def test_a_threshold_stays_about_the_same_class_when_the_other_becomes_the_rarer(job):
    def night(seed, leaving):
        frame = export(seed)
        risk = (frame.spend - frame.tenure + np.random.default_rng(9).normal(0, 12, 800)).rank(pct=True)
        return frame.assign(churned=np.where(risk > 1 - leaving, "leave", "stay"))

    assert job(night(1, 0.48), "--threshold 0.3")["positive"] == "leave"
    assert job(night(2, 0.52), "--threshold 0.3")["positive"] == "leave"
    assert job(night(2, 0.52), "--threshold 0.3 --positive stay --allow-worse")["positive"] == "stay"


def test_the_positive_class_of_a_version_with_no_score_is_kept(job):
    Path("churn").mkdir()
    widemargin.train(export(1), "churned", scale="standard", positive="no", out="churn/1.wm")
    assert not {"cv", "test"} & set(served().record.provenance)
    assert job(export(2))["positive"] == "no"


def mostly_staying(seed):
    """Unless one is chosen, the positive class is the first, which is the rarer."""
    frame = export(seed)
    return frame.assign(churned=np.where(frame.spend - frame.tenure > 8, "leave", "stay"))


def test_a_chosen_second_class_is_kept_from_a_version_with_no_score(job):
    Path("churn").mkdir()
    widemargin.train(mostly_staying(1), "churned", scale="standard", positive="stay", out="churn/1.wm")
    assert not {"cv", "test", "holdout"} & set(served().record.provenance)
    assert job(mostly_staying(2))["positive"] == "stay"


@pytest.mark.parametrize(("chosen", "kept"), [("stay", "stay"), ("leave", "leave"), (None, "leave")])
def test_an_imported_version_passes_on_only_a_positive_class_that_was_chosen(job, chosen, kept):
    first, second = (mostly_staying(seed).drop(columns="plan") for seed in (1, 2))
    fitted = FixedThresholdClassifier(LogisticRegression(), pos_label=chosen)
    Path("churn").mkdir()
    widemargin.from_sklearn(fitted.fit(first[["tenure", "spend"]], first.churned)).save("churn/1.wm")
    assert job(second, "--allow-worse")["positive"] == kept


@pytest.mark.parametrize(("chosen", "options"), [("stay", {"cv": 3}), ("leave", {"scale": "standard"})])
def test_a_file_that_does_not_name_its_positive_class_keeps_one_that_it_shows(job, chosen, options):
    model = widemargin.train(mostly_staying(1), "churned", positive=chosen, **options)
    del model.record.provenance["positive"]
    Path("churn").mkdir()
    model.save("churn/1.wm")
    assert Gate(1, served(), None).positive == ["leave", "stay"].index(chosen)


def test_a_new_positive_class_is_not_held_to_the_recall_of_the_other(job):
    frame = export(1).assign(churned=lambda rows: rows.churned.where(rows.spend > 60, "no"))
    job(frame, "--score recall --threshold 0.1 --positive no")
    job(frame, "--score recall --threshold 0.9 --positive yes")
    job(frame, "--score recall --threshold 0.1 --positive no")
    assert not run(["evaluate", "churn/2.wm", "export.csv", "--against", "churn/3.wm", "--score", "recall"])


@pytest.mark.parametrize("seed", [1, 2])
def test_labels_that_changed_places_are_withheld(job, seed):
    job(export(1))
    swapped = export(seed).replace({"churned": {"yes": "no", "no": "yes"}})
    assert "the two labels seem to have changed places" in job(swapped, status=3)["withheld"]
    job(swapped, "--allow-worse")


def graded(seed, classes):
    frame = export(seed)
    return frame.assign(
        churned=pd.qcut(frame.spend - frame.tenure, classes, list("abcdefghijkl")[:classes]).astype(str)
    )


@pytest.mark.parametrize(("classes", "before", "after"), [(3, "ab", "ba"), (3, "abc", "bca"), (12, "cj", "jc")])
def test_labels_that_changed_places_among_more_classes_are_withheld(job, classes, before, after):
    job(graded(1, classes))
    job(graded(2, classes))
    swapped = graded(3, classes).replace({"churned": dict(zip(before, after, strict=True))})
    assert f"the labels {listed(before)} seem to have changed places" in job(swapped, status=3)["withheld"]
    job(swapped, "--allow-worse")


def test_a_shifted_column_is_not_taken_for_labels_that_changed_places(job):
    job(graded(1, 3))
    job(graded(2, 3).assign(spend=lambda rows: rows.spend + 15))


def test_a_target_in_new_units_gets_a_note(job):
    frame = export(1).assign(churned=lambda rows: rows.spend - rows.tenure / 3)
    job(frame)
    assert "if the target's units changed" in str(job(frame.assign(churned=frame.churned * 100))["notes"])
