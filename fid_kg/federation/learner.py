"""One party's model, trained a round at a time on the shared loop. Between rounds it is a set of arrays."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fid_kg.config.federation import Plan
from fid_kg.config.ngdb import PredictorConfig
from fid_kg.evaluation.processes import Processes
from fid_kg.query.source import Source
from fid_kg.training import predictor
from fid_kg.training.checkpoints import Progress, RunFolder
from fid_kg.training.loop import Task, Trainer

State = dict[str, NDArray]  # "weights/NAME" and "moments/NAME/KEY"
_ENTITIES, _SLOTS = "weights/entities", "weights/slots"


class Learner:
    def __init__(self, source: Source, plan: Plan) -> None:
        self.source, self.plan, config = source, plan, plan.model()
        torch.manual_seed(plan.seed)
        self._task: Task
        if isinstance(config, PredictorConfig):
            self.training = predictor.training_for(source.graph, config, plan.budget())
            self._task = task = predictor.PredictorTask(source, config)
            self.model: torch.nn.Module = task.predictor
        else:
            from fid_kg.training import encoder

            self.training = encoder.training_for(source.graph, config, plan.budget())
            self._task = encoding = encoder.EncoderTask(source, config, seed=plan.seed)
            self.model = encoding.encoder
        self._trainer = Trainer(self._task, self.training, Processes())

    def state(self) -> State:
        arrays = {}
        for name, parameter in self.model.named_parameters():
            arrays[f"weights/{name}"] = parameter.detach()
            moments = self._trainer.optimizer.state.get(parameter, {})
            arrays |= {f"moments/{name}/{key}": moment for key, moment in moments.items()}
        return {name: each.cpu().numpy().copy() for name, each in arrays.items()}

    def load(self, state: State) -> None:
        for name, parameter in self.model.named_parameters():
            parameter.detach().copy_(torch.from_numpy(state[f"weights/{name}"]))
            self._trainer.optimizer.state[parameter] = {
                key.rpartition("/")[2]: torch.tensor(moment, device=parameter.device)
                for key, moment in state.items()
                if key.startswith(f"moments/{name}/")
            }

    def train(self, state: State, round_number: int) -> State:
        """Rounds count from 1. A step's randomness depends on its number alone, so a repeat is exact."""
        self.load(state)
        steps, rounds = self.training.max_steps, self.plan.rounds
        for step in range(steps * (round_number - 1) // rounds, steps * round_number // rounds):
            self._trainer.step(step)
        return self.state()

    def publish(self, state: State, out: Path) -> None:
        """Calibrate the model and write it as `ngdb train` would, for `query --model` and the rest."""
        self.load(state)
        record = {
            "encoder": self.plan.encoder,
            "source_fingerprint": self.source.fingerprint,
            "holdout": self.plan.holdout,
            "policy": self.source.policy,
        }
        run, steps = RunFolder(out, "ngdb", asdict(self.plan), record), self.training.max_steps
        weights = {name: each.cpu() for name, each in self._task.model.state_dict().items()}
        latest = run.add_checkpoint(steps, lambda folder: self._task.save(weights, folder))
        run.commit(Progress(step=steps, latest=latest))


def read_table(state: State, table: str) -> NDArray[np.float32]:
    """A row for each entity, a row for each relation with its inverse, or one row of all the operators."""
    if table == "entities":
        return state[_ENTITIES]
    if table == "relations":
        return state[_SLOTS].reshape(len(state[_SLOTS]) // 2, -1)
    return np.concatenate([np.zeros(0, np.float32), *(state[name].ravel() for name in _operators(state))])[
        None
    ]


def write_rows(state: State, table: str, rows: NDArray, values: NDArray) -> None:
    if table != "operators":
        read_table(state, table)[rows] = values
    elif len(rows):
        start = 0
        for name in _operators(state):
            state[name] = values[0, start : (start := start + state[name].size)].reshape(state[name].shape)


def _operators(state: State) -> list[str]:
    return sorted(name for name in state if name.startswith("weights/") and name not in (_ENTITIES, _SLOTS))
