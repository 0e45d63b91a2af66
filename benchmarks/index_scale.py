"""Time and memory of `fid-kg index`, and of using the index, on generated graphs of real size and skew.

python -m benchmarks.index_scale FOLDER [--scale 0.1] [--only wikidata5m|conceptnet]

The generated files stay in FOLDER and are used again; at full size they and the indexes take about 9 GB.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

ENTITIES, FACTS, ALIASES, RELATIONS = 4_800_000, 21_000_000, 25_000_000, 822
HUB_EDGES, MOST_ALIASES = 1_000_000, 48_000
CONCEPTNET_ROWS, CONCEPTNET_TERMS = 34_000_000, 3_000_000
QUESTIONS = 4_000
CHUNK = 200_000


class Generator:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        syllables = pa.array(
            [c + v for c in "bcdfghjklmnprstvwz" for v in ("a", "e", "i", "o", "u", "an", "er", "é")]
        )
        parts = [syllables.take(self.rng.integers(0, len(syllables), 500_000)) for _ in range(3)]
        self.words = pc.unique(join("", *parts))

    def skewed(self, size: int, count: int) -> np.ndarray:
        """Numbers below `size`, about as frequent as 1 / (rank + 10)."""
        return (10 * (size / 10 + 1) ** self.rng.random(count) - 10).astype(np.int64).clip(0, size - 1)

    def phrases(self, count: int, length: int) -> pa.Array:
        return join(" ", *(self.words.take(self.skewed(len(self.words), count)) for _ in range(length)))

    def wikidata5m(self, folder: Path, scale: float) -> None:
        entities, facts, hub = int(ENTITIES * scale), int(FACTS * scale), int(HUB_EDGES * scale)
        filler = self.phrases(20_000, 55)
        with (
            (folder / "wikidata5m_entity.txt").open("wb") as names,
            (folder / "wikidata5m_text.txt").open("wb") as texts,
        ):
            for rows in chunks(entities):
                counts = self.rng.geometric(ENTITIES / ALIASES, len(rows))
                counts[rows == 7] = max(MOST_ALIASES * scale, 1)
                offsets, owners = np.append(0, counts.cumsum()), np.repeat(np.arange(len(rows)), counts)
                titles = pc.utf8_title(self.phrases(len(rows), 2))
                # As in the real file, the title is somewhere in a list of lower-case variants.
                is_title = np.zeros(len(owners), bool)
                is_title[offsets[:-1] + self.rng.integers(0, counts)] = True
                own = titles.take(owners)
                aliases = pc.if_else(is_title, own, join(" ", pc.utf8_lower(own), self.phrases(len(own), 1)))
                write(
                    names,
                    numbered("Q", rows),
                    pc.binary_join(pa.ListArray.from_arrays(offsets, aliases), "\t"),
                )
                write(
                    texts,
                    numbered("Q", rows),
                    join(" (born 1950) is a ", titles, filler.take(rows % len(filler))),
                )
        with (folder / "wikidata5m_relation.txt").open("wb") as file:
            write(
                file,
                numbered("P", np.arange(RELATIONS)),
                self.phrases(RELATIONS, 2),
                self.phrases(RELATIONS, 1),
            )
        with (folder / "wikidata5m_all_triplet.txt").open("wb") as file:
            for rows in chunks(facts):
                to_hub = rows < hub
                heads = np.where(to_hub, rows + 1, self.rng.integers(0, entities, len(rows)))
                relations = np.where(to_hub | (rows % 7 == 0), 0, self.skewed(RELATIONS, len(rows)))
                tails = np.where(to_hub, 0, self.skewed(entities, len(rows)))
                write(file, numbered("Q", heads), numbered("P", relations), numbered("Q", tails))

    def conceptnet(self, folder: Path, scale: float) -> None:
        terms = pc.replace_substring(self.phrases(int(CONCEPTNET_TERMS * scale), 2), " ", "_")
        languages = pa.array(["en", "en", "fr", "fr", "de", "it", "es", "ru", "ja", "pt"])
        relations = pa.array(
            ["RelatedTo", "Synonym", "FormOf", "IsA", "HasContext", "ExternalURL", "ExternalURL"]
        )
        details = json.dumps(
            {
                "dataset": "/d/wiktionary/en",
                "license": "cc:by-sa/4.0",
                "sources": [
                    {"contributor": "/s/resource/wiktionary/en", "process": "/s/process/wikiparsec/2"}
                ],
                "weight": 1.0,
            }
        )
        with gzip.open(folder / "conceptnet-assertions.csv.gz", "wb", compresslevel=1) as file:
            for rows in chunks(int(CONCEPTNET_ROWS * scale)):
                language = languages.take(self.rng.integers(0, len(languages), len(rows)))
                relation = join("", "/r/", relations.take(self.rng.integers(0, len(relations), len(rows))))
                start = join(
                    "/", "/c", language, terms.take(self.rng.integers(0, len(terms), len(rows))), "n"
                )
                end = join("/", "/c", language, terms.take(self.skewed(len(terms), len(rows))))
                write(
                    file,
                    join("", "/a/[", relation, "/,", start, "/,", end, "/]"),
                    relation,
                    start,
                    end,
                    details,
                )


def join(separator: str, *columns: Any) -> pa.Array:
    return pc.binary_join_element_wise(*columns, separator)


def numbered(prefix: str, numbers: np.ndarray) -> pa.Array:
    return join("", prefix, pa.array(numbers).cast(pa.string()))


def chunks(count: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + CHUNK, count)) for start in range(0, count, CHUNK))


def write(file: IO[bytes] | gzip.GzipFile, *columns: Any) -> None:
    lines = join("", join("\t", *columns), "\n")
    file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def generate(name: str, folder: str, scale: float) -> None:
    partial = Path(f"{folder}.partial")
    partial.mkdir(parents=True, exist_ok=True)
    getattr(Generator(), name)(partial, scale)
    partial.rename(folder)


def ask(path: str) -> None:
    """Link and expand questions, of which a tenth name one of the hundred largest hubs."""
    from fid_kg.config.retrieval import RetrievalConfig
    from fid_kg.index.index import Index
    from fid_kg.records import Question
    from fid_kg.retrieval.examples import ExampleBuilder

    start = time.perf_counter()
    index = Index.open(path)
    opened = time.perf_counter() - start
    graph, rng = index.graph, np.random.default_rng(0)
    entities = rng.integers(0, graph.num_entities * 0.9, QUESTIONS)
    entities[::10] = np.arange(QUESTIONS // 10) % 100
    relations = [graph.relation_labels[rng.choice(graph.slots([entity]).slot) // 2] for entity in entities]
    names = map(graph.label, entities.tolist())
    questions = list(map(Question, map("What is the {} of {}?".format, relations, names)))
    builder = ExampleBuilder(index, RetrievalConfig(method="expand"))
    builder.build(questions[:20])  # loads the models
    start, cpu = time.perf_counter(), time.process_time()
    examples = builder.build(questions[20:])
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    memory = psutil.Process().memory_info()
    print(f"  open {opened:.3f} s; largest degree {graph.degree([0])[0]:,}")
    print(f"  expand {len(examples) / seconds:,.0f} questions/s, {len(examples) / cpu:,.0f} per CPU s")
    print(f"  with facts {np.mean([bool(example.subgraph.edges) for example in examples]):.1%}")
    print(f"  memory that is not mapped files {(memory.rss - getattr(memory, 'shared', 0)) / 1e9:.2f} GB")


def measured(statement: str) -> str:
    """Run Python in a process of its own, and describe its time and the peak memory of all its processes."""
    start, peak = time.perf_counter(), 0
    child = subprocess.Popen([sys.executable, "-c", statement])
    process = psutil.Process(child.pid)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
            )
        time.sleep(0.1)
    _, child.returncode, usage = ended
    if child.returncode:
        sys.exit(f"Failed: {statement}")
    peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {cpu:.1f} CPU s, peak {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", choices=["wikidata5m", "conceptnet"])
    options = parser.parse_args()
    ours = "from benchmarks.index_scale import *; "
    for name in [options.only] if options.only else ["wikidata5m", "conceptnet"]:
        files = str(options.folder / f"{name}-{options.scale:g}")
        index = f"{files}.index"
        if not Path(files).exists():
            print(
                f"{name}, generating:",
                measured(f"{ours}generate({name!r}, {files!r}, {options.scale})"),
                flush=True,
            )
        command = ["index", files, "--out", index]
        print(f"{name}, index:", measured(f"from fid_kg.cli.app import main; main({command!r})"), flush=True)
        if name == "wikidata5m":
            print(f"{name}, questions:", measured(f"{ours}ask({index!r})"), flush=True)


if __name__ == "__main__":
    main()
