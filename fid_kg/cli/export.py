from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import folder_of


def run(run: Annotated[Path, Parameter(validator=folder_of("run"))], /, *, out: Path) -> None:
    """Write a graph-free run as a stock T5.

    Parameters
    ----------
    run
        A run trained with --graph none or text.
    out
        A folder that transformers' `from_pretrained` opens.
    """
    from fid_kg.training.exchange import export_t5

    export_t5(run, out)
    print(f"Wrote {out}")
