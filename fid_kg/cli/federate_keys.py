from pathlib import Path

from fid_kg.errors import require_extra
from fid_kg.progress import result


def run(name: str, /, *, out: Path, host: tuple[str, ...] = ()) -> None:
    """Make a member's private key, and the public file that all other members need.

    Parameters
    ----------
    name
        A party's name, or "coordinator".
    out
        This member's keys folder.
    host
        For the coordinator: a name or address under which the parties reach it, besides loopback.
    """
    require_extra("federated")
    from fid_kg.federation.identity import make_keys

    public = make_keys(name, out, host)
    result(
        f"Copy {public} into every other member's {public.parent.name}/ folder. Keep {name}.key to yourself."
    )
