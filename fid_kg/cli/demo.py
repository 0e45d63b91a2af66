import shlex
from importlib.resources import files
from pathlib import Path

from fid_kg.config.training import TrainingConfig
from fid_kg.errors import UserError

_SAMPLE = ("facts.csv", "passages.jsonl", "train.jsonl", "test.jsonl")
_QUESTIONS = ("Where was Barbara Liskov born?", "Who wrote The Book of Why with Judea Pearl?")


def run(*, out: Path = Path("fid-kg-demo"), model: str = "google/flan-t5-small", max_steps: int = 30) -> None:
    """Index a sample about computer scientists, train a reader briefly, score it and ask it questions.

    Parameters
    ----------
    out
        Where the sample and everything made from it are kept.
    model
        The T5 to start from.
    max_steps
        How long to train.
    """
    TrainingConfig(max_steps=max_steps)
    from fid_kg.cli.app import app
    from fid_kg.models.loading import stock_config

    stock_config(model)  # a wrong option stops the demo before it writes anything
    for name in _SAMPLE:
        content = files("fid_kg").joinpath("sample", name).read_bytes()
        if not (out / name).exists():
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
        elif (out / name).read_bytes() != content:
            raise UserError(f"{out / name} exists and is not the sample's. Choose another --out.")
    index, trained = out / "index", out / "run"
    evidence = ("--index", index, "--n-passages", 2)
    for command in (
        ("index", out / "facts.csv", "--passages", out / "passages.jsonl", "--out", index),
        ("preprocess", out / "train.jsonl", *evidence, "--out", out / "train"),
        ("preprocess", out / "test.jsonl", *evidence, "--out", out / "test"),
        ("train", out / "train", "--model", model, "--max-steps", max_steps, "--out", trained),
        ("evaluate", out / "test", "--model", trained, "--out", out / "scores"),
        *(("ask", index, question, "--model", trained) for question in _QUESTIONS),
    ):
        words = list(map(str, command))
        print(f"\n$ fid-kg {shlex.join(words)}", flush=True)
        app(words)
    print(f"\nNext: fid-kg {shlex.join(['serve', str(index), '--model', str(trained)])}")
