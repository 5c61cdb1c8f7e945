"""The work that scripts/gpu_check times, in order. This needs only the standard library."""

from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]  # keywords of neuroevo.train


@dataclass(frozen=True)
class Training:
    env: str
    label: str
    islands: int
    members: int
    episodes: int
    settings: Settings
    sim: str = "fused"
    needs: tuple[str, ...] = ()  # modules beyond neuroevo's own dependencies

    @property
    def name(self) -> str:
        shape = f"{self.islands}x{self.members}x{self.episodes}"
        return f"{self.sim} {self.env} {self.label} {shape}"


@dataclass(frozen=True)
class PPOTraining:
    env: str
    hidden: tuple[int, ...]
    worlds: int
    steps: int
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"ppo {self.env} {'-'.join(map(str, self.hidden))} {self.worlds}x{self.steps}"


@dataclass(frozen=True)
class Loss:
    """`Forest.loss` of trees of about 57 nodes."""

    trees: int
    rows: int
    functions: str = "arithmetic"  # a key of trees.FUNCTION_SETS
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"loss {self.functions} {self.trees}x{self.rows}"


@dataclass(frozen=True)
class Breeding:
    trees: int
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"breeding {self.trees}"


@dataclass(frozen=True)
class Evosax:
    """The same work as the rows of PGPE on Pendulum."""

    members: int
    needs: tuple[str, ...] = ("jax", "evosax", "gymnax")

    @property
    def name(self) -> str:
        return f"evosax Pendulum-v1 1x{self.members}x16"


@dataclass(frozen=True)
class BareWarp:
    """MuJoCo Warp's steps alone, under random controls."""

    env: str
    worlds: int
    needs: tuple[str, ...] = ("mujoco_warp",)

    @property
    def name(self) -> str:
        return f"bare-warp {self.env} {self.worlds}"


Row = Training | PPOTraining | Loss | Breeding | Evosax | BareWarp

LINEAR: Settings = {"algo": "pgpe", "policy": "linear"}
MLP_16: Settings = {"algo": "pgpe", "policy": "mlp", "hidden": 16}
GP: Settings = {"algo": "gp", "functions": "+ - * / sin cos", "max_nodes": 31}
# With no crossover and only mutations that keep the shape, all trees stay at 31 nodes.
FULL_TREES: Settings = {
    "algo": "gp",
    "episodes": 1,
    "max_nodes": 31,
    "family_size": 1,
    "selection": "tournament",
    "training_horizon": 0,
    "growth": "full",
    "depth": 4,
    "functions": "+ - * /",
    "crossover_rate": 0,
    "tuning_share": 0,
    "mutations": "point:0.5 constant:0.5",
}


def _mlp(*hidden: int, **more: Any) -> Settings:
    return {"algo": "pgpe", "policy": "mlp", "hidden": hidden} | more


def _near(policy: str, **more: Any) -> Settings:
    """A search that stays by a shipped policy, so that its members walk."""
    return {"algo": "openes", "init": policy, "sigma": 0.02, "learning_rate": 1e-6} | more


def _lock_step(sim: str, env: str, members: int, steps: int, *needs: str) -> Training:
    settings = LINEAR | {"max_episode_steps": steps, "training_horizon": 0}
    return Training(env, "linear", 1, members, 1, settings, sim, needs)


PENDULUM = "Pendulum-v1"
CHEETAH = "HalfCheetah-v5"
_ROWS: list[Row] = [
    Training(PENDULUM, "mlp-16", 1, 256, 16, MLP_16),
    Training(PENDULUM, "mlp-16", 1, 16_384, 16, MLP_16),
    Training(PENDULUM, "mlp-16", 1, 131_072, 16, MLP_16),
    Training(PENDULUM, "gp", 1, 16_384, 16, GP),
    PPOTraining("HalfCheetah-v5", (64, 64), 4096, 32),
    PPOTraining("HalfCheetah-v5", (64, 64), 32_768, 16),
    PPOTraining("Humanoid-v5", (256, 128), 4096, 32),
    Training(PENDULUM, "gp", 64, 256, 16, GP),
    Training(CHEETAH, "linear", 1, 128, 1, LINEAR),
    Training(CHEETAH, "linear", 1, 1024, 1, LINEAR),
    Training(CHEETAH, "linear", 1, 32_768, 1, LINEAR),
    Training(CHEETAH, "linear", 1, 4096, 32, LINEAR),
    Training(CHEETAH, "linear", 256, 128, 1, LINEAR),
    Training(CHEETAH, "mlp-32", 1, 32_768, 1, _mlp(32)),
    Training(CHEETAH, "mlp-64x64", 1, 32_768, 1, _mlp(64, 64)),
    Training(CHEETAH, "mlp-64x64-rank-1", 1, 32_768, 1, _mlp(64, 64, noise_rank=1)),
    Training(CHEETAH, "mlp-128x128-rank-1", 1, 32_768, 1, _mlp(128, 128, noise_rank=1)),
    Training(CHEETAH, "trees-31", 1, 32_768, 1, FULL_TREES),
    Training("Walker2d-v5", "trained", 1, 65_536, 1, _near("walker2d")),
    Training("Ant-v5", "trained", 1, 2048, 32, _near("ant", training_horizon=200)),
    Loss(1000, 64),
    Loss(1000, 1024),
    Loss(100_000, 64),
    Loss(500_000, 1024),
    Loss(10_000, 65_536),
    Loss(1000, 2**20),
    Loss(10_000, 65_536, "transcendental"),
    Breeding(1000),
    Breeding(50_000),
    Breeding(500_000),
    Evosax(16_384),
    Evosax(131_072),
    BareWarp(CHEETAH, 32_768),
    BareWarp("Ant-v5", 8192),
    BareWarp("Humanoid-v5", 8192),
    _lock_step("warp", CHEETAH, 32_768, 250, "mujoco_warp"),
    _lock_step("warp", "Humanoid-v5", 8192, 250, "mujoco_warp"),
    _lock_step("brax", "brax/ant", 8192, 250, "jax", "brax"),
    _lock_step("playground", "playground/CheetahRun", 8192, 250, "jax", "mujoco_playground"),
    _lock_step("mjx", CHEETAH, 8192, 25, "jax", "mujoco.mjx"),
]
ROWS = {row.name: row for row in _ROWS}
