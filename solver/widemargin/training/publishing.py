"""Publishing a model as the next NAME/VERSION.wm of a folder that servers watch."""

from pathlib import Path

from widemargin.model.model import Model


def _versions(folder: Path) -> list[tuple[int, Path]]:
    numbered = (path for path in folder.glob("*.wm") if path.stem.isascii() and path.stem.isdecimal())
    return sorted((int(path.stem), path) for path in numbered)


def publish(model: Model, folder: Path) -> Path:
    """No version is ever overwritten, even by jobs that publish at the same moment."""
    folder.mkdir(parents=True, exist_ok=True)
    version = max((number for number, _ in _versions(folder)), default=0)
    while True:
        version += 1
        path = folder / f"{version}.wm"
        try:
            model.save(path, replace=False)
        except FileExistsError:
            continue
        return path


def remove_old_versions(folder: Path, keep: int) -> list[Path]:
    old = [path for _, path in _versions(folder)[:-keep]]
    for path in old:
        path.unlink(missing_ok=True)
    return old
