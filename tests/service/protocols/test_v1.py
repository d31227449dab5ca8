import gzip
import json
import zlib

import numpy as np
import pytest

from tests.service.harness import FLOWERS, IRIS, SPECIES, error_of, models

PATH = "/v1/models/iris:predict"
BODY = json.dumps({"instances": FLOWERS.tolist()})


def test_positional_rows(server):
    response = server.predict("iris", FLOWERS.tolist())
    assert (response.status_code, response.json()) == (200, {"predictions": SPECIES})
    assert response.headers["x-model-version"] == "1"


@pytest.mark.parametrize("copies", [0, 1, 200], ids=["shared", "on the loop", "on a thread"])
def test_outputs_equal_the_librarys_at_every_size(server, copies):
    model, rows = models()["iris"], np.vstack([FLOWERS, *[IRIS.data + 1e-3 * np.pi] * copies])
    assert server.predict("iris", rows.tolist(), outputs=["scores", "probabilities"]).json() == {
        "predictions": model.predict(rows).tolist(),
        "scores": model.decision_function(rows).tolist(),
        "probabilities": model.predict_proba(rows).tolist(),
        "classes": SPECIES,
    }


def test_named_rows_in_any_order_with_extras_and_nulls(server):
    rows = [{"body_mass_g": 3750, "island": "Dream", "id": [1]}, {"island": "Biscoe", "body_mass_g": None}]
    assert server.predict("birds", rows).json() == {"predictions": ["Adelie", "Gentoo"]}
    assert "body_mass_g" in error_of(server.predict("birds", [{"island": "Dream"}]), 400)


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [["Dream", 3750], ["Biscoe", 5000]]},
        {"inputs": {"island": ["Dream", "Biscoe"], "body_mass_g": [3750, 5000]}},
        {"instances": [{"island": ["Dream"], "body_mass_g": [3750]}, {"island": ["Biscoe"], "body_mass_g": [5000]}]},
        {"instances": [{"island": ["Dream", "Biscoe"], "body_mass_g": [3750, 5000]}]},
        {"instances": [[{"island": "Dream", "body_mass_g": 3750}], [{"island": "Biscoe", "body_mass_g": 5000}]]},
    ],
)
def test_the_layouts_that_kserves_server_takes(server, body):
    assert server.post("/v1/models/birds:predict", json=body).json() == {"predictions": ["Adelie", "Gentoo"]}


@pytest.mark.parametrize("copies", [1, 2000])
def test_a_row_of_one_value_needs_no_list(server, copies):
    assert server.predict("pets", [0, 1] * copies).json() == {"predictions": ["cat", "été"] * copies}


def test_sparse_rows_use_the_training_files_indices(server):
    assert server.predict("topics", [{"1": 1}, {"51": 1, "9999": 0.1}]).json() == {"predictions": [0, 1]}


def test_regression_and_novelty(server):
    assert server.predict("width", [[5, 3, 1]]).json() == {
        "predictions": models()["width"].predict([[5, 3, 1]]).tolist()
    }
    assert server.predict("novelty", [[5.8, 3, 4, 1.2], [50, 0, 0, 0]]).json() == {"predictions": [1, -1]}


def test_a_model_with_no_support_vectors(server):
    assert server.predict("flat", [[7]]).json()["predictions"] == [pytest.approx(0.3)]


@pytest.mark.parametrize("good_rows", [1, 400], ids=["small", "large"])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("[1, 2, NaN, 4]", ["column 2", "NaN"]),
        ("[1, 2, -Infinity, 4]", ["column 2", "infinity"]),
        ("[1, 2, 1e999, 4]", ["column 2", "infinity"]),
        ("[1, 2, null, 4]", ["column 2", "missing"]),
        ('[1, "two", 3, 4]', ["column 1", "expected a number"]),
        ("[1, {}, 3, 4]", ["column 1", "expected a number"]),
        ("[1, [2], 3, 4]", ["column 1", "expected a number"]),
        ("[1, 2, 3]", ["expected 4 values", "got 3"]),
        ("7", ["expected a list"]),
    ],
)
def test_a_bad_row_is_named(server, good_rows, row, expected):
    body = '{"instances": [' + "[5.1, 3.5, 1.4, 0.2], " * good_rows + row + "]}"
    message = error_of(server.post(PATH, content=body), 400)
    assert all(part in message for part in [f"row {good_rows}", *expected]), message


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", "not valid JSON"),
        (b'{"instances":\n [[1, 2,]]}', "line 2"),
        (b'{"instances": [["\xff"]]}', "not valid JSON"),
        (b'{"instances": [[NaN, "\\ud800"]]}', "not valid JSON"),
        (b"[[1, 2, 3, 4]]", "Expected `object`"),
        (b"{}", "instances"),
        (b'{"instances": []}', "no rows"),
        (b'{"inputs": {}}', "no rows"),
        (b'{"instances": [[1, 2, 3, 4]], "output": ["scores"]}', "'output'; did you mean 'outputs'"),
        (b'{"Outputs": ["scores"], "instances": [%s[1, 2, 3, 4]]}' % (b"[1, 2, 3, 4], " * 400), "'Outputs'"),
        (b'{"instances": [[[1], [2, 3]], 4]}', "row 0"),
        (b'{"instances": [[1, 2, 3, 4]], "outputs": ["odds"]}', "'scores'"),
    ],
)
def test_a_bad_body_is_explained(server, body, expected):
    assert expected in error_of(server.post(PATH, content=body), 400)


