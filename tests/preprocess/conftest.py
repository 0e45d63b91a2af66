import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text as it is, and anything else as JSON or JSON Lines."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str):
            lines = content if name.endswith(".jsonl") else [content]
            content = "".join(json.dumps(line) + "\n" for line in lines)
        path.write_bytes(content.encode())
        return path

    return write
