"""Questions to cached Examples: streamed, and resumed after an interruption."""

import json
import os
from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

from fid_kg.config.questions import PreprocessConfig, QuestionsConfig
from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.data import ARROW_FILE, ROWS_PER_BATCH, STREAM_HEADER, ExampleSet, batched, seal_examples
from fid_kg.errors import UserError
from fid_kg.evaluation.scorers import scorer_named
from fid_kg.folders import check_replaceable, fingerprint, fingerprint_files, staged_folder, write_json
from fid_kg.index.index import Index
from fid_kg.index.policy import require_model_policy
from fid_kg.progress import note, track
from fid_kg.retrieval.linking import QuestionLinker
from preprocess.building import Job, build_batches
from preprocess.questions import QuestionSet, note_gaps, open_questions
from preprocess.report import summarise

_PROGRESS_FILE = "progress.json"


@dataclass
class _Progress:
    """How much of the Arrow stream is whole, and from which inputs it was made."""

    inputs: str
    size: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)

    @classmethod
    def resume(cls, folder: Path, inputs: str) -> "_Progress":
        try:
            saved = json.loads((folder / _PROGRESS_FILE).read_bytes())
            if saved["inputs"] == inputs and saved["size"] <= (folder / ARROW_FILE).stat().st_size:
                note(f"Resuming after {saved['counts']['questions']:,} questions.")
                return cls(inputs, saved["size"], Counter(saved["counts"]), Counter(saved["gaps"]))
        except (FileNotFoundError, ValueError):
            pass
        _clear(folder)
        return cls(inputs)


def _clear(folder: Path) -> None:
    for file in folder.iterdir():
        file.unlink()


def _append_examples(
    folder: Path, progress: _Progress, questions: QuestionSet, job: Job, workers: int | None
) -> None:
    rows = islice(track(questions.rows(), "Questions", questions.limit), progress.counts["questions"], None)
    batches = build_batches(job, batched(rows, ROWS_PER_BATCH), workers)
    with (folder / ARROW_FILE).open("ab") as stream, closing(batches):
        stream.truncate(progress.size)
        if not progress.size:
            progress.size += stream.write(STREAM_HEADER)
        for built in batches:
            progress.size += stream.write(built.arrow)
            progress.counts.update(built.counts)
            progress.gaps.update(built.gaps)
            stream.flush()
            os.fsync(stream.fileno())
            write_json(folder / _PROGRESS_FILE, vars(progress))


def _run_fingerprint(run: str | Path | None) -> str | None:
    return fingerprint_files(sorted(filter(Path.is_file, Path(run).rglob("*")))) if run else None


def prepare(
    source: str | Path,
    out: str | Path,
    *,
    index: str | Path | Index | None = None,
    questions: QuestionsConfig | None = None,
    retrieval: RetrievalConfig | None = None,
    config: PreprocessConfig | None = None,
) -> ExampleSet:
    """Build and store an Example for each question. The result's `manifest["report"]` describes them.

    Without `config`, this process does all the work. Workers import the calling script again, so a script
    that passes a config needs an `if __name__ == "__main__"` guard.
    """
    retrieval, config = retrieval or RetrievalConfig(), config or PreprocessConfig(workers=1)
    check_replaceable(Path(out), "data")
    opened = Index.open(index) if isinstance(index, str | Path) else index
    question_set = open_questions(source, questions)
    require_model_policy(opened, retrieval.retriever, retrieval.predictor)
    manifest = {
        "source": question_set.source.name,
        "format": question_set.format,
        "questions": asdict(questions or QuestionsConfig()),
        "questions_fingerprint": question_set.fingerprint(),
        "scorer": scorer_named(config.scorer or question_set.adapter.scorer).name,
        "retrieval": retrieval.to_json(),
        "retriever_fingerprint": _run_fingerprint(retrieval.retriever),
        "predictor_fingerprint": _run_fingerprint(retrieval.predictor),
        "index_fingerprint": opened.fingerprint if opened else None,
        "policy": opened.policy if opened else None,
        "linker_fingerprint": QuestionLinker(opened, retrieval.linking).fingerprint if opened else None,
        "tokenizer": config.tokenizer,
    }
    job = Job(question_set.adapter, opened, retrieval, config.tokenizer)
    with staged_folder(out, "data", resumable=True) as folder:
        progress = _Progress.resume(folder, fingerprint(manifest))
        try:
            _append_examples(folder, progress, question_set, job, config.workers)
        except UserError:
            _clear(folder)  # the fix changes the inputs, so none of this could be resumed
            raise
        report = summarise(progress.counts) | {
            "warnings": [f"{n:,} {gap}" for gap, n in progress.gaps.items()]
        }
        for leftover in folder.iterdir():
            if leftover.name != ARROW_FILE:
                leftover.unlink()
        seal_examples(folder, progress.counts["questions"], **manifest, report=report)
    note_gaps(progress.gaps)
    return ExampleSet.open(out)
