"""EvoTorch's PGPE on GymNE: `evotorch_pgpe.py CORES TASK linear|mlp`.

It runs one search on each core and adds up their rates, which spares EvoTorch the cost of Ray.
"""

import json
import multiprocessing
import sys
import time

import torch
from evotorch.algorithms import PGPE
from evotorch.decorators import pass_info
from evotorch.neuroevolution import GymNE

CORES = int(sys.argv[1])
TASK = sys.argv[2]
HIDDEN = {"linear": (), "mlp": (64, 64)}[sys.argv[3]]


@pass_info
def network(obs_length: int, act_length: int, **_: object) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    width = obs_length
    for hidden in HIDDEN:
        layers += [torch.nn.Linear(width, hidden), torch.nn.Tanh()]
        width = hidden
    return torch.nn.Sequential(*layers, torch.nn.Linear(width, act_length))


def rate(seed: int) -> float:
    torch.set_num_threads(1)
    task = GymNE(env=TASK, network=network, observation_normalization=True, num_actors=None)
    rates = {"center_learning_rate": 0.05, "stdev_learning_rate": 0.1, "stdev_init": 0.05}
    search = PGPE(task, popsize=8 if "Cheetah" in TASK else 64, **rates)
    search.step()
    before = task.interaction_count
    began = time.perf_counter()
    while time.perf_counter() - began < 5:
        search.step()
    return (task.interaction_count - before) / (time.perf_counter() - began)


with multiprocessing.get_context("fork").Pool(CORES) as pool:
    print(json.dumps({"rate": sum(pool.map(rate, range(CORES), 1))}))
