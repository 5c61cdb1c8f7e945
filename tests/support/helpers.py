import time
from pathlib import Path

import numpy as np
import torch
from neuroevo.evaluation.simulator import enter

from neuroevo.controllers.controller import Controller, action_bounds
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.network import NetworkPolicy
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.evaluation.choose import choose_route
from neuroevo.evaluation.route import Setup
from neuroevo.kernels.random import Key
from neuroevo.runs.metrics import read_metrics
from neuroevo.settings.config import ALGORITHM_SETTINGS
from neuroevo.trees.functions import BY_NAME
from neuroevo.trees.grammar import Grammar, random_forest

ROOT = Path(__file__).parents[2]
CPU = torch.device("cpu")
SEARCHES = [algo for algo in ALGORITHM_SETTINGS if algo != "distill"]  # those that need no teacher
TOYS = "support.toy_envs"


def key(*path, device=CPU):
    return Key(path, device)


def outcome(folder):
    """All that must be the same in two runs of the same settings."""
    folder = Path(getattr(folder, "path", folder))
    rows = [
        {name: value for name, value in row.items() if name != "seconds"}
        for row in read_metrics(folder)
    ]
    return (
        rows,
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
    """Random members for a task, both as entrants for a simulator and as policies."""

    def __init__(self, task, kind, members, device=CPU, hidden=None, scale=0.5):
        inputs, outputs = task.info.observations.inputs, task.info.actions.outputs
        hidden = hidden or {"mlp": (8, 5), "recurrent": (6,)}.get(kind, ())
        self.controller = Controller(kind, inputs, outputs, hidden, 15 * (kind == "tree"))
        self.setup = Setup(
            task, self.controller, action_bounds(task.info.actions, kind), True, device
        )
        table = np.array(
            [np.linspace(-0.1, 0.1, inputs), np.linspace(0.8, 1.5, inputs)], np.float32
        )
        self.normalizer = Normalizer.from_table(table, 100)
        if kind == "tree":
            self.genomes = random_trees(
                members, inputs, outputs, 15, ("add", "sub", "mul", "tanh", "sin"), device=device
            )
        else:
            self.genomes = scale * key(1, device=device).normal(members, self.controller.genes)

    def policy(self, member):
        info = self.setup.task.info
        if self.controller.kind == "tree":
            return TreePolicy(info, {}, self.genomes.trees(member))
        return NetworkPolicy(
            info, self.controller, {}, self.genomes[member].cpu().numpy(), self.normalizer.table
        )

    def entrants(self, seeds, members=slice(None)):
        return enter([self.genomes[members]], [self.normalizer], [tuple(seeds)])

    def simulator(self, sim):
        return choose_route(self.setup.task, sim, str(self.setup.device), 1, 2).open(self.setup)

    def play(self, sim, seeds):
        with self.simulator(sim) as simulator:
            return simulator.play(self.entrants(seeds))


def assert_same_rollouts(one, other):
    for name, tensor in vars(one).items():
        torch.testing.assert_close(
            tensor.cpu(), getattr(other, name).cpu(), rtol=0, atol=0, msg=name
        )
