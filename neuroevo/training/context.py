"""What every part of a running rank shares."""

from dataclasses import dataclass

import torch

from neuroevo.algorithms.base import Problem
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.random import Key
from neuroevo.settings.config import Config
from neuroevo.training.exchange import Exchange
from neuroevo.training.startup.request import OwnObjects


@dataclass(frozen=True)
class RunContext:
    config: Config  # with what was left to `auto` or to the task filled in
    problem: Problem
    simulator: Simulator
    exchange: Exchange
    objects: OwnObjects

    @property
    def device(self) -> torch.device:
        return self.exchange.device

    def key(self, *words: int | str) -> Key:
        """Returns the random key that these words name within the run's seed."""
        return Key((self.config.seed, *words), self.device)
