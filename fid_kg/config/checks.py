"""Range checks for options, worded as the command line spells them."""

from fid_kg.errors import UserError


def require_at_least(config: object, least: float, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        if value is not None and not value >= least:
            raise UserError(f"--{name.replace('_', '-')} is {value}. It must be at least {least}.")


def require_at_most(config: object, most: int, name: str) -> None:
    if ((value := getattr(config, name)) or 0) > most:
        raise UserError(f"--{name.replace('_', '-')} is {value:,}. It must be at most {most:,}.")
