import os
import threading
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import IndexFolder
from fid_kg.config.federation import ADDRESS, Consent
from fid_kg.errors import require_extra


def run(
    index: IndexFolder,
    /,
    *,
    keys: Path,
    out: Path,
    coordinator: str = ADDRESS,
    name: str | None = None,
    same_as: Path | None = None,
    overwrite: bool = False,
    until_eof: Annotated[bool, Parameter(show=False)] = False,
    consent: Annotated[Consent | None, Parameter(name="*", group="Consent")] = None,
) -> None:
    """Take part in a federation's training and queries, until interrupted. Run it again to resume.

    Parameters
    ----------
    keys
        The folder of `federate keys NAME`, with every member's public file.
    out
        This party's folder. After training, its `model` subfolder serves as a run of `ngdb train`.
    coordinator
        The coordinator's host and port.
    name
        This party's name, if the keys folder holds several private keys.
    same_as
        A file of pairs of ids that stand for one thing. All parties need the same one.
    overwrite
        Forget an earlier run.
    """
    require_extra("federated")
    if until_eof:
        threading.Thread(target=_exit_at_eof, daemon=True).start()
    from fid_kg.federation.deployment import join

    join(
        index,
        keys,
        out,
        coordinator=coordinator,
        name=name,
        same_as=same_as,
        consent=consent,
        overwrite=overwrite,
    )


def _exit_at_eof() -> None:
    """A simulation holds the other end of the pipe, which closes however the simulation ends."""
    while os.read(0, 1):
        pass
    os._exit(0)
