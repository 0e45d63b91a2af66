"""`--config FILE.yaml`: a command's options, read as if they had been typed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cyclopts.config import Dict

from fid_kg.errors import UserError

_MAX_BYTES = 2**16


def _read_options(path: Path) -> dict[str, Any]:
    import yaml

    with path.open("rb") as stream:
        content = stream.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise UserError.at(path, None, f"a file of options may hold at most {_MAX_BYTES:,} bytes.")
    try:
        # Every value stays text, or `language: no` would be false and `out: 010` eight.
        options = yaml.load(content, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"not valid YAML: {getattr(error, 'problem', 'it is not UTF-8 text')}."
        raise UserError.at(path, mark and mark.line + 1, problem) from None
    except RecursionError:
        options = None
    if not isinstance(options, dict):
        raise UserError.at(path, None, "expected option names and values, such as `max_steps: 600`.")
    for name, value in options.items():
        if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
            raise UserError.at(path, None, f"{name} must be one value or a list of values.")
    return {name: value for name, value in options.items() if value not in ("", "~", "null")}


def options_from(path: Path) -> Callable[..., None]:
    options = Dict(_read_options(path), source=str(path))
    # cyclopts' own flat layout would drop an option that is also a command's name, such as `index`.
    return lambda command, _names, arguments: options(command, (), arguments)
