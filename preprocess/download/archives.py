"""Unpacks a downloaded archive safely."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from fid_kg.errors import UserError
from fid_kg.progress import note


def unpack(archive: Path, folder: Path, url: str, *, is_zip: bool) -> None:
    """Unpack plain files and folders alone, and none outside `folder`."""
    note(f"Unpacking {archive.stem[1:]}.")
    staging, written = archive.with_suffix(".unpacking"), 0
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    free = shutil.disk_usage(staging).free

    def check(name: str, size: int, is_plain: bool) -> None:
        nonlocal written
        if not is_plain or not (staging / name).resolve().is_relative_to(staging.resolve()):
            raise tarfile.TarError(f"{name!r} is a link, a device or a path outside the folder")
        if (written := written + size) > free:
            raise UserError(f"{folder.parent} has too little room to unpack {url}. Free some and run again.")

    try:
        if is_zip:
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    check(entry.filename, entry.file_size, True)  # zipfile writes a link as a plain file
                zipped.extractall(staging)
        else:
            with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                for member in tar:
                    check(member.name, member.size, member.isfile() or member.isdir())
                    _extract_file(tar, member, staging / member.name)
                while stream.read(2**20):  # gzip's checksum is at the very end
                    pass
        staging.rename(folder)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error) as error:
        archive.unlink()
        raise UserError(
            f"{url} is not an archive that can be unpacked safely ({error}). It was discarded."
        ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _extract_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    """The content alone: the archive's owners and permissions are not kept."""
    if content := tar.extractfile(member):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stream:
            shutil.copyfileobj(content, stream)
