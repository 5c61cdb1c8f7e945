import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from neuroevo.controllers.formulas import Formulas
from neuroevo.controllers.network import Network
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.evaluation.selection import open_simulator
from neuroevo.evaluation.simulator import Batch, SimulatorRequest
from neuroevo.kernels.random import Key
from neuroevo.runs.metrics import read_metrics
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.trees.functions import BY_NAME
from neuroevo.trees.grammar import Grammar, random_forest

ROOT = Path(__file__).parents[2]
CPU = torch.device("cpu")
# Those with ask and tell.
SEARCHES = [
    algo for algo, row in ALGORITHMS.items() if row.implementation.startswith("algorithms.")
]
VECTOR_SEARCHES = [algo for algo in SEARCHES if ALGORITHMS[algo].genome == "vector"]
TOYS = "support.toy_envs"


def key(*path, device=CPU):
    return Key(path, device)


def untimed(row):
    return {name: row[name] for name in row if name not in ("seconds", "steps_per_second")}


def outcome(folder):
    """All that must be the same in two runs of the same settings."""
    folder = Path(getattr(folder, "path", folder))
    return (
        list(map(untimed, read_metrics(folder))),
        (folder / "best.safetensors").read_bytes(),
        (folder / "last.safetensors").read_bytes(),
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def rows_written(folder):
    path = Path(folder, "metrics.jsonl")
    return path.read_bytes().count(b"\n") if path.exists() else 0


def random_trees(
    count, inputs=3, outputs=1, capacity=31, functions=tuple(BY_NAME), depth=5, seed=0, device=CPU
):
    grammar = Grammar(range(inputs), functions, device=device)
    return random_forest(
        grammar, key(seed, device=device), count, outputs, capacity, depth, "ramped"
    )


class Contestants:
    """Random members for a task, both as a batch for a backend and as policies."""

    def __init__(self, task, kind, members, device=CPU, hidden=None, scale=0.5, measured=False):
        inputs = task.info.observations.inputs
        outputs = task.info.actions.outputs
        if kind in ("tree", "tree-memory"):
            memory = 2 if kind == "tree-memory" else 0
            self.controller = Formulas(
                "tree", inputs, outputs, capacity=15, scaled=True, memory_trees=memory
            )
            functions = ("add", "sub", "mul", "tanh", "sin")
            self.genomes = random_trees(
                members, inputs + memory, outputs + memory, 15, functions, device=device
            )
        else:
            hidden = hidden or {"mlp": (8, 5), "recurrent": (6,)}.get(kind, ())
            self.controller = Network(kind, inputs, outputs, hidden)
            self.genomes = scale * key(1, device=device).normal(members, self.controller.genes)
        self.device = device
        self.request = SimulatorRequest(
            task, self.controller, members, "fused", str(device), measured, tracks_moments=True
        )
        table = [np.linspace(-0.1, 0.1, inputs), np.linspace(0.8, 1.5, inputs)]
        self.normalizer = Normalizer.from_scaling(np.array(table, np.float32), 100)

    def population(self, members=slice(None)):
        return self.controller.population(self.genomes[members])

    def policy(self, member):
        alone = self.population(slice(member, member + 1))
        return self.controller.policy(self.request.task.info, alone, self.normalizer.scaling, {})

    def batch(self, seeds, members=slice(None)):
        """The members as one group."""
        device = self.device
        genes = self.population(members).genes()
        return Batch(
            genomes=genes,
            group_index=torch.zeros(len(genes), dtype=torch.int32, device=device),
            observation_scaling=torch.tensor(self.normalizer.scaling[None], device=device),
            seeds=np.array([seeds], np.int64),
        )

    def simulator(self, sim):
        """For a `with` statement, which closes it."""
        return closing(open_simulator(replace(self.request, sim=sim)))

    def roll_out(self, sim, seeds):
        with self.simulator(sim) as simulator:
            return simulator.roll_out(self.batch(seeds))


def tensors_of(evaluation):
    """All that an Evaluation holds, by name."""
    return {
        "returns": evaluation.returns,
        "lengths": evaluation.lengths,
        "terminated": evaluation.terminated,
        "moments": evaluation.moments,
        **evaluation.measures,
    }


def assert_same_rollouts(one, other):
    torch.testing.assert_close(
        tensors_of(one), tensors_of(other), rtol=0, atol=0, check_device=False
    )


def few_in_ci(cases, kept):
    """Parameters of which all but those in `kept` need --exhaustive."""
    assert set(kept) <= set(cases)
    return [
        case if case in kept else pytest.param(case, marks=pytest.mark.exhaustive) for case in cases
    ]
