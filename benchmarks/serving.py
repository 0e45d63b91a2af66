"""Latency, load and overload of `fid-kg serve` on MetaQA: `python -m benchmarks.serving DATA_FOLDER`."""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import httpx
import numpy as np
import psutil

from fid_kg.index.build import build_index


@contextmanager
def running(index: Path, model: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "fid_kg", "serve", str(index), "--model", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            url = next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)), None)
            if url is None:
                raise SystemExit("The server did not start.")
            yield url[0], psutil.Process(server.pid)
        finally:
            server.terminate()


async def timed(client: httpx.AsyncClient, question: str) -> tuple[str, float]:
    """The outcome, and the milliseconds that it took."""
    start = time.perf_counter()
    response = await client.post("/api/ask", json={"question": question, "mode": "short"})
    milliseconds = 1000 * (time.perf_counter() - start)
    if response.status_code != 200:
        return str(response.status_code), milliseconds
    return "own answer" if response.json()["question"] == question else "another's answer", milliseconds


def summary(results: list[tuple[str, float]]) -> str:
    times = {
        kind: [ms for outcome, ms in results if outcome == kind] for kind in Counter(r[0] for r in results)
    }
    return "; ".join(
        f"{len(own)} x {kind}, median {np.median(own):.0f} ms, p95 {np.percentile(own, 95):.0f} ms"
        for kind, own in times.items()
    )


async def measure(
    url: str, server: psutil.Process, questions: Iterator[str], options: argparse.Namespace
) -> None:
    def megabytes() -> int:
        return server.memory_info().rss >> 20

    def cpu_seconds() -> float:
        return sum(server.cpu_times()[:2])

    limits = httpx.Limits(max_connections=None, max_keepalive_connections=options.clients)
    async with httpx.AsyncClient(base_url=url, timeout=120, limits=limits, trust_env=False) as client:
        before = cpu_seconds()
        alone = [await timed(client, next(questions)) for _ in range(options.questions)]
        cost = 1000 * (cpu_seconds() - before) / options.questions
        print(
            f"one client   {summary(alone)}; first {alone[0][1]:.0f} ms; {cost:.0f} ms of CPU each",
            flush=True,
        )

        results, memory, end = [], [megabytes()], time.monotonic() + options.seconds

        async def keep_asking() -> None:
            while time.monotonic() < end:
                results.append(await timed(client, next(questions)))

        async def watch() -> None:
            for _ in range(6):
                await asyncio.sleep(options.seconds / 6)
                memory.append(megabytes())

        start = time.monotonic()
        await asyncio.gather(watch(), *(keep_asking() for _ in range(options.clients)))
        memory.append(megabytes())
        rate = len(results) / (time.monotonic() - start)
        print(f"{options.clients} clients   {summary(results)}; {rate:.1f} questions/s")
        print(
            f"memory       {', '.join(map(str, memory))} MB, before, at each sixth of the load, and after",
            flush=True,
        )

        flood = []
        for _ in range(400):  # 100 a second: too many for the server, and few enough for this client
            flood.append(asyncio.create_task(timed(client, next(questions))))
            await asyncio.sleep(0.01)
        print(f"overload     {summary(await asyncio.gather(*flood))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--questions", type=int, default=200, help="asked one at a time")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    folder = options.data / "metaqa"
    rows = map(json.loads, (folder / "1hop-test.jsonl").read_bytes().splitlines())
    with tempfile.TemporaryDirectory() as work:
        index = build_index(folder / "kb.txt", Path(work) / "index", passages=folder / "passages.jsonl")
        with running(index.path, options.model) as (url, server):
            asyncio.run(measure(url, server, cycle(row["question"] for row in rows), options))


if __name__ == "__main__":
    main()
