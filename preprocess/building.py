"""Builds batches of Examples in order, moving to worker processes once that pays."""

import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from multiprocessing import get_context, parent_process

from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.data import encode_examples
from fid_kg.index.index import Index
from fid_kg.progress import note
from fid_kg.retrieval.examples import ExampleBuilder
from preprocess.adapters.base import Adapter
from preprocess.report import tally, token_counter
from preprocess.sources.row import Row

# A worker takes seconds to load its models, and pickling its rows costs about as much as reading them.
_SECONDS_BEFORE_WORKERS = 3
_BUILDING_OVER_READING = 4
_BYTES_PER_WORKER = 2 * 2**30


@dataclass(frozen=True)
class Built:
    arrow: bytes
    counts: Counter[str]
    gaps: Counter[str]


@dataclass(frozen=True)
class Job:
    """All that a process needs to build any batch."""

    adapter: Adapter
    index: Index | None
    retrieval: RetrievalConfig
    tokenizer: str | None


class _BatchBuilder:
    def __init__(self, job: Job) -> None:
        self._adapter = job.adapter
        self._builder = ExampleBuilder(job.index, job.retrieval)
        self._count_tokens = token_counter(job.tokenizer)

    def build(self, rows: list[Row]) -> Built:
        self._adapter.gaps = Counter()
        questions, golds = zip(*map(self._adapter.read, rows), strict=True)
        unlabelled = self._builder.build(questions)
        examples = [replace(example, gold=gold) for example, gold in zip(unlabelled, golds, strict=True)]
        counts = Counter[str]()
        for question, example in zip(questions, examples, strict=True):
            counts.update(tally(question, example, self._count_tokens))
        return Built(encode_examples(examples), counts, self._adapter.gaps)


def _affordable_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not hasattr(os, "sysconf"):
        return cores
    return max(1, min(cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_PER_WORKER))


def build_batches(
    job: Job, batches: Iterator[list[Row]], workers: int | None
) -> Generator[Built, None, None]:
    if workers is None or workers == 1:
        yield from _build_here(job, batches, may_stop=workers is None and _affordable_workers() > 1)
    if (first := next(batches, None)) is not None:
        yield from _build_in_workers(job, chain([first], batches), workers or _affordable_workers())


def _build_here(job: Job, batches: Iterator[list[Row]], *, may_stop: bool) -> Iterator[Built]:
    builder = _BatchBuilder(job)
    building, started = 0.0, time.monotonic()
    for number, rows in enumerate(batches):
        before = time.monotonic()
        built = builder.build(rows)
        if number == 0:  # it loads the models, or follows the rows skipped in resuming
            started = time.monotonic()
        else:
            building += time.monotonic() - before
        yield built
        reading = time.monotonic() - started - building
        if may_stop and building > max(_SECONDS_BEFORE_WORKERS, _BUILDING_OVER_READING * reading):
            return


def _build_in_workers(job: Job, batches: Iterator[list[Row]], workers: int) -> Iterator[Built]:
    note(f"Building examples in {workers} processes.")
    # Forking is unsafe once torch or tantivy has started threads.
    pool = ProcessPoolExecutor(workers, get_context("spawn"), _start_worker, (job,))
    pending: deque[Future[Built]] = deque()
    try:
        for rows in batches:
            pending.append(pool.submit(_build_in_worker, rows))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise ChildProcessError(
            "A worker died, perhaps for lack of memory. The same command with fewer --workers resumes."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


_worker_job: Job
_worker_builder: _BatchBuilder | None = None


def _start_worker(job: Job) -> None:
    global _worker_job
    _worker_job = job
    os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _build_in_worker(rows: list[Row]) -> Built:
    global _worker_builder
    # Made here and not in `_start_worker`, from where a UserError would not reach the user.
    _worker_builder = _worker_builder or _BatchBuilder(_worker_job)
    return _worker_builder.build(rows)
