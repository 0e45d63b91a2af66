"""The pipeline behind its queues: one thread for short answers, one for the slow writer, one for queries."""

import asyncio
import ctypes
import json
import platform
from collections.abc import AsyncGenerator, Sequence
from threading import Event

from fid_kg.answer import Answer
from fid_kg.answering.open_requests import Draft
from fid_kg.answering.writers import OnText
from fid_kg.config.serve import ServeConfig
from fid_kg.pipeline import Pipeline, Request
from fid_kg.query.answers import QueryEngine
from fid_kg.query.examples import example_queries
from fid_kg.serve.schemas import Querying
from fid_kg.serve.worker import Worker

_WAITING_DRAFTS = 8  # each takes seconds
_ENDPOINT_CALLS = 4
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class _Abandoned(Exception):
    """The client has left."""


def _return_freed_memory() -> None:
    """Every batch has tensors of new sizes, so glibc's heap would fragment and creep upward."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


class Service:
    """It is warm once it is made."""

    def __init__(self, pipeline: Pipeline, config: ServeConfig) -> None:
        self.pipeline, self.examples = pipeline, list[str]()
        self._reading = Worker(
            self._read,
            max_queue=config.max_queue,
            max_batch=config.max_batch,
            prepare=lambda: self.examples.extend(pipeline.warm_up()),
        )
        self._writing = Worker(
            self._write,
            max_queue=min(config.max_queue, _WAITING_DRAFTS),
            threads=_ENDPOINT_CALLS if pipeline.answering.endpoint else 1,
        )
        self.queries = QueryEngine.open(pipeline.index, pipeline.retrieval.predictor)
        self.example_queries = example_queries(self.queries)
        self._querying = Worker[Querying, str](
            lambda jobs: list(map(self._query, jobs)), max_queue=config.max_queue
        )

    def _query(self, asked: Querying) -> str:
        result = self.queries.run(asked.query, predictions=0 if asked.offset else asked.predictions)
        page, next_offset = result.page(asked.offset, asked.page_size)
        return json.dumps(page.to_json() | {"next_offset": next_offset})

    async def query(self, asked: Querying) -> str:
        """A QueryReply as JSON, made outside the event loop."""
        return await asyncio.wrap_future(self._querying.submit(asked))

    def _read(self, requests: Sequence[Request]) -> list[Answer | Draft]:
        results = self.pipeline.respond(requests)
        _return_freed_memory()
        return results

    def _write(self, jobs: Sequence[tuple[Draft, OnText]]) -> list[Answer]:
        try:
            return [self.pipeline.write(*job) for job in jobs]
        finally:
            _return_freed_memory()

    async def respond(self, request: Request) -> AsyncGenerator[Draft | str | Answer, None]:
        """For an open request, its Draft and then its text in pieces; last, the Answer.

        A full queue raises Overloaded before anything is yielded. Closing the iterator stops the writer.
        """
        result = await asyncio.wrap_future(self._reading.submit(request))
        if isinstance(result, Answer):
            yield result
            return
        loop, pieces, closed = asyncio.get_running_loop(), asyncio.Queue[str | None](), Event()

        def on_text(text: str) -> None:
            if closed.is_set():
                raise _Abandoned
            if text:
                loop.call_soon_threadsafe(pieces.put_nowait, text)

        written = asyncio.wrap_future(self._writing.submit((result, on_text)))
        written.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            yield result
            while (text := await pieces.get()) is not None:
                yield text
            yield written.result()
        finally:
            closed.set()
            written.cancel()

    def close(self) -> None:
        self._reading.close()
        self._writing.close()
        self._querying.close()
