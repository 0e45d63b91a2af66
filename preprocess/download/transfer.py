"""Fetches one file, resuming where a transfer stopped."""

import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import httpx

from fid_kg.errors import UserError
from fid_kg.progress import track

_ATTEMPTS_WITHOUT_PROGRESS = 4
_FIRST_PAUSE_SECONDS = 1.0
_MEGABYTE = 2**20


def fetch(client: httpx.Client, url: str, partial: Path, whole: Path) -> None:
    failures, furthest = 0, 0
    while True:
        try:
            _transfer(client, url, partial)
            break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            size = partial.stat().st_size if partial.exists() else 0
            failures, furthest = (1 if size > furthest else failures + 1), max(size, furthest)
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
            is_final = isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol) or (
                status is not None and status < 500 and status not in (408, 416, 429)
            )
            if is_final or failures == _ATTEMPTS_WITHOUT_PROGRESS:
                reason = f"HTTP {status}" if status else str(error) or type(error).__name__
                fix = (
                    "If it has moved, name a copy with --mirror." if is_final else "The same command resumes."
                )
                raise UserError(f"Could not fetch {url} ({reason}). {fix}") from None
            time.sleep(_FIRST_PAUSE_SECONDS * 2 ** (failures - 1))
    if not partial.stat().st_size:
        raise UserError(f"{url} is empty. If it has moved, name a copy with --mirror.")
    partial.rename(whole)
    partial.with_suffix(".version").unlink()


def _transfer(client: httpx.Client, url: str, partial: Path) -> None:
    """Append what `partial` lacks. With If-Range, a server whose file has changed sends all of it."""
    version_file = partial.with_suffix(".version")
    version = version_file.read_text() if version_file.exists() and partial.exists() else ""
    start = partial.stat().st_size if version else 0
    headers = {"Accept-Encoding": "identity"} | (
        {"Range": f"bytes={start}-", "If-Range": version} if start else {}
    )
    with client.stream("GET", url, headers=headers) as response:
        content_range = response.headers.get("Content-Range", "")
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            if content_range == f"bytes */{start}":
                return
            partial.unlink(missing_ok=True)
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise UserError(f"{url} gave a web page, not data. If it has moved, name a copy with --mirror.")
        tag = response.headers.get("ETag", "W/")  # If-Range may not carry a weak tag
        current = response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range)
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            start, total = 0, int(response.headers.get("Content-Length", 0))
        elif span and int(span[1]) == start and current in ("", version):
            total = int(span[2])
        else:
            partial.unlink(missing_ok=True)
            raise httpx.RemoteProtocolError("the server sent another part of the file than was asked for")
        if total - start > (free := shutil.disk_usage(partial.parent).free):
            raise UserError(
                f"{url} needs {(total - start) // _MEGABYTE:,} MB, and {partial.parent} has "
                f"{free // _MEGABYTE:,} MB free. Make room, or choose another --out."
            )
        with partial.open("ab" if start else "wb") as stream:
            version_file.write_text(version if start else current)
            megabytes = _write_by_megabyte(response, stream)
            for _ in track(megabytes, f"{partial.stem[1:]}, MB", (total - start) // _MEGABYTE or None):
                pass
    if partial.stat().st_size < total:
        raise httpx.RemoteProtocolError("the file was cut short")


def _write_by_megabyte(response: httpx.Response, stream: IO[bytes]) -> Iterator[None]:
    """Write each piece as it arrives, so that a broken connection loses none. Yields once a megabyte."""
    unreported = 0
    for piece in response.iter_raw():
        megabytes, unreported = divmod(unreported + stream.write(piece), _MEGABYTE)
        yield from [None] * megabytes
