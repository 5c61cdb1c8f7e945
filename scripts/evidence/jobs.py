"""Every run that results/ reports."""

import itertools
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evidence.toys import SPACES
from neuroevo.settings import registry
from neuroevo.settings.config import Config
from neuroevo.settings.presets import read_kind, read_preset, read_variant

SEEDS = range(3)
LATER_SEEDS = range(3, 6)  # for settings that were chosen with a result of `SEEDS` in view
RUNS = Path("runs/results")


class Scored(NamedTuple):
    """A task with returns to reach, by a network and by a formula that is distilled from it."""

    env: str
    budget: float  # env steps
    network_goal: float
    formula_goal: float


class Long(NamedTuple):
    """Returns to reach with --preset long, and the flags that train the formula's teacher."""

    network_goal: float
    formula_goal: float
    teacher: str
    formula_seeds: range = SEEDS


class Goal(NamedTuple):
    budget: float  # env steps
    score: float


class Single(NamedTuple):
    """A task that gets one run, with a network."""

    env: str
    flags: str = ""


SCORED = {
    "swimmer": Scored("Swimmer-v5", 50e6, 360, 355),
    "double-pendulum": Scored("InvertedDoublePendulum-v5", 50e6, 9350, 9300),
    "reacher": Scored("Reacher-v5", 300e6, -4.5, -6),
    "hopper": Scored("Hopper-v5", 400e6, 3800, 3400),
    "halfcheetah": Scored("HalfCheetah-v5", 600e6, 7000, 5500),
    "walker2d": Scored("Walker2d-v5", 400e6, 5300, 3600),
    "lunarlander": Scored("LunarLanderContinuous-v3", 10e6, 270, 260),
    "ant": Scored("Ant-v5", 100e6, 4000, 3000),
    "humanoid": Scored("Humanoid-v5", 100e6, 6000, 3000),
}
_SPARSE_PPO = "--algo ppo --policy linear --max-inputs 6"
_SPARSE_HUMANOID = (
    f"{_SPARSE_PPO} --pruning-generations 2100 --generations 2500 --anneal-generations 2500 "
    "--gamma 0.995 --sigma 0.4"
)
_SPARSE_ANT = (
    f"{_SPARSE_PPO} --pruning-generations 2000 --generations 3000 --anneal-generations 3000 "
    "--gamma 0.99 --entropy-coef 0.006 --islands 3"
)
LONG = {
    "humanoid": Long(10_500, 6000, _SPARSE_HUMANOID, LATER_SEEDS),
    "ant": Long(7600, 5000, _SPARSE_ANT, LATER_SEEDS),
    "halfcheetah": Long(10_500, 7000, "", LATER_SEEDS),
    "walker2d": Long(7400, 5500, "--preset long --policy linear"),
    "hopper": Long(4000, 3700, ""),
}
FROM_SCRATCH = {
    "swimmer": Goal(300e6, 340),
    "hopper": Goal(400e6, 3300),
    "halfcheetah": Goal(400e6, 5000),
    "walker2d": Goal(400e6, 3000),
    "ant": Goal(100e6, 2500),
}
# What formulas with one value of memory may read. Each list leaves out the velocities.
HIDDEN_VELOCITIES = {"cartpole": "cart_position pole_angle", "pendulum": "cos_angle sin_angle"}
MEMORY_GOALS = {"cartpole": Goal(100e6, 475), "pendulum": Goal(100e6, -250)}
CLASSIC = {
    "cartpole": "CartPole-v1",
    "pendulum": "Pendulum-v1",
    "acrobot": "Acrobot-v1",
    "mountaincar": "MountainCar-v0",
    "mountaincar-continuous": "MountainCarContinuous-v0",
    "inverted-pendulum": "InvertedPendulum-v5",
}
SINGLE = {
    "pusher": Single("Pusher-v5"),
    "humanoid-standup": Single("HumanoidStandup-v5"),
    "brax-ant": Single("brax/ant"),
    "brax-halfcheetah": Single("brax/halfcheetah"),
}
ROBOTS = {
    "robot-walk": Single("robot/walk"),
    "robot-rough": Single("robot/walk", "--env-args terrain=rough"),
    "robot-humanoid": Single("robot/walk", "--env-args model=humanoid"),
    "robot-reach": Single("robot/reach"),
    "robot-hover": Single("robot/hover"),
}
ROBOTS_WITH_ALL_SEEDS = ("robot-walk", "robot-rough", "robot-hover")
ROBOT_LEARNERS = ("ppo", "openes")
ROBOT_LEARNER_SECONDS = 40
# Where each teacher's training stops.
TEACHERS = {"pendulum": -170, "swimmer": 345, "hopper": 3100, "halfcheetah": 5000}
TASKS = {name: task.env for name, task in (SCORED | SINGLE | ROBOTS).items()} | CLASSIC

