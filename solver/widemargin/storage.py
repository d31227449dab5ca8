"""Folders of files, on a file system or in object storage. Every failure to reach one is an OSError."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from widemargin.atomic import atomic_writer
from widemargin.errors import InputError

type Location = str | os.PathLike[str]

_OBJECT_URL = re.compile(r"(s3|gs|az):/+(.*?)/*")  # A `Path` keeps only one of the two slashes.
# obstore's own limit is three minutes, for which a server's poll or a mistyped endpoint would say nothing.
_RETRIES: Any = {"max_retries": 5, "retry_timeout": timedelta(seconds=20)}
_PART_BYTES = 1 << 24  # It gives each request 30 s, so a large object is read in parts.


class FileStatus(NamedTuple):
    size: int
    modified: float
    tag: str | None = None
    """An object's ETag."""


class Listing(NamedTuple):
    files: dict[str, FileStatus]
    folders: list[str]


def object_url(location: Location) -> str | None:
    """None for a path of the file system."""
    if not (found := _OBJECT_URL.fullmatch(os.fspath(location).replace(os.sep, "/"))):
        return None
    if "@" in found[2].partition("/")[0]:
        raise InputError(f"a URL of the form {found[1]}://BUCKET/KEY takes no credentials; put them in the environment")
    return f"{found[1]}://{found[2]}"


class LocalFolder:
    """It needs neither hard links nor permissions, which many network volumes lack."""

    def __init__(self, path: Location) -> None:
        self._path = Path(path)
        self.name = Path(os.path.abspath(path)).name  # noqa: PTH100 (Links stay as named.)

    def location(self, name: str = "") -> str:
        return str(self._path / name)

    def listing(self, folder: str = "") -> Listing:
        """A folder that does not exist is empty, as it is in object storage."""
        found = Listing({}, [])
        with suppress(FileNotFoundError):
            for path in (self._path / folder).iterdir():
                with suppress(FileNotFoundError):
                    if path.is_dir():
                        found.folders.append(path.name)
                    else:
                        found.files[path.name] = FileStatus((status := path.stat()).st_size, status.st_mtime)
        return found

    def read(self, name: str) -> bytes:
        return (self._path / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        with atomic_writer(self._prepared(name)) as stream:
            stream.write(content)

    def create(self, name: str) -> None:
        """Make an empty file. Of any number of callers, all but one get FileExistsError."""
        self._prepared(name).open("xb").close()

    def delete(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)

    def _prepared(self, name: str) -> Path:
        (path := self._path / name).parent.mkdir(parents=True, exist_ok=True)
        return path


class ObjectFolder:
    """As `LocalFolder`, for a prefix in a bucket. A process that has used one cannot use another after a fork."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import from_url
        except ImportError as error:
            raise InputError(f"{url} needs object storage: pip install 'widemargin[storage]' ({error})") from None
        scheme, _, rest = url.partition("://")
        bucket, _, prefix = rest.partition("/")
        self._url, self._prefix, self.name = url, prefix, rest.rpartition("/")[2]
        with self._as_os_errors(""):
            self._store = from_url(f"{scheme}://{bucket}", retry_config=_RETRIES)

    def location(self, name: str = "") -> str:
        return f"{self._url}/{name}".rstrip("/")

    def listing(self, folder: str = "") -> Listing:
        with self._as_os_errors(folder):
            found = self._store.list_with_delimiter(self._key(folder))
        files = {
            each["path"].rpartition("/")[2]: FileStatus(each["size"], each["last_modified"].timestamp(), each["e_tag"])
            for each in found["objects"]
            if each["path"] != self._key(folder)  # Some tools mark a folder with an empty object.
        }
        return Listing(files, [prefix.rpartition("/")[2] for prefix in found["common_prefixes"]])

    def read(self, name: str) -> bytes:
        with self._as_os_errors(name):
            return bytes(self._store.get(self._key(name)).bytes())

    def download(self, name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_writer(target) as stream, self._as_os_errors(name):
            found = self._store.head(key := self._key(name))
            for start in range(0, found["size"], _PART_BYTES):
                part = start, min(start + _PART_BYTES, found["size"])
                stream.write(self._store.get(key, options={"range": part, "if_match": found["e_tag"]}).bytes())

    def download_all(self, target: Path) -> None:
        """Every object below this URL into the folder `target`, or with none, the object at the URL as that file."""
        with self._as_os_errors(""):
            found = [each["path"] for page in self._store.list(self._prefix) for each in page if each["size"]]
        for name in [key.removeprefix(self._prefix).lstrip("/") for key in found if key != self._prefix] or [""]:
            self.download(name, target / name)

    def write(self, name: str, content: bytes) -> None:
        with self._as_os_errors(name):
            self._store.put(self._key(name), content)

    def create(self, name: str) -> None:
        with self._as_os_errors(name):
            self._store.put(self._key(name), b"", mode="create")

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._as_os_errors(name):
            self._store.delete(self._key(name))

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{name}".strip("/")

    @contextmanager
    def _as_os_errors(self, name: str) -> Iterator[None]:
        from obstore.exceptions import AlreadyExistsError, BaseError

        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object or bucket", self.location(name)) from None
        except AlreadyExistsError:
            raise FileExistsError(errno.EEXIST, "The object exists", self.location(name)) from None
        except (BaseError, ValueError) as error:
            # A dump of Rust values follows the message, and the time taken would make each failure look new.
            cause = re.sub(r" in [\d.]+.?s\b.*? - ", ": ", str(error).partition("\n\nDebug source")[0])
            raise OSError(errno.EIO, " ".join(cause.split()), self.location(name)) from None


type Folder = LocalFolder | ObjectFolder


def open_folder(location: Location) -> Folder:
    return ObjectFolder(url) if (url := object_url(location)) else LocalFolder(location)


def read_file(location: Location) -> bytes:
    return open_folder(location).read("")
