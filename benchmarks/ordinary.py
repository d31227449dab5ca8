"""Ordinary problems: real data of 3,000 to 30,000 rows, at the parameters that a held-out quarter chose from a grid.

The solver was profiled on the development half alone. A data folder also holds suite/NAME.train.csv.xz and
suite/NAME.test.csv.xz, and tables/. The text embeddings are computed once, with a model from huggingface.co.
"""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize, scale

from benchmarks.cases import Case, Split, fashion, held_out

_ENCODER, _TEXTS_AT_ONCE = "Xenova/all-MiniLM-L6-v2", 32


def _frame(folder: Path, pattern: str, **options: Any) -> pd.DataFrame:
    return pd.concat([pd.read_csv(path, **options) for path in sorted(folder.glob(pattern))], ignore_index=True)


def table(pattern: str, target: Any, folder: Path, *, number: bool = False, drop: Sequence[str] = ()) -> Split:
    """Standardised numbers and one-hot categories, as a scikit-learn pipeline would give them."""
    header = {"header": None} if isinstance(target, int) else {}
    frame = _frame(folder, pattern, na_values=[" "], **header).drop(columns=list(drop))
    labels = frame.pop(target)
    if "datetime" in frame:
        frame["datetime"] = frame["datetime"].str[11:13]  # The hour, as a category.
    numbers, words = frame.select_dtypes("number"), frame.select_dtypes(exclude="number")
    rows = np.hstack([scale(numbers.fillna(numbers.median())), *([pd.get_dummies(words)] if words.size else [])])
    return held_out(np.ascontiguousarray(rows, float), scale(labels) if number else labels.factorize()[0].astype(float))


def images(first: int, count: int, kept: Sequence[int], folder: Path) -> Split:
    rows, target, *_ = fashion(folder, first + count)
    chosen = first + np.flatnonzero(np.isin(target[first:], kept))
    return held_out(rows[chosen], target[chosen])


def embedded_messages(folder: Path) -> Split:
    frame, kept = _frame(folder, "suite/sms.*"), Path(tempfile.gettempdir()) / "widemargin-sms-embeddings.npy"
    labels = frame.pop("label").factorize()[0].astype(float)
    if not kept.exists():
        np.save(kept, _embeddings(frame.iloc[:, 0].astype(str).tolist()))
    return held_out(np.load(kept).astype(float), labels)


def _embeddings(texts: list[str]) -> Any:
    """The mean of each text's token vectors, at unit length. Texts of like length share a batch."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_ENCODER, "tokenizer.json"))
    tokenizer.padding = Padding()
    compiled = tokenizer.compile()
    session, order = InferenceSession(hf_hub_download(_ENCODER, "onnx/model.onnx")), np.argsort(list(map(len, texts)))
    parts = []
    for some in np.array_split(order, len(order) // _TEXTS_AT_ONCE):
        tokens = compiled.encode_batch([texts[position] for position in some])
        ids, mask = np.array([text.ids for text in tokens]), np.array([text.attention_mask for text in tokens])
        (vectors,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        parts.append((vectors * mask[:, :, None]).sum(axis=1))
    return normalize(np.concatenate(parts))[np.argsort(order)]


def _suite(name: str, target: str, **options: Any) -> Any:
    return partial(table, f"suite/{name}.*", target, **options)


_housing = partial(table, "tables/housing.csv", "median_house_value", number=True)
_bikes = _suite("bikes", "count", number=True)
_parkinsons = _suite("parkinsons", "total_UPDRS", number=True, drop=["subject#"])

DEVELOPMENT = [
    Case("housing", _housing, "SVR", {"C": 16, "gamma": 0.11}),
    Case("puma32h", _suite("puma32h", "thetadd6", number=True), "SVR", {"C": 16, "gamma": 0.031}),
    Case("adult", partial(table, "tables/adult-train.csv", 14), "SVC", {"C": 1, "gamma": 0.095}),
    Case("telco", _suite("telco", "Churn", drop=["customerID"]), "SVC", {"C": 1, "gamma": 0.02}),
    Case("wine", _suite("wine", "quality"), "SVC", {"C": 16, "gamma": 1.4}),
    Case("fashion-10k", partial(images, 0, 12_500, range(10)), "SVC", {"C": 4, "gamma": 0.015}),
]
HELD_OUT = [
    Case("compactiv", _suite("compactiv", "usr", number=True), "SVR", {"C": 64, "gamma": 0.012}),
    Case("parkinsons", _parkinsons, "SVR", {"C": 4, "gamma": 0.21}),
    Case("bikes", _bikes, "SVR", {"C": 64, "gamma": 0.028}),
    Case("sms-embeddings", embedded_messages, "SVC", {"C": 4, "gamma": 0.29}),
    Case("page-blocks", _suite("page-blocks", "Class"), "SVC", {"C": 4, "gamma": 0.024}),
    Case("footwear", partial(images, 20_000, 40_000, (5, 7, 9)), "SVC", {"C": 16, "gamma": 0.021}),
]