def test_other_unknown_keys_are_ignored(server):
    for extra in {"parameters": {"output": 1}}, {"trace": 7}:
        assert server.post(PATH, json=json.loads(BODY) | extra).json() == {"predictions": SPECIES}


def test_an_unknown_key_does_not_bring_in_the_slow_parser(invoke, monkeypatch):
    monkeypatch.delattr("widemargin_service.protocols.json_reader.json")
    assert invoke("iris", json.loads(BODY) | {"trace": 7}).json() == {"predictions": SPECIES}


def test_probabilities_need_a_model_that_has_them(server):
    assert "`probability=True`" in error_of(server.predict("pets", [[0]], outputs=["probabilities"]), 400)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(server, encoding):
    assert server.post(PATH, content=BODY.encode(encoding)).json() == {"predictions": SPECIES}


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_bodies(server, name, compress):
    body, headers = compress(BODY.encode()), {"Content-Encoding": name}
    assert server.post(PATH, content=body, headers=headers).json() == {"predictions": SPECIES}
    for damaged in body[:-6], body + b"x", BODY:
        assert name in error_of(server.post(PATH, content=damaged, headers=headers), 400)
    assert "gzip" in error_of(server.post(PATH, content=body, headers={"Content-Encoding": "br"}), 415)


@pytest.mark.parametrize("spaces", [0, 400_000], ids=["small", "large"])
def test_a_gzip_body_of_several_members(server, spaces):
    body = b"".join(gzip.compress(part.encode()) for part in (BODY[:9], "", BODY[9:], " " * spaces))
    assert server.post(PATH, content=body, headers={"Content-Encoding": "gzip"}).json() == {"predictions": SPECIES}


def test_a_chunked_body(server):
    assert server.post(PATH, content=(letter.encode() for letter in BODY)).json() == {"predictions": SPECIES}


def test_a_client_that_offers_http2_is_answered(server):
    """Java's HttpClient does so by default."""
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    for _ in range(2):
        assert server.post(PATH, content=BODY, headers=headers).json() == {"predictions": SPECIES}


def test_metadata_shows_the_schema_and_a_row_that_works(server):
    assert server.get("/v1/models").json() == {"models": sorted(models())}
    assert server.get("/v1/models/birds").json()["schema"]["columns"][0]["categories"] == ["Biscoe", "Dream"]
    for name in models():
        described = server.get(f"/v1/models/{name}").json()
        assert (described["name"], described["ready"], described["versions"]) == (name, True, ["1"])
        assert server.predict(name, [described["example"]], outputs=described["outputs"]).status_code == 200


def test_wrong_routes(server):
    assert "iris" in error_of(server.post("/predict", content=BODY), 400)
    assert "nobody" in error_of(server.predict("nobody", [[0]]), 404)
    assert "openapi.json" in error_of(server.get("/schema"), 404)
    for response, allowed in (server.get(PATH), "POST"), (server.post("/v1/models"), "GET"):
        assert error_of(response, 405) and allowed in response.headers["allow"]


def test_the_root_is_the_console_but_for_a_liveness_check(server):
    for headers in {"Accept": "text/html"}, {"User-Agent": "curl/8"}:
        assert server.get("/", headers=headers).text.startswith("<!doctype html>")
    assert server.get("/", headers={"Accept": "application/json"}).json() == {"status": "alive"}


def test_the_schema_covers_the_prediction_routes(server):
    document = server.get("/openapi.json").json()
    assert {"/predict", "/v1/models/{name}:predict", "/v2/models/{name}/infer", "/metrics"} <= document["paths"].keys()
    assert document["components"]["schemas"]["PredictRequest"]["properties"].keys() == {
        "instances",
        "inputs",
        "outputs",
    }
    assert document["paths"]["/v1/models"]["get"]["operationId"] == "V1ModelsListModels"