ALGORITHMS = ("openes", "pgpe", "gp")
ALGORITHM_TASKS = ("swimmer", "hopper", "halfcheetah")
ALGORITHM_STEPS = "15e6"
NOISE_TASKS = ("halfcheetah", "hopper")
NOISE_ARMS = {"full noise": 0, "rank 1": 1}
NOISE_SETTINGS = (
    "--algo openes --hidden 64 64 --population 128 --sigma 0.04 --learning-rate 0.01 "
    "--max-env-steps 50e6"
)
DEFAULTS_TASKS = (
    *CLASSIC,
    "double-pendulum",
    "reacher",
    "swimmer",
    "hopper",
    "halfcheetah",
    "walker2d",
    "ant",
)
TOY_ARMS = {"defaults": "", "pgpe": "--algo pgpe"}
TOY = "scripts/evidence/toys.py:Cued"

PPO_GOALS = {"humanoid": 9000, "ant": 6700, "halfcheetah": 7500, "walker2d": 6000}
PPO_STUDY_TASKS = ("halfcheetah", "walker2d")
_ONE_PPO = "--algo ppo --islands 1 --race-every 0 --anneal-generations 0"
PPO_ISLAND_SECONDS = 40
PPO_ISLAND_ARMS = {
    "one learner": _ONE_PPO,
    "PBT": "--algo ppo --islands 4 --race-every 0 --pbt-every 30 --anneal-generations 0",
    "race": "--algo ppo --islands 4 --race-every 60 --anneal-generations 0",
}
# The task, the flag that turns the offer off, and the env steps.
OFFERS = {
    "critic inputs": [("robot-walk", "--no-critic-inputs", "3e6")],
    "mirror": [("walker2d", "--no-mirror", "3e6"), ("humanoid", "--no-mirror", "2.5e6")],
}


@dataclass(frozen=True)
class Job:
    group: str  # the runs that differ only by seed
    seed: int
    env: str
    flags: str = ""
    teacher: "Job | None" = None

    @property
    def name(self) -> str:
        return f"{self.group.replace(' ', '-')}/seed{self.seed}"

    @property
    def folder(self) -> Path:
        return RUNS / self.name

    @property
    def command(self) -> str:
        start = f"distill {self.teacher.folder.as_posix()}" if self.teacher else f"train {self.env}"
        return " ".join(f"{start} {self.flags} --seed {self.seed}".split())

    def flag_value(self, flag: str) -> str | None:
        words = self.flags.split()
        return words[words.index(flag) + 1] if flag in words else None

    @property
    def env_args(self) -> dict[str, str]:
        return dict(word.split("=", 1) for word in self.flags.split() if "=" in word)

    @property
    def fingerprint(self) -> int:
        """Of the command and the preset's part in it. When either changes, the run is repeated."""
        name = self.flag_value("--preset") or Config.preset
        preset = read_preset(self.env, name)
        variant = read_variant(self.env, name)
        named_algorithm = "distill" if self.teacher else self.flag_value("--algo")
        algo = named_algorithm or (preset | variant).get("algo", Config.algo)
        own = preset | preset.get(algo, {}) | variant.get(algo, {})
        own |= read_kind(self.env, self.env_args).get(algo, {})
        settings = {name: value for name, value in own.items() if name not in registry.ALGORITHMS}
        if named_algorithm:
            settings.pop("algo", None)
        parts = [self.command, settings, self.teacher.fingerprint if self.teacher else None]
        return zlib.crc32(json.dumps(parts, sort_keys=True).encode())


def _score_jobs() -> list[Job]:
    jobs = []
    for name, task in SCORED.items():
        networks = [Job(f"scores/{name}/network", seed, task.env) for seed in SEEDS]
        jobs += networks
        jobs += [
            Job(f"scores/{name}/formula", network.seed, task.env, teacher=network)
            for network in networks
        ]
    for name in FROM_SCRATCH:
        jobs += [Job(f"scores/{name}/gp", seed, TASKS[name], "--algo gp") for seed in SEEDS]
    for name, env in CLASSIC.items():
        jobs.append(Job(f"scores/{name}/network", 0, env))
        jobs.append(Job(f"scores/{name}/gp", 0, env, "--algo gp"))
    for name, single in SINGLE.items():
        jobs.append(Job(f"scores/{name}/network", 0, single.env, single.flags))
    return jobs


