"""The ranker's two small networks, and their JSON form."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np

from entity_linking.features import Features

FORMAT_VERSION = 1


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def as_matrix(features: Features, names: Sequence[str]) -> np.ndarray:
    return np.array([features[name] for name in names], np.float32).T


@dataclass(frozen=True)
class Network:
    """A linear model plus one hidden layer. The linear model is the last column of `inputs` and `bias`."""

    names: tuple[str, ...]
    inputs: np.ndarray  # [features, hidden + 1]
    bias: np.ndarray  # [hidden + 1]
    output: np.ndarray  # [hidden]

    def logits(self, features: Features) -> np.ndarray:
        sums = as_matrix(features, self.names) @ self.inputs + self.bias
        return np.tanh(sums[:, :-1]) @ self.output + sums[:, -1]

    def to_json(self) -> dict[str, Any]:
        inputs, bias, output = (
            a.astype(float).round(4).tolist() for a in (self.inputs, self.bias, self.output)
        )
        return {"inputs": dict(zip(self.names, inputs, strict=True)), "bias": bias, "output": output}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Network":
        parts = (list(stored["inputs"].values()), stored["bias"], stored["output"])
        inputs, bias, output = (np.array(part, np.float64) for part in parts)
        fits = inputs.shape[1:] == bias.shape == (len(output) + 1,) and output.ndim == 1
        if not fits or not np.isfinite(inputs.sum() + bias.sum() + output.sum()):
            raise ValueError("its numbers do not make a network")
        return cls(tuple(stored["inputs"]), inputs, bias, output)


@dataclass(frozen=True)
class Weights:
    first_look: Network  # sees a candidate alone
    in_context: Network  # also sees its rivals and the graph
    # Learnt on a user's graph: shifts in log-odds for a phrase's key, and for "KEY ENTITY_ID".
    phrases: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        networks = {"first_look": self.first_look.to_json(), "in_context": self.in_context.to_json()}
        return {"entity_linking": FORMAT_VERSION, **networks, "phrases": self.phrases}

    @classmethod
    def from_json(cls, stored: Any) -> "Weights":
        """Raises ValueError for anything that `to_json` did not make."""
        try:
            if stored["entity_linking"] > FORMAT_VERSION:
                raise ValueError("it was written by a later release")
            phrases = {phrase: float(shift) for phrase, shift in stored["phrases"].items()}
            weights = cls(
                Network.from_json(stored["first_look"]), Network.from_json(stored["in_context"]), phrases
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError("it does not hold a linker's weights") from error
        return weights

    def check_features(self, current: "Weights") -> None:
        for ours, known in ((self.first_look, current.first_look), (self.in_context, current.in_context)):
            if not ours.names or not set(ours.names) <= set(known.names):
                raise ValueError("it uses features that this release does not have")

    @classmethod
    def default(cls) -> "Weights":
        return cls.from_json(json.loads(files(__package__).joinpath("weights.json").read_bytes()))
