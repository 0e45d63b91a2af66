"""Embeddings kept between runs, in the user's cache folder so that an index may be read-only."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np

from fid_kg.folders import fingerprint, fingerprint_files
from fid_kg.models.embedder import TextEmbedder, Vectors


def cached_vectors(embedder: TextEmbedder, key: object, compute: Callable[[], Vectors]) -> Vectors:
    """`key` is a JSON value that, with the embedder, determines the vectors."""
    local = Path(embedder.name)
    model = fingerprint_files(sorted(local.rglob("*.safetensors"))) if local.is_dir() else None
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fid-kg" / "embeddings"
    path = folder / f"{fingerprint([embedder.name, model, key])}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path, mmap_mode="r"))
    vectors = compute()
    partial = folder / f"{uuid4().hex}.partial.npy"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        np.save(partial, vectors)
        partial.replace(path)
    except OSError:  # a full or read-only cache costs only time
        with suppress(OSError):
            partial.unlink()
    return vectors
