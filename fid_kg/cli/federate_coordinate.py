from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.config.federation import ADDRESS, Plan, WaitConfig
from fid_kg.errors import require_extra
from fid_kg.progress import result


def run(
    keys: Path,
    /,
    *,
    out: Path,
    listen: str = ADDRESS,
    record: Path | None = None,
    overwrite: bool = False,
    plan: Annotated[Plan | None, Parameter(name="*", group="Training")] = None,
    waiting: Annotated[WaitConfig | None, Parameter(name="*", group="Waiting")] = None,
) -> None:
    """Coordinate the training of parties on other hosts. Run it again to resume.

    Parameters
    ----------
    keys
        The folder of `federate keys coordinator`, with every party's public key.
    out
        The run's folder, for `federate query`.
    listen
        The address and port to listen on. Other hosts cannot reach the default.
    record
        Keep every message that the coordinator sends or gets, in this folder.
    overwrite
        Start afresh over an existing run.
    """
    require_extra("federated")
    from fid_kg.federation.deployment import coordinate

    training = coordinate(keys, out, plan, listen=listen, waiting=waiting, record=record, overwrite=overwrite)
    result(f"{out}: {training['rounds']:,} rounds, {training['bytes'] / 1e6:,.1f} MB sent")
