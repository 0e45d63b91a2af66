from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.config.compare import CompareConfig
from fid_kg.progress import note


def run(
    *evaluations: Path,
    out: Path = Path("comparison.html"),
    json: bool = False,
    options: Annotated[CompareConfig | None, Parameter(name="*")] = None,
) -> None:
    """Compare evaluations, with paired intervals and a report.

    Parameters
    ----------
    evaluations
        Folders written by `evaluate`. The first is the baseline.
    out
        The HTML report to write.
    json
        Print JSON in place of the table.
    """
    from fid_kg.evaluation.compare import compare
    from fid_kg.evaluation.report import text_table, write_report

    comparison = compare(evaluations, options)
    print(dumps(comparison.to_dict(), indent=2) if json else text_table(comparison))
    write_report(comparison, out)
    note(f"Wrote {out}")
