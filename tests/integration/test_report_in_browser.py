"""The HTML report, as Chromium builds it."""

import base64
import csv
import re
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

from tests.oracles import class_data
from widemargin_service.cli.main import run

LABELS = ["<script>document.title='taken'</script>", "$\\oops{$ & _co"]
COLUMN = '"><img src=x>\x01'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.images, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.images.append(dict(attributes)["src"])

    def handle_data(self, text):
        self.texts.append(text)


def test_the_report_is_whole_and_keeps_text_as_text(tmp_path):
    X, y = class_data(120, 2)
    data, report = tmp_path / "data.csv", tmp_path / "report.html"
    with data.open("w", newline="") as stream:
        csv.writer(stream).writerows([[COLUMN, "b", "y"], *([*row, LABELS[c]] for row, c in zip(X, y, strict=True))])
    options = ["--tune", "--cv", "2", "--probability", "--report", str(report), "--out", str(tmp_path / "m.wm")]
    assert run(["train", str(data), *options]) == 0

    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = [*browser, f"--user-data-dir={tmp_path / 'profile'}", report.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)
    assert "script" not in page.tags
    headings = {"widemargin: m", "Confusion matrix", "ROC curve", "Calibration", "Margins", "Boundary"}
    assert {*headings, "Search: accuracy with the rbf kernel", *LABELS, COLUMN} <= set(page.texts)
    assert not re.search("https?://", report.read_text())
    figures = [ElementTree.fromstring(base64.b64decode(image.partition("base64,")[2])) for image in page.images]
    assert len(figures) == 4
    assert LABELS[1] in figures[-1].itertext()
