"""The settings of PPO, by the names that other libraries give them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from neuroevo.errors import UserError
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.conditions import above_zero
from neuroevo.settings.fields import Condition, fields_of, option
from neuroevo.system.console import counted

ACTION_SPACES = ("Box", "Discrete", "MultiDiscrete")
BATCH_SETTINGS = ("num_envs", "rollout_steps")
UNPRUNED = Condition(lambda values: not values["max_inputs"], "with --max-inputs")


@dataclass(frozen=True)
class PPOSettings(AlgorithmSettings):
    SAME_ON_ALL_ISLANDS = (
        "critic_hidden",
        "critic_inputs",
        "mirror",
        *("max_inputs", "pruning_generations"),
        *("refine_after", "refine_population", "refine_sigma"),
    )
    PERTURBED = ("learning_rate", "target_kl", "entropy_coef", "clip_range", "gamma", "gae_lambda")
    WIDTHS = ("num_envs", "refine_population")
    RUN_DEFAULTS: ClassVar[Mapping[str, Any]] = {
        "policy": "mlp",
        "hidden": (64, 64),
        "activation": "relu",
        "eval_every": 20,
        "eval_episodes": 20,
        "max_env_steps": 3_000_000,
    }

    population: ClassVar[int] = 1  # type: ignore[misc]  # it is no setting here
    num_envs: int = option(64, "worlds that collect experience, on each island", low=1, high=2**22)
    rollout_steps: int = option(64, "steps of each world in a generation", low=1, high=2**16)
    epochs: int = option(5, "passes over each generation's experience", low=1, high=1000)
    minibatches: int = option(4, "updates in each pass", low=1, high=10_000)
    learning_rate: float = option(1e-3, "Adam's step size, at the start", above=0, high=1)
    target_kl: float = option(
        0.02,
        "KL divergence per generation that the learning rate adapts to; 0 keeps the rate",
        low=0,
    )
    anneal_generations: int = option(
        0,
        "generations by which the target KL, or else the learning rate, has fallen to a tenth; "
        "0 for never",
        low=0,
    )
    gamma: float = option(0.99, "discount per step", above=0, high=1)
    gae_lambda: float = option(0.95, "lambda of generalized advantage estimation", low=0, high=1)
    clip_range: float = option(
        0.2, "change of an action's probability beyond which it gains nothing", above=0, high=1
    )
    entropy_coef: float = option(0.002, "weight of the entropy bonus", low=0)
    max_grad_norm: float = option(1.0, "longest gradient of each network", above=0)
    sigma: float = option(
        0.6, "deviation of the action noise, at the start and at most; 1 is half the range", above=0
    )
    critic_hidden: tuple[int, ...] = option(
        (), "widths of the critic's hidden layers; by default the policy's, or else 64 64", low=1
    )
    critic_inputs: bool = option(True, "give the critic the task's inputs for it, if it has any")
    mirror: bool = option(
        True, "keep the policy symmetric, if the task has a mirror symmetry", when=[UNPRUNED]
    )
    max_inputs: int = option(
        0, "inputs that each action of a linear policy reads once it is pruned; 0 for all", low=0
    )
    pruning_generations: int = option(
        500,
        "generations by which that pruning has ended; by default three quarters of the run's",
        low=1,
        when=[above_zero("max_inputs")],
    )
    refine_after: int = option(
        0, "generations after which OpenAI-ES goes on from the best policy; 0 for never", low=0
    )
    refine_population: int = option(
        128, "members of that search", low=2, when=[above_zero("refine_after")]
    )
    refine_sigma: float = option(
        0.01,
        "size of its noise, and ten times its step size",
        above=0,
        when=[above_zero("refine_after")],
    )

    @classmethod
    def fitted_preset(cls, preset: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Has pruning end well before the run does, if the stop rules say when that is."""
        values = preset | dict(given)
        batch = math.prod(values.get(name, getattr(cls, name)) for name in BATCH_SETTINGS)
        generations = min(
            values.get("generations") or math.inf,
            (values.get("max_env_steps") or math.inf) / (batch * values.get("islands", 1)),
        )
        if not values.get("max_inputs") or generations == math.inf:
            return preset
        return {"pruning_generations": math.ceil(0.75 * generations)} | preset

    def check(self) -> None:
        if self.refine_population % 2:
            raise UserError(f"--refine-population {self.refine_population} must be even")
        if self.max_inputs and self.refine_after:
            raise UserError(
                "--refine-after would undo the pruning of --max-inputs; `distill` the run instead"
            )
        if self.minibatches > self.batch_size:
            raise UserError(
                f"--minibatches {self.minibatches} is more than the {self.batch_size} steps of "
                "--num-envs x --rollout-steps"
            )

    def check_policy(self, policy: str) -> None:
        if policy not in ("linear", "mlp"):
            remedy = "; train an mlp and `distill` it" if policy == "tree" else ""
            raise UserError(f"--algo ppo trains --policy mlp or linear, not {policy}{remedy}")
        if self.max_inputs and policy != "linear":
            raise UserError("--max-inputs prunes a linear policy; add --policy linear")

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    def worlds(self, episodes: int) -> int:
        return self.num_envs

    def steps_per_world(self, horizon: int) -> int:
        return self.rollout_steps

    def describe(self, episodes: int) -> str:
        return f"{counted(self.num_envs, 'world')} x {counted(self.rollout_steps, 'step')}"

    def annealing(self, generation: int) -> float:
        """Returns the factor on the step's size: 1 for over half of the way, then down to 0.1."""
        if not self.anneal_generations:
            return 1.0
        return min(1.0, 0.1 + 2 * max(1 - generation / self.anneal_generations, 0))

    def input_limit(self, inputs: int, generation: int) -> int:
        """Returns how many inputs an action may read: all for a third of the way, then fewer."""
        share = min(max(1.5 * generation / self.pruning_generations - 0.5, 0), 1)
        return math.ceil(self.max_inputs * (inputs / self.max_inputs) ** (1 - share))

    def perturbed(self, draws: Sequence[float]) -> dict[str, Any]:
        """Changes about half of the settings by a factor of 0.7 to 1.4."""
        fields = fields_of(type(self))
        changes = {}
        for name, draw in zip(self.PERTURBED, draws, strict=True):
            factor = 2 ** (2 * draw - 0.5) if draw < 0.5 else 1.0
            value = getattr(self, name)
            if name in ("gamma", "gae_lambda"):  # what matters is the distance from 1
                value = max(1 - (1 - value) * factor, value / 2)
            elif not (name == "learning_rate" and self.target_kl):
                value = min(value * factor, fields[name].option.high)
            changes[name] = float(f"{value:.6g}")
        return changes
