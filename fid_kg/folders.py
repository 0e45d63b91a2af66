"""The folders and files that we write: versioned, atomic, movable, and never over someone else's work."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from filelock import FileLock, Timeout

from fid_kg.errors import UserError

Kind = Literal[
    "index",
    "data",
    "run",
    "retriever",
    "evaluation",
    "export",
    "ngdb",
    "ranking",
    "queries",
    "audit",
    "parties",
    "federated",
]

MANIFEST = "manifest.json"
CHECKPOINTS = "checkpoints"
FORMAT_VERSION = 1
_DESCRIPTIONS: dict[str, str] = {
    "index": "an index (made by `fid-kg index`)",
    "data": "prepared data (made by `fid-kg preprocess`)",
    "run": "a reader run (made by `fid-kg train`)",
    "retriever": "a retriever run (made by `fid-kg train-retriever`)",
    "evaluation": "an evaluation (made by `fid-kg evaluate`)",
    "export": "an exported T5 (made by `fid-kg export`)",
    "ngdb": "a query model (made by `fid-kg ngdb train`)",
    "ranking": "a query model's scores (made by `fid-kg ngdb evaluate`)",
    "queries": "sampled queries (made by `fid-kg ngdb sample`)",
    "audit": "a privacy audit (made by `fid-kg ngdb audit`)",
    "parties": "a graph split among parties (made by `fid-kg federate split`)",
    "federated": "a federated run (made by `fid-kg federate simulate`)",
}


def _beside(path: Path, suffix: str) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.{suffix}")


def _load_manifest(folder: Path) -> dict[str, Any] | None:
    # A kill between the two renames of `staged_folder` leaves the previous folder set aside.
    if not folder.exists() and (previous := _beside(folder, "previous")).is_dir():
        previous.rename(folder)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and "fid_kg" in manifest else None


def kind_of(folder: str | Path) -> str | None:
    """Which of our folders this is, if any."""
    manifest = _load_manifest(Path(folder))
    return manifest["fid_kg"] if manifest else None


def read_manifest(folder: str | Path, kind: Kind) -> dict[str, Any]:
    folder = Path(folder)
    manifest = _load_manifest(folder)
    if manifest is None:
        problem = "is not a fid-kg folder" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}. Expected {_DESCRIPTIONS[kind]}.")
    if manifest["fid_kg"] != kind:
        found = _DESCRIPTIONS.get(manifest["fid_kg"], manifest["fid_kg"])
        raise UserError(f"{folder} is {found}. Expected {_DESCRIPTIONS[kind]}.")
    if manifest["version"] > FORMAT_VERSION:
        raise UserError(f"{folder} has format version {manifest['version']}. Upgrade fid-kg to open it.")
    return manifest


def write_manifest(folder: Path, kind: Kind, /, **content: Any) -> None:
    """Call it last: it lists the folder's entries, which tells them from what a user adds later."""
    entries = sorted({entry.name for entry in folder.iterdir()} | {MANIFEST})
    write_json(folder / MANIFEST, {"fid_kg": kind, "version": FORMAT_VERSION, "entries": entries, **content})


def check_replaceable(out: Path, kind: Kind) -> None:
    if kind_of(out) != kind and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not {_DESCRIPTIONS[kind]}. Choose another --out, or remove it.")


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    """Refuse a second process that writes to the same place."""
    path = _beside(out, "lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another process is writing {out}. Wait for it, or choose another --out.") from None
    with lock:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def staged_folder(out: str | Path, kind: Kind, *, resumable: bool = False) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `out` once the block ends without an error.

    With `resumable`, an unfinished folder is kept and yielded again; the caller checks what it holds.
    """
    check_replaceable(Path(out), kind)
    out = Path(out).resolve()
    if Path.cwd().is_relative_to(out):
        raise UserError(f"{out} holds the current directory and cannot be replaced. Choose another --out.")
    staging, previous = _beside(out, "partial"), _beside(out, "previous")
    with sole_writer(out):
        if not resumable:
            shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(exist_ok=True)
        try:
            yield staging
        except BaseException:
            if not resumable or not any(staging.iterdir()):
                shutil.rmtree(staging, ignore_errors=True)
            raise
        if out.exists():
            check_replaceable(out, kind)
            _keep_user_files(out, staging)
            shutil.rmtree(previous, ignore_errors=True)
            out.rename(previous)
        staging.rename(out)
        shutil.rmtree(previous, ignore_errors=True)


def _keep_user_files(old: Path, new: Path) -> None:
    ours = (_load_manifest(old) or {}).get("entries", [])
    for entry in old.iterdir():
        if entry.name in ours or (new / entry.name).exists():
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, new / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, new / entry.name, follow_symlinks=False)


@contextmanager
def atomic_text_file(path: str | Path) -> Iterator[IO[str]]:
    """Yield a UTF-8 file that appears at `path` only when it is whole."""
    path = Path(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or device, such as /dev/stdout
        with path.open("w", encoding="utf-8") as stream:
            yield stream
        return
    partial = _beside(path, f"{os.getpid()}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
        partial.replace(path.resolve())
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic_text_file(path) as stream:
        json.dump(value, stream, indent=2, ensure_ascii=False, default=str)
        stream.write("\n")


def write_jsonl(path: str | Path, rows: Iterable[Any]) -> None:
    with atomic_text_file(path) as stream:
        for row in rows:
            stream.write(json.dumps(row, ensure_ascii=False) + "\n")


def fingerprint(value: Any) -> str:
    """A short hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def fingerprint_files(paths: Iterable[Path]) -> str:
    """A short hash of the files' content, whatever their names and places."""
    digests = []
    for path in paths:
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return fingerprint(digests)


def checkpoint_folder(run: str | Path, kind: Kind, which: str = "best") -> Path:
    """A run's best weights, or its latest when it had no dev set or `which` is "latest"."""
    progress = read_manifest(run, kind)["progress"]
    name = progress[which] or progress["latest"]
    if name is None:
        raise UserError(f"{run} has no checkpoint yet. Run its training command again.")
    return Path(run) / CHECKPOINTS / name
