from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import DataFolder
from fid_kg.config.reader import Precision, ReaderConfig
from fid_kg.config.training import TrainingConfig
from fid_kg.progress import result


def run(
    data: DataFolder,
    /,
    *,
    out: Path,
    dev: Path | None = None,
    architecture: Annotated[ReaderConfig | None, Parameter(name="*", group="Reader")] = None,
    training: Annotated[TrainingConfig | None, Parameter(name="*", group="Training")] = None,
    precision: Precision = "auto",
    compile: bool = False,
) -> None:
    """Train a reader. Run the same command again to resume.

    Parameters
    ----------
    out
        The run's folder.
    dev
        Examples that choose the best checkpoint.
    precision
        auto is bf16 where the hardware has it. Weights are kept in fp32.
    compile
        On a GPU, fuse the element-wise steps with torch.compile.
    """
    from fid_kg.training.reader import train_reader

    progress = train_reader(data, out, architecture, training, dev=dev, precision=precision, compile=compile)
    best = "" if progress.best_score is None else f"; best dev exact match {progress.best_score:.1f}"
    result(f"{out}: {progress.step:,} steps in {progress.seconds:,.0f} s{best}")
