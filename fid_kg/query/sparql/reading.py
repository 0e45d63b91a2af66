"""A query from the command line, a file or standard input."""

import os
import re
import sys
from pathlib import Path

from fid_kg.errors import UserError
from fid_kg.query.sparql.syntax import MAX_CHARACTERS

_MAX_BYTES = 4 * MAX_CHARACTERS + 4


def query_text(argument: str) -> str:
    if argument == "-":
        content = sys.stdin.buffer.read(_MAX_BYTES)
    elif os.path.exists(argument) or re.fullmatch(r"[^{}?\n]+\.(rq|sparql|txt)", argument):  # noqa: PTH110
        with Path(argument).open("rb") as file:
            content = file.read(_MAX_BYTES)
    else:
        return argument
    if len(content) == _MAX_BYTES:
        raise UserError(f"The query has more than {MAX_CHARACTERS:,} characters. Split it up.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    source = "The input" if argument == "-" else argument
    if "\0" in text:
        raise UserError(f"{source} is not UTF-8 text. Save it as UTF-8.")
    if not text.strip():
        raise UserError(f"{source} is empty. Expected a SPARQL query.")
    return text
