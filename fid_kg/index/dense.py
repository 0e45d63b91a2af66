"""Exact dense search over passages: half-precision vectors on disk, scanned by matrix product."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from fid_kg.models.embedder import TextEmbedder

_TEXTS_AT_ONCE = 256
_ROWS_AT_ONCE = 32_768


def load_embedder(model: str) -> "TextEmbedder":
    from fid_kg.models.embedder import TextEmbedder  # imports torch, which BM25 does without

    return TextEmbedder(model)


def build_vectors(path: Path, texts: Iterable[str], count: int, embedder: "TextEmbedder") -> None:
    texts = iter(texts)
    with path.open("wb") as stream:
        while batch := list(islice(texts, _TEXTS_AT_ONCE)):
            vectors = embedder.embed(batch).astype("<f2")
            if not stream.tell():
                header = {"descr": "<f2", "fortran_order": False, "shape": (count, vectors.shape[1])}
                np.lib.format.write_array_header_1_0(stream, header)
            stream.write(vectors.tobytes())


class DenseSearch:
    def __init__(self, vectors: np.ndarray, model: str) -> None:
        self._vectors, self._embedder = vectors, load_embedder(model)

    def search(self, texts: Sequence[str], k: int) -> list[list[tuple[int, float]]]:
        """Rows and cosine similarities for each text."""
        results = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            results += self._nearest(self._embedder.embed(list(texts[start : start + _TEXTS_AT_ONCE])), k)
        return results

    def _nearest(self, queries: np.ndarray, k: int) -> list[list[tuple[int, float]]]:
        rows, scores = np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)
        for start in range(0, len(self._vectors), _ROWS_AT_ONCE):
            block = queries @ self._vectors[start : start + _ROWS_AT_ONCE].astype(np.float32).T
            top = np.argpartition(-block, min(k, block.shape[1]) - 1, axis=1)[:, :k]
            rows = np.hstack([rows, top + start])
            scores = np.hstack([scores, np.take_along_axis(block, top, 1)])
            best = np.lexsort((rows, -scores))[:, :k]
            rows, scores = np.take_along_axis(rows, best, 1), np.take_along_axis(scores, best, 1)
        return [list(zip(*hits, strict=True)) for hits in zip(rows.tolist(), scores.tolist(), strict=True)]
