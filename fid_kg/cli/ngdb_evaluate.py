"""`fid-kg ngdb evaluate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import folder_of
from fid_kg.config.ngdb import SearchConfig, Split


def run(
    source: Path,
    /,
    *,
    model: Annotated[Path, Parameter(validator=folder_of("ngdb"))],
    out: Path,
    split: Split = "test",
    per_type: int | None = None,
    search: Annotated[SearchConfig | None, Parameter(name="*", group="Search")] = None,
) -> None:
    """Score a query model: filtered MRR and Hits@k on the answers that need a held-out fact.

    Parameters
    ----------
    source
        What the model was trained on: an index, sampled queries, or a BetaE-layout folder.
    model
        A folder made by `fid-kg ngdb train`.
    out
        The folder for metrics.json.
    split
        Tune on valid, and report test.
    per_type
        Queries of each type. Default: all that the source has, or 500 sampled ones.
    """
    from fid_kg.evaluation.ngdb import evaluate_ngdb

    metrics = evaluate_ngdb(source, model, out, split=split, per_type=per_type, search=search)
    missing = {f"{count} missing": row for count, row in metrics["by_missing_links"].items()}
    columns = [name for name in metrics if name == "mrr" or name.startswith("hits@")]
    print(f"{'':<12}{''.join(f'{name:>9}' for name in columns)}{'queries':>9}")
    for name, row in (metrics["by_type"] | missing | {"mean": metrics}).items():
        print(f"{name:<12}{''.join(f'{row[column]:>9.1f}' for column in columns)}{row['count']:>9,}")
    print(f"{out}: {1000 * metrics['seconds'] / metrics['count']:.2f} ms a query")
