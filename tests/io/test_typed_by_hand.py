"""ARFF, JSON Lines and workbooks as people type and save them."""

import io

import pandas as pd
import pytest

from tests.io.helpers import prepared, raw_of
from widemargin import InputError
from widemargin.io.read import read_training

ARFF = """@relation fruit
@attribute mass numeric
@attribute picked date "yyyy-MM-dd"
@attribute site {'far, 5 %',50%}
@attribute kind {plum,pear}
@data
1.5,2024-02-19,'far, 5 %',plum
2.5,2023-11-05,50%,pear
3.5,?,50%,pear
"""


@pytest.mark.parametrize(
    "text",
    [
        ARFF.replace("\n", "\t% a note, of Ann's\n"),
        ARFF.replace("@relation ", "@relation\t").replace(" numeric", "\tnumeric"),
        ARFF.replace(".5,", ".5,\t"),
        ARFF.replace("1.5,2024-02-19,'far, 5 %',", "1.5\t2024-02-19\t\t'far, 5 %'\t"),
        ARFF.replace("yyyy", "yy").replace(",20", ","),
        ARFF.replace("-", ""),
        ARFF.replace("yyyy-MM-dd", "yy-M-d'T'H:mm:ss.SSS").replace("2024-02-19", "24-2-19T9:30:00.250"),
    ],
)
def test_arff_as_weka_reads_it(write, text):
    columns = read_training(write(text)).table.columns
    assert [cell and cell[:10] for cell in columns[1].values()[:2]] == ["2024-02-19", "2023-11-05"]
    assert [columns[at].values() for at in (0, 2)] == [[1.5, 2.5, 3.5], ["far, 5 %", "50%", "50%"]]


def test_a_fault_in_arff_data_has_its_line(write):
    with pytest.raises(InputError, match="Pear not found in nominal declaration, at line 8"):
        prepared(write(ARFF.replace("%,pear", "%,Pear")))


def test_json_keys_in_several_spellings_are_one_column(write):
    text = '{"Mass": 1.5, "t": 1, "T": 4, "y": "a"}\n{"mass ": 2.5, "t": 2, "T": 7, "y": "b"}\n'
    assert raw_of(prepared(write(text))).tolist() == [[1.5, 1, 4], [2.5, 2, 7]]


def test_json_keys_that_differ_by_an_underscore_are_two_columns(write):
    text = "".join(f'{{"{("a b", "a_b")[row % 2]}": {row / 4}, "y": "{"pq"[row % 3 % 2]}"}}\n' for row in range(12))
    assert prepared(write(text), target="y").schema.names == ("a b", "a_b")


@pytest.mark.parametrize("fault", ['{"x": 2, "y": "b",}', '{"x": 2, "y": "b"},', '{"x": 2, "y'])
def test_a_line_that_is_not_json_is_named(write, fault):
    with pytest.raises(InputError, match="line 3: this is not valid JSON"):
        prepared(write(f'{{"x": 1, "y": "a"}}\n\n{fault}\n'))


def test_an_error_names_the_sheet_that_was_chosen(write):
    with pd.ExcelWriter(stream := io.BytesIO(), "openpyxl") as writer:
        pd.DataFrame({"About": ["Fruit survey"]}).to_excel(writer, sheet_name="notes", index=False)
        pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}).to_excel(writer, sheet_name="fruit", index=False)
    with pytest.raises(InputError, match=r"sheet 'notes' \(`sheet` names another\): there is no column 'y'"):
        prepared(write(stream.getvalue()), "y")
