"""`fid-kg ngdb audit`."""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import IndexFolder
from fid_kg.config.audit import AuditConfig
from fid_kg.progress import note


def run(
    index: IndexFolder,
    /,
    *,
    model: Annotated[tuple[Path, ...], Parameter(consume_multiple=True, negative=())],
    out: Path,
    json: bool = False,
    options: Annotated[AuditConfig | None, Parameter(name="*")] = None,
) -> None:
    """Attack an index's protected facts through query models, and report how much is recovered.

    Parameters
    ----------
    model
        Runs of `ngdb train`. One trained with --beta is compared with noise on a plain run of its encoder.
    out
        The folder for metrics.json, report.html and plot.svg, which hold aggregates only.
    json
        Print JSON in place of the table.
    """
    from fid_kg.folders import check_replaceable, read_manifest

    for path in model:  # before torch, so that a wrong path fails at once
        read_manifest(path, "ngdb")
    check_replaceable(out, "audit")
    from fid_kg.privacy.audit import audit
    from fid_kg.privacy.report import text_table

    metrics = audit(index, model, out, options)
    print(dumps(metrics, indent=2) if json else text_table(metrics))
    note(f"Wrote {out / 'report.html'}")
