import subprocess
import sys

from tests.serve.world import shared_pipeline

UNUSED = "transformers torch_geometric peft accelerate datasets sympy torch._dynamo fastapi fid_kg.query.runs"
PROGRAM = """
import socket, sys
from fid_kg import pipeline
from fid_kg.cli.app import main

def refuse(*_, **__):
    raise SystemExit("used without need")

socket.getaddrinfo = refuse
index, model = sys.argv[1:3]
load, pipeline.load_for_inference = pipeline.load_for_inference, refuse
main(["ask", index, "Who directed Zorblax?", "--model", model])
pipeline.load_for_inference, pipeline.CrossEncoder.scores = load, refuse
main(["ask", index, "Who directed Alien?", "--model", model])
assert not (loaded := set(sys.argv[3:]) & set(sys.modules)), loaded
"""


def test_a_cold_ask_loads_only_what_it_uses():
    """No request to the hub, no reader for a refusal, and no checker for a plain question."""
    pipeline = shared_pipeline()
    pipeline.ask("Who directed Alien?")  # fills the cache of models
    command = [sys.executable, "-c", PROGRAM, pipeline.index.path, pipeline.inference.model, *UNUSED.split()]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    assert [line for line in lines if not line.startswith(" ")] == ["No answer", "Ridley Scott"]
