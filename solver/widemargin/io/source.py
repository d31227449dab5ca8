"""Opening a file: its compression, its encoding, and which format it is in."""

import codecs
import io
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Literal

from xopen import xopen

from widemargin.errors import InputError
from widemargin.io.options import ReadOptions
from widemargin.storage import ObjectFolder, object_url

type Format = Literal["libsvm", "delimited", "json", "parquet", "workbook", "arff"]
FORMATS = "CSV and other delimited text, JSON Lines, Parquet, Excel, ARFF and LIBSVM"

LONGEST_LINE = 1 << 24
_BLOCK = 1 << 20
_LIBSVM_START = re.compile(r"(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?\s+)?(?:qid|-?\d+):|\S+\s+\d+:\S+\s+\d+:")
_SEVERAL_LABELS = re.compile(r"(?:\d+, ?)+\d+(?: +\d+:[-+.\deE]+)+")
_ARFF_START = re.compile(r"(?i)(?:%.*\n\s*)*+@relation\s")
_OLD_WORKBOOK = bytes.fromhex("d0cf11e0")
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_URL = re.compile(r"(\w{2,}):/+(?:.*@)?([^?]*)")
_UNDECODED = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
_LIBSVM_SUFFIXES = {".svm", ".libsvm", ".svmlight"}


@dataclass
class Source:
    """A file that can be read any number of times. A pipe is first saved to disk."""

    path: str
    """As the user gave it, for messages."""
    options: ReadOptions
    file: Path
    _scratch: ExitStack

    def scratch_file(self, name: str) -> Path:
        """A path that is removed when the source is closed."""
        return Path(self._scratch.enter_context(TemporaryDirectory(prefix="widemargin-"))) / name

    def blocks(self) -> Iterator[str]:
        """The text in pieces of whole lines, each of which ends in a line feed."""
        encoding, line = self.options.encoding or "utf-8", 1
        try:
            with self._unpacked() as stream:
                if not self.options.encoding and stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    encoding = "utf-16"
            with self._unpacked() as stream, io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
                while block := text.read(_BLOCK):
                    block += "" if block.endswith("\n") else text.readline(LONGEST_LINE)
                    if len(block) - block.rfind("\n", 0, -1) > LONGEST_LINE:
                        raise InputError(f"{self.path} has a line of over {LONGEST_LINE:,} characters, the limit")
                    if ("\0" in block or not block.isascii()) and (undecoded := _UNDECODED.search(block)):
                        line += block.count("\n", 0, undecoded.start())
                        raise UnicodeError
                    line += block.count("\n")
                    yield block.replace("\ufeff", "").removesuffix("\n") + "\n"
        except UnicodeError:
            if self._is_binary():
                raise InputError(f"{self.path} is not in a format that can be read; those are {FORMATS}") from None
            fix = 'name the file\'s encoding, as in `encoding="cp1252"` or `encoding="utf-16"`'
            raise InputError(f"{self.path}, line {line}: this is not {encoding} text; {fix}") from None
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Each decompressor has a kind of its own.
            raise InputError(f"{self.path} is damaged or truncated, or cannot be unpacked: {error}") from None

    def format(self, expect_libsvm: bool = False) -> Format:
        """By content. One number on each line fits two formats, so there the name or `expect_libsvm` decides."""
        if self.file.is_dir() or self._magic().startswith(b"PAR1"):
            return "parquet"
        if self._magic().startswith(_OLD_WORKBOOK) or _WORKBOOK_MEMBERS.intersection(self._members()):
            return "workbook"
        suffixes = {suffix.lower() for suffix in Path(self.path).suffixes[-2:]}
        head = next((block for block in self.blocks() if not block.isspace()), "").lstrip()
        if not head:
            raise InputError(f"{self.path} is empty")
        if _ARFF_START.match(head):
            return "arff"
        if re.match(r'(\[\s*)?\{\s*["}]', head) or suffixes & {".json", ".jsonl", ".ndjson"}:
            return "json"
        rows = (line.partition("#")[0].strip() for line in head.split("\n"))
        row = next((row for row in rows if row and not re.fullmatch(r"[-+.\deE]+", row)), "")[:500]
        if _SEVERAL_LABELS.fullmatch(row.rpartition(" ")[0] if len(row) == 500 else row):
            return "libsvm"
        if self.options.delimiter or (suffixes & {".csv", ".tsv"} and not re.fullmatch(r"[^,;\t ]+ [^,;\t]+", row)):
            return "delimited"
        # A table's row may begin with a time, as in 12:30,5.
        is_pairs = _LIBSVM_START.match(row) and not re.match(r"\d+:\S*[,;:]|\d\d:\d\d\s+[^:]+$", row)
        return "libsvm" if suffixes & _LIBSVM_SUFFIXES or (is_pairs if row else expect_libsvm) else "delimited"

    def _magic(self) -> bytes:
        with self.file.open("rb") as stream:
            return stream.read(8)

    def _members(self) -> list[str]:
        """The files in a zip archive."""
        if not self._magic().startswith(b"PK\x03\x04"):
            return []
        try:
            with zipfile.ZipFile(self.file) as archive:
                return [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        except zipfile.BadZipFile as error:
            raise InputError(f"{self.path} is damaged or truncated, or cannot be unpacked: {error}") from None

    def _is_binary(self) -> bool:
        """Whether no encoding would help. Text has few control characters, unless it is UTF-16 or UTF-32."""
        with self._unpacked() as stream:
            start = stream.read(4096)
        readings = (start.decode(encoding, "ignore") for encoding in ("utf-16-le", "utf-16-be", "utf-32-le"))
        is_wide_text = any("\n" in text and not _CONTROL.search(text) and text[1:20].isascii() for text in readings)
        return len(_CONTROL.findall(start.decode("latin-1"))) > len(start) / 100 and not is_wide_text

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        if members := self._members():
            if len(members) != 1:
                raise InputError(f"{self.path} is an archive of several files; unpack it, and name one")
            with zipfile.ZipFile(self.file) as archive:
                yield archive.open(members[0])
        else:  # Given a name, xopen would trust its suffix over the content.
            with open(os.open(self.file, os.O_RDONLY), "rb") as nameless:  # noqa: PTH123
                yield xopen(nameless, "rb", threads=0)


@contextmanager
def open_source(path: str | os.PathLike[str], options: ReadOptions) -> Iterator[Source]:
    """`-` is standard input."""
    name = os.fspath(path)
    if stored := object_url(name):
        with ExitStack() as scratch:
            source = Source(stored, options, Path(), scratch)
            source.file = source.scratch_file("downloaded")
            try:
                ObjectFolder(stored).download_all(source.file)
            except OSError as error:
                raise InputError(f"{stored} cannot be read: {error.strerror}") from None
            yield source
        return
    if (url := _URL.match(name)) and not os.path.lexists(name):  # Its password and query may be secrets.
        problem = "is a URL, and only files and s3://, gs:// and az:// are read"
        raise InputError(f"{url[1]}://{url[2]} {problem}; download it, or pipe it to -")
    with ExitStack() as scratch:
        source = Source("standard input" if name == "-" else name, options, Path(name), scratch)
        if name != "-" and source.file.is_dir():
            yield source
            return
        try:
            stream = sys.stdin.buffer if name == "-" else scratch.enter_context(Path(name).open("rb"))
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}") from None
        if name == "-" or not Path(name).is_file():
            source.file = source.scratch_file("piped")
            with source.file.open("wb") as saved:
                shutil.copyfileobj(stream, saved)
        yield source
