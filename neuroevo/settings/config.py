"""Every setting. Flags, TOML files and the Python API all fill these dataclasses."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

from neuroevo.errors import UserError, unknown
from neuroevo.settings.fields import Settings, canonical_key, fields_of, option

STOP_RULES = ("generations", "max_env_steps", "time_limit", "target")
BUILT_IN_POLICIES = ("linear", "mlp", "recurrent", "tree")
SIMULATORS = ("auto", "fused", "mujoco", "mjx", "warp", "gymnasium", "brax", "playground", "torch")


def require_device_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UserError(f"--device {device!r} must be auto, cpu, cuda or cuda:N")


@dataclass(frozen=True)
class AlgorithmSettings(Settings):
    population: int = option(64, "members a generation, on each island", low=2)

    def resolved(self, parameters: int) -> Self:
        """With the settings that depend on the number of parameters filled in."""
        return self


@dataclass(frozen=True)
class DistributionSettings(AlgorithmSettings):
    sigma: float = option(0.25, "starting deviation of the search", above=0)


@dataclass(frozen=True)
class MirroredSettings(DistributionSettings):
    def check(self) -> None:
        if self.population % 2:
            raise UserError(
                f"--population {self.population} must be even for mirrored sampling; "
                f"use {self.population - 1} or {self.population + 1}"
            )


@dataclass(frozen=True)
class OpenESSettings(MirroredSettings):
    learning_rate: float = option(0.05, "step size", above=0)
    weight_decay: float = option(
        0.005, "each step shrinks the parameters by learning rate x this", low=0
    )
    sigma_decay: float = option(1.0, "factor on sigma each generation", above=0, high=1)
    min_sigma: float = option(0.01, "where the decay of sigma stops", low=0)


@dataclass(frozen=True)
class PGPESettings(MirroredSettings):
    optimizer: str = option("clipup", "how the center moves", choices=("clipup", "adam"))
    learning_rate: float | None = option(None, "step size; half of --max-speed for ClipUp", above=0)
    max_speed: float | None = option(
        None, "ClipUp's longest step; sigma x sqrt(parameters) / 15", above=0
    )
    momentum: float = option(0.9, "share of the last step that is kept", low=0, high=0.999)
    sigma_learning_rate: float = option(0.1, "step size of sigma", low=0)
    max_sigma_change: float = option(
        0.2, "largest relative change of sigma a generation", above=0, high=0.9
    )
    weight_decay: float = option(
        0.0, "each step shrinks the parameters by learning rate x this", low=0
    )

    def resolved(self, parameters: int) -> Self:
        # ClipUp's rule of thumb: the search starts 15 of its longest steps wide.
        speed = (
            self.max_speed
            or 2 * (self.learning_rate or 0)
            or self.sigma * math.sqrt(parameters) / 15
        )
        rate = self.learning_rate or (speed / 2 if self.optimizer == "clipup" else 0.03)
        return replace(self, max_speed=speed, learning_rate=rate)


@dataclass(frozen=True)
class ARSSettings(MirroredSettings):
    sigma: float = option(0.05, "starting deviation of the search", above=0)
    learning_rate: float = option(0.03, "step size", above=0)
    top_share: float = option(
        0.5, "share of the directions, the best, that make the step", above=0, high=1
    )
    anneal: float = option(
        1.0, "factor on sigma and the step size each generation", above=0, high=1
    )
    anneal_floor: float = option(
        0.2, "share of their first values at which annealing stops", low=0, high=1
    )


@dataclass(frozen=True)
class SNESSettings(DistributionSettings):
    learning_rate: float = option(1.0, "step size", above=0)
    sigma_learning_rate: float | None = option(
        None, "step size of sigma; by default the paper's", low=0
    )

    def _usual_rate(self, parameters: int) -> float:
        return (3 + math.log(parameters)) / (5 * math.sqrt(parameters))

    def resolved(self, parameters: int) -> Self:
        given = self.sigma_learning_rate
        return replace(
            self, sigma_learning_rate=self._usual_rate(parameters) if given is None else given
        )


@dataclass(frozen=True)
class XNESSettings(SNESSettings):
    def _usual_rate(self, parameters: int) -> float:
        return 3 * super()._usual_rate(parameters) / parameters


@dataclass(frozen=True)
class CMASettings(DistributionSettings):
    pass


@dataclass(frozen=True)
class PopulationSettings(AlgorithmSettings):
    population: int = option(256, "members a generation", low=2)
    elite_share: float = option(
        0.02, "share copied unchanged; above 0 keeps at least one", low=0, high=1
    )
    selection: str = option(
        "tournament",
        "how parents are chosen",
        choices=("tournament", "truncation", "roulette", "rank", "cellular"),
    )
    tournament_size: int = option(4, "members that compete to be a parent", low=1, high=1024)
    truncation_share: float = option(
        0.2, "share that may be parents under truncation", above=0, high=1
    )
    crossover_rate: float = option(0.5, "share of children that have two parents", low=0, high=1)
    replacement: str = option(
        "generational", "aging has no elites", choices=("generational", "aging")
    )
    lifetime: int = option(
        4, "generations in which a member may be a parent under aging", low=1, high=1000
    )

    @property
    def aging(self) -> bool:
        return self.replacement == "aging"

    @property
    def bred(self) -> int:
        """Members that selection and variation make."""
        return self.population

    @property
    def elites(self) -> int:
        return (
            0 if self.aging else max(round(self.elite_share * self.bred), int(self.elite_share > 0))
        )

    def check(self) -> None:
        if self.elites >= self.bred:
            most = int((self.bred - 1) / self.bred * 1000) / 1000
            raise UserError(
                f"--elite-share {self.elite_share} leaves no room for children; use {most} or less"
            )


@dataclass(frozen=True)
class GASettings(PopulationSettings):
    sigma: float = option(0.25, "starting deviation of the search", above=0)
    sigma_range: float = option(30.0, "a child's mutation is from sigma / this to sigma", low=1)
    mutation_rate: float = option(0.5, "share of a child's parameters that mutate", low=0, high=1)


@dataclass(frozen=True)
class GPSettings(PopulationSettings):
    max_nodes: int = option(31, "most nodes a tree", low=1, high=4096)
    functions: tuple[str, ...] = option(
        ("add", "sub", "mul", "div", "sin", "cos", "tanh"),
        "what formulas may use, as NAME or NAME:WEIGHT",
        "NAME",
    )
    inputs: tuple[str, ...] = option(
        (), "observations that formulas may read; all if none is named", "NAME"
    )
    growth: str = option("ramped", "shape of the first trees", choices=("ramped", "grow", "full"))
    depth: int = option(4, "depth of the deepest first trees", low=0, high=30)
    constant_range: float = option(2.0, "new constants lie within plus and minus this", above=0)
    crossover: str = option(
        "one-point", "kind of crossover", choices=("one-point", "leaf-biased", "diversity")
    )
    mutations: tuple[str, ...] = option(
        ("subtree:0.15", "point:0.1", "constant:0.4", "insert:0.1", "delete:0.1"),
        "mutations, each with the share of children that it changes",
        "NAME:SHARE",
    )
    constant_sigma: float = option(0.3, "relative size of a constant's mutation", above=0)
    tuning_share: float = option(
        0.0, "share of the members that tune the champion's constants", low=0, high=0.9
    )
    size_penalty: float = option(0.0, "fitness lost a node; reported returns stay raw", low=0)


@dataclass(frozen=True)
class DistillSettings(GPSettings):
    teacher: str | None = option(None, "the policy or function to imitate", "POLICY")
    population: int = option(256, "members a generation", low=8)
    max_nodes: int = option(25, "most nodes a tree", low=1, high=4096)
    imitation_rounds: int = option(
        3, "times that states are collected and formulas fitted to them", low=1, high=1000
    )
    imitation_steps: int = option(3000, "states collected a round", low=10, high=10**7)
    tuning_share: float = option(
        0.6, "share of the members that tune the leader's constants", low=0, high=0.9
    )
    sigma: float = option(0.1, "how much tuning changes the actions at first", above=0)
    min_sigma: float = option(0.02, "and at the least", low=0)
    prune_every: int = option(
        8, "generations between prunings, of which there are about ten", low=1
    )

    @property
    def probes(self) -> int:
        return min(max(4, round(self.tuning_share * self.population)), self.population - 4)

    @property
    def bred(self) -> int:
        return self.population - self.probes


TREE_ALGORITHMS = ("gp", "distill")
ALGORITHM_SETTINGS: dict[str, type[AlgorithmSettings]] = {
    "pgpe": PGPESettings,
    "openes": OpenESSettings,
    "gp": GPSettings,
    "ars": ARSSettings,
    "snes": SNESSettings,
    "xnes": XNESSettings,
    "cmaes": CMASettings,
    "sep-cmaes": CMASettings,
    "ga": GASettings,
    "distill": DistillSettings,
}


@dataclass(frozen=True)
class Config(Settings):
    """One run. `algorithm` holds the settings of `algo`; in flags and files they sit beside the rest."""

    env: str = option(
        "", "a Gymnasium id, brax/NAME, playground/NAME, MODULE:ID or FILE.py:FACTORY", "ENV"
    )
    env_args: dict[str, Any] = option(
        {}, "arguments of the env, read as TOML or else as text", "KEY=VALUE"
    )
    max_episode_steps: int | None = option(None, "replaces the task's limit", low=1, high=2**31 - 1)
    preset: str = option("cpu", "gpu enlarges the task's preset for a GPU", choices=("cpu", "gpu"))
    algo: str = option("pgpe", "search algorithm", choices=tuple(ALGORITHM_SETTINGS))
    policy: str = option(
        "mlp", "linear, mlp, recurrent, tree, or MODULE:FACTORY for a torch module", "KIND"
    )
    hidden: tuple[int, ...] = option((32,), "widths of the hidden layers", low=1)
    init: str | None = option(None, "a policy, or a .txt file of formulas, to start from", "POLICY")
    normalize: bool = option(
        True, "scale a network's observations by their running mean and deviation"
    )
    episodes: int = option(2, "episodes a member a generation", low=1)
    training_horizon: int = option(
        0, "steps at which training episodes are cut; 0 for never", low=0, high=2**31 - 1
    )
    survival_scale: float = option(
        1.0, "share of the survival bonus that counts for selection", low=0
    )
    eval_every: int = option(5, "generations between held-out evaluations", low=1)
    eval_episodes: int = option(20, "episodes of a held-out evaluation", low=1)
    seed: int = option(0, "decides every random draw", low=0)

    generations: int | None = option(None, "stop at this many generations in all", low=1)
    max_env_steps: int | None = option(None, "stop at this many env steps", low=1)
    time_limit: float | None = option(None, "stop after this much training", "SECONDS", above=0)
    target: float | None = option(None, "stop when the held-out return reaches this", "RETURN")

    sim: str = option(
        "auto", "simulator; auto takes the fastest that has this very task", choices=SIMULATORS
    )
    device: str = option("auto", "auto, cpu, cuda or cuda:N", "DEVICE")
    threads: int = option(
        0, "CPU threads or worker processes a rank; 0 to share out the cores", low=0, high=4096
    )

    islands: int = option(1, "searches that run side by side", low=1, high=2**20)
    topology: str = option(
        "ring", "who sends migrants to whom", choices=("ring", "torus", "full", "random")
    )
    migration_every: int = option(20, "generations between migrations; 0 for none", low=0)
    migrants: int = option(1, "members that an island takes in, or centers that it tries", low=1)
    migrant_choice: str = option("best", "which members leave", choices=("best", "random"))
    migrant_replacement: str = option(
        "worst", "which children they replace", choices=("worst", "random")
    )
    adoption: str = option(
        "lagging", "when a distribution moves to a migrant", choices=("lagging", "better")
    )
    island_settings: dict[str, Any] = option(
        {}, "settings that the islands take in turn", "KEY=[A,B]"
    )
    restart_after: int = option(
        0, "generations without progress until an island starts again; 0 for never", low=0
    )
    restart_gain: float = option(
        0.0, "share by which the held-out return must rise to count as progress", low=0
    )
    processes: int = option(1, "ranks to start on this machine", low=1, high=1024)
    rank_timeout: float = option(
        1800.0, "longest wait for another rank", "SECONDS", above=0, high=10**7
    )

    logger: tuple[str, ...] = option(
        ("tensorboard",), "dashboards", choices=("tensorboard", "wandb", "none")
    )
    wandb_project: str | None = option(None, "else $WANDB_PROJECT, else neuroevo", "NAME")
    wandb_entity: str | None = option(None, "else $WANDB_ENTITY", "NAME")
    wandb_group: str | None = option(None, "else $WANDB_RUN_GROUP", "NAME")
    wandb_name: str | None = option(None, "else $WANDB_NAME, else the folder's name", "NAME")
    wandb_tags: tuple[str, ...] = option((), "else $WANDB_TAGS", "TAG")
    log_every: int = option(
        0, "generations between dashboard points; 0 thins only fast runs", low=0
    )
    clip: bool = option(False, "at the end, film the best policy for the dashboards")
    checkpoint_every: float = option(30.0, "time between checkpoints", "SECONDS", low=0)
    out: str | None = option(None, "run folder; a new one under runs/ if not given", "DIR")

    algorithm: AlgorithmSettings = field(default_factory=PGPESettings)

    def check(self) -> None:
        if not self.env:
            raise UserError(
                "name a task, as in `neuroevo train CartPole-v1`; `neuroevo list` shows some"
            )
        require_device_name(self.device)
        if (self.algo in TREE_ALGORITHMS) != (self.policy == "tree"):
            raise UserError(
                f"--algo {self.algo} cannot evolve --policy {self.policy}: trees and --algo gp or distill go together"
            )
        if self.algo == "distill" and self.init:
            raise UserError("a distillation starts from its teacher, and takes no --init")
        if self.policy in ("mlp", "recurrent") and not self.hidden:
            raise UserError(f"--policy {self.policy} needs at least one --hidden width")

    def of_island(self, index: int) -> "Config":
        """With this island's turn of each of --island-settings."""
        varied = fields_of(type(self.algorithm)).keys() - {"max_nodes", "teacher"} | {
            "survival_scale"
        }
        own: dict[str, Any] = {}
        for key, values in self.island_settings.items():
            if canonical_key(key) not in varied:
                raise unknown(f"island setting of {self.algo}:", key, sorted(varied))
            if not isinstance(values, list) or not values:
                raise UserError(f"--island-settings {key} must be a list, as in 'sigma=[0.1, 0.3]'")
            own[canonical_key(key)] = values[index % len(values)]
        scale = own.pop("survival_scale", self.survival_scale)
        return (
            replace(self, survival_scale=scale, algorithm=replace(self.algorithm, **own))
            if self.island_settings
            else self
        )

    def stop_reason(self, row: dict[str, Any] | None) -> str | None:
        """Which stop rule a row of metrics meets."""
        if row is None:
            return None
        if self.target is not None and row.get("eval_return", -math.inf) >= self.target:
            return f"reached the target of {self.target:g}"
        if self.generations is not None and row["generation"] >= self.generations:
            return "reached the limit of generations"
        if self.max_env_steps is not None and row["env_steps"] >= self.max_env_steps:
            return "reached the limit of env steps"
        if self.time_limit is not None and row["seconds"] >= self.time_limit:
            return "reached the time limit"
        return None

    def flat(self) -> dict[str, Any]:
        """Every setting that is set, as config.toml holds them."""
        return self.values() | self.algorithm.values()
