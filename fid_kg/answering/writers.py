"""Free text for open requests, from a local instruction model or from an endpoint that the user names."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from fid_kg.config.reader import InferenceConfig
from fid_kg.config.serve import DEFAULT_WRITER, ENDPOINT_KEY_VARIABLE, AnsweringConfig, is_loopback
from fid_kg.errors import UserError
from fid_kg.models.loading import is_run, load_for_inference
from fid_kg.progress import note
from fid_kg.records import Example, Passage, Subgraph, readable

if TYPE_CHECKING:
    from fid_kg.models.prompt import PromptReader

OnText = Callable[[str], None]

_INSTRUCTION = "Use only the facts and passages above, and add nothing that they do not say."
# The longer a small model writes, the more it makes up.
_LOCAL_INSTRUCTION = "Do so in two or three plain sentences that only restate the facts above."
_LONGEST_PASSAGE = 1500  # characters
_ENDPOINT_SECONDS = 120


def fact_lines(subgraph: Subgraph) -> list[str]:
    """One line for each head and relation."""
    tails: dict[tuple[str, str], list[str]] = {}
    for fact in subgraph.facts():
        tails.setdefault((fact.head, readable(fact.relation)), []).append(fact.tail)
    return [f"{head} {relation}: {', '.join(names)}." for (head, relation), names in tails.items()]


class LocalWriter:
    """The model is loaded for the first request."""

    def __init__(self, config: AnsweringConfig, inference: InferenceConfig) -> None:
        self.name, self._max_tokens = config.writer or DEFAULT_WRITER, config.writer_tokens
        self._options = InferenceConfig(model=self.name, reader="prompt", precision=inference.precision)

    @cached_property
    def _reader(self) -> "PromptReader":
        note(f"Loading {self.name} for open requests")
        return load_for_inference(self._options)  # type: ignore[return-value]

    def write(self, example: Example, on_text: OnText) -> None:
        from transformers import TextStreamer

        class Streamer(TextStreamer):
            def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
                on_text(text)

        if not is_run(self.name):  # untrained, a small model follows sentences far better than node tables
            lines = fact_lines(example.subgraph)
            facts = [Passage("", "Facts", " ".join(lines[at : at + 8])) for at in range(0, len(lines), 8)]
            request = f"{example.question}\n{_LOCAL_INSTRUCTION}"
            example = Example(example.id, request, passages=(*example.passages, *facts))
        streamer = Streamer(self._reader.tokenizer, skip_special_tokens=True)
        self._reader.write(replace(example, choices=()), max_tokens=self._max_tokens, streamer=streamer)


class EndpointWriter:
    def __init__(self, config: AnsweringConfig) -> None:
        assert config.endpoint and config.writer
        self.name, self._max_tokens = config.writer, config.writer_tokens
        parts = urlsplit(config.endpoint)
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._url, self.host = parts._replace(path=f"{path}/chat/completions").geturl(), parts.hostname or ""

    def write(self, example: Example, on_text: OnText) -> None:
        import httpx

        passages = (f"{passage.title}: {passage.text[:_LONGEST_PASSAGE]}" for passage in example.passages)
        prompt = "\n".join(
            [
                "Facts:",
                *fact_lines(example.subgraph),
                "",
                "Passages:",
                *passages,
                "",
                _INSTRUCTION,
                example.question,
            ]
        )
        body = {
            "model": self.name,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": self._max_tokens,
            "stream": True,
        }
        key = os.environ.get(ENDPOINT_KEY_VARIABLE, "").strip()
        try:
            with httpx.stream(
                "POST",
                self._url,
                json=body,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=_ENDPOINT_SECONDS,
                trust_env=not is_loopback(self.host),  # a proxy would carry the evidence off the machine
            ) as response:
                if response.status_code != 200:
                    hint = f"Check {ENDPOINT_KEY_VARIABLE}" if response.status_code in (401, 403) else ""
                    raise self._error(f"answered with status {response.status_code}", hint)
                if "json" in response.headers.get("content-type", ""):  # it does not stream
                    on_text(self._content(response.read(), "message"))
                    return
                for line in response.iter_lines():
                    if line.startswith("data:") and (data := line[5:].strip()) != "[DONE]":
                        on_text(self._content(data, "delta"))
        except httpx.HTTPError as error:
            raise self._error(f"could not be read ({type(error).__name__})") from error

    def _content(self, data: str | bytes, part: str) -> str:
        try:
            choices: Any = json.loads(data)["choices"]
            return str(choices[0][part].get("content") or "") if choices else ""
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._error("sent something other than a chat completion") from None

    def _error(self, problem: str, hint: str = "") -> "EndpointError":
        return EndpointError(
            f"The endpoint at {self.host} {problem}. {hint or 'Check --endpoint and --writer'}."
        )


class EndpointError(UserError):
    """The fault lies with the endpoint or its settings, not with the question."""
