"""How often cited nodes and edges are real: written freely by a language model, and as fid-kg cites them.

    python -m benchmarks.citations INDEX QUESTIONS [--model NAME]

G-Retriever's authors judged 100 answers by eye. Here the model is shown a format, and its output is parsed.
"""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fid_kg import InferenceConfig
from fid_kg.index.index import Index
from fid_kg.models.inference import predict
from fid_kg.models.loading import load_for_inference
from fid_kg.models.prompt import PromptReader
from fid_kg.records import Example, readable
from fid_kg.retrieval.examples import ExampleBuilder
from preprocess.questions import read_questions

_REQUEST = """{question}
Give the answer, then the edge of the graph that shows it, with the names of its nodes.
Reply in this form: Answer: NAME. Edge: (NAME; RELATION; NAME)"""
_EDGE = re.compile(r"\(([^();]+);([^();]+);([^();]+)\)")

Triple = tuple[str, ...]


def _plain(*names: str) -> Triple:
    return tuple(name.strip().casefold() for name in names)


def rates(cited: list[list[Triple]], examples: list[Example]) -> str:
    nodes, edges, whole = [], [], []
    for triples, example in zip(cited, examples, strict=True):
        real = {_plain(f.head, readable(f.relation), f.tail) for f in example.subgraph.facts()}
        names = _plain(*(node.label for node in example.subgraph.nodes))
        nodes += [name in names for head, _, tail in triples for name in (head, tail)]
        edges += [triple in real for triple in triples]
        whole.append(bool(triples) and all(triple in real for triple in triples))
    columns = (list(map(bool, cited)), nodes, edges, whole)
    return " | ".join(f"{sum(column)} of {len(column)}" for column in columns)


def main(
    index: Path, questions: str, /, *, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", limit: int = 50
) -> None:
    asked = [replace(question, passages=()) for question, _ in islice(read_questions(questions), limit)]
    examples = ExampleBuilder(Index.open(index)).build(asked)
    options = InferenceConfig(model=model, reader="prompt")
    reader = load_for_inference(options)
    assert isinstance(reader, PromptReader)
    requests = (replace(example, question=_REQUEST.format(question=example.question)) for example in examples)
    written = [[_plain(*edge) for edge in _EDGE.findall(reader.write(r, max_tokens=40))] for r in requests]
    grounded = [
        [_plain(f.head, readable(f.relation), f.tail) for f in prediction.citations]
        for prediction in predict(reader, examples, options)
    ]
    print(
        "| Citations | Answers that cite | Valid nodes | Valid edges | Fully valid answers |\n|" + "---|" * 5
    )
    print(f"| written by the model | {rates(written, examples)} |")
    print(f"| picked from the subgraph | {rates(grounded, examples)} |")


if __name__ == "__main__":
    import cyclopts

    cyclopts.run(main)