def teacher_group(name: str) -> str:
    """Names the runs that teach a task's long formulas, which may be its usual networks."""
    is_usual = not LONG[name].teacher and LONG[name].formula_seeds == SEEDS
    return f"scores/{name}/network" if is_usual else f"teachers/{name}"


def _long_jobs() -> list[Job]:
    jobs = []
    flags = "--preset long"
    for name, task in LONG.items():
        env = TASKS[name]
        jobs += [Job(f"scores/{name}-long/network", seed, env, flags) for seed in SEEDS]
        for seed in task.formula_seeds:
            teacher = Job(teacher_group(name), seed, env, task.teacher)
            jobs += [teacher, Job(f"scores/{name}-long/formula", seed, env, flags, teacher)]
    return jobs


def _defaults_jobs() -> list[Job]:
    jobs = [
        Job(f"studies/defaults/{name}", seed, TASKS[name], "--preset none")
        for name, seed in itertools.product(DEFAULTS_TASKS, SEEDS)
    ]
    for (arm, flags), space, seed in itertools.product(TOY_ARMS.items(), SPACES, SEEDS):
        jobs.append(Job(f"toys/{arm}/{space}", seed, TOY, f"{flags} --env-args space={space}"))
    return jobs


def _memory_jobs() -> list[Job]:
    return [
        Job(f"memory/{name}", seed, TASKS[name], f"--algo gp --memory 1 --inputs {inputs}")
        for name, inputs in HIDDEN_VELOCITIES.items()
        for seed in SEEDS
    ]


def _robot_jobs() -> list[Job]:
    jobs = [
        Job(f"scores/{name}/network", seed, *robot)
        for name, robot in ROBOTS.items()
        for seed in (SEEDS if name in ROBOTS_WITH_ALL_SEEDS else [0])
    ]
    jobs.append(Job("scores/robot-walk/formula", 0, jobs[0].env, teacher=jobs[0]))
    for name, algo in itertools.product(ROBOTS, ROBOT_LEARNERS):
        flags = f"{ROBOTS[name].flags} --algo {algo} --time-limit {ROBOT_LEARNER_SECONDS}"
        jobs.append(Job(f"studies/robots/{name}/{algo}", 0, TASKS[name], flags))
    return jobs


def _distillation_jobs() -> list[Job]:
    jobs = []
    for name, target in TEACHERS.items():
        env = TASKS[name]
        teacher = Job(f"distill/{name}/teacher", 0, env, f"--target {target} --max-env-steps 1e8")
        flags = "--max-nodes 25 --max-env-steps 2e7"
        jobs += [teacher, Job(f"distill/{name}/formula", 0, env, flags, teacher)]
    return jobs


def _study_jobs() -> list[Job]:
    jobs = []
    for name in ALGORITHM_TASKS:
        for algo in ALGORITHMS:
            flags = f"--algo {algo} --max-env-steps {ALGORITHM_STEPS}"
            jobs += [
                Job(f"studies/algorithms/{name}/{algo}", seed, TASKS[name], flags) for seed in SEEDS
            ]
    return jobs


def _noise_jobs() -> list[Job]:
    return [
        Job(
            f"studies/noise/{name}/{arm}",
            seed,
            TASKS[name],
            f"{NOISE_SETTINGS} --noise-rank {rank}",
        )
        for name in NOISE_TASKS
        for arm, rank in NOISE_ARMS.items()
        for seed in SEEDS
    ]


def _ppo_jobs() -> list[Job]:
    groups = {f"scores/{name}-ppo/network": (TASKS[name], "--algo ppo") for name in PPO_GOALS}
    for offer, cases in OFFERS.items():
        for name, off, steps in cases:
            for arm, flag in {"with": off.replace("no-", ""), "without": off}.items():
                flags = f"{_ONE_PPO} {flag} --max-env-steps {steps}"
                groups[f"studies/offers/{name}/{offer}/{arm}"] = (TASKS[name], flags)
    return [Job(group, seed, *case) for group, case in groups.items() for seed in SEEDS]


def _ppo_island_jobs() -> list[Job]:
    limit = f"--time-limit {PPO_ISLAND_SECONDS}"
    return [
        Job(f"studies/pbt/{name}/{arm}", seed, TASKS[name], f"{flags} {limit}")
        for name, seed in itertools.product(PPO_STUDY_TASKS, SEEDS)
        for arm, flags in PPO_ISLAND_ARMS.items()
    ]


def all_jobs() -> list[Job]:
    scores = _score_jobs() + _long_jobs() + _memory_jobs() + _robot_jobs()
    studies = _defaults_jobs() + _study_jobs() + _noise_jobs()
    jobs = scores + _distillation_jobs() + studies + _ppo_jobs() + _ppo_island_jobs()
    return list(dict.fromkeys(jobs))
