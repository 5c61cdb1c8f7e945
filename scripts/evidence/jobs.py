"""Every run that results/ reports."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

from neuroevo.settings.config import Config
from neuroevo.settings.layers import FIELDS
from neuroevo.settings.presets import read_preset

SEEDS = range(3)
RUNS = Path("runs/results")

# Task, budget of env steps, and the goals of the network and the formula.
SCORED = {
    "swimmer": ("Swimmer-v5", 50e6, 360, 355),
    "double-pendulum": ("InvertedDoublePendulum-v5", 50e6, 9350, 9300),
    "reacher": ("Reacher-v5", 300e6, -4.5, -6),
    "hopper": ("Hopper-v5", 400e6, 3800, 3400),
    "halfcheetah": ("HalfCheetah-v5", 600e6, 7000, 5500),
    "walker2d": ("Walker2d-v5", 400e6, 5300, 3600),
    "lunarlander": ("LunarLanderContinuous-v3", 10e6, 270, 260),
    "ant": ("Ant-v5", 100e6, 4000, 3000),
}
FROM_SCRATCH = {"swimmer": (300e6, 340), "hopper": (400e6, 2500)}
CLASSIC = {
    "cartpole": "CartPole-v1",
    "pendulum": "Pendulum-v1",
    "acrobot": "Acrobot-v1",
    "mountaincar": "MountainCar-v0",
    "mountaincar-continuous": "MountainCarContinuous-v0",
    "inverted-pendulum": "InvertedPendulum-v5",
}
SINGLE = {
    "pusher": ("Pusher-v5", ""),
    "humanoid": ("Humanoid-v5", "--time-limit 1800"),
    "humanoid-standup": ("HumanoidStandup-v5", ""),
    "brax-ant": ("brax/ant", ""),
    "brax-halfcheetah": ("brax/halfcheetah", ""),
}
# Where each teacher's training stops.
TEACHERS = {"pendulum": -170, "swimmer": 345, "hopper": 3100, "halfcheetah": 5000}
TASKS = {name: env for name, (env, *_) in (SCORED | SINGLE).items()} | CLASSIC

ALGORITHMS, ALGORITHM_TASKS, ALGORITHM_STEPS = (
    ("openes", "pgpe", "gp"),
    ("swimmer", "hopper", "halfcheetah"),
    "15e6",
)
ISLAND_ARMS = {
    "one population": "--population 128",
    "islands": "--islands 4 --population 32 --migration-every 10",
    "independent restarts": "--islands 4 --population 32 --migration-every 0",
}
ISLAND_SETTINGS = "--algo pgpe --eval-episodes 8 --eval-every 10 --max-env-steps 8e6"
GP_POPULATIONS, GP_STEPS = (64, 256, 1024, 4096), "15e6"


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

    @property
    def fingerprint(self) -> int:
        """Of the command and the preset's part in it, so that a run made with other settings is done again."""
        preset, words = read_preset(self.env), self.flags.split()
        algo = (
            "distill"
            if self.teacher
            else words[words.index("--algo") + 1]
            if "--algo" in words
            else None
        )
        own = preset | preset.get(algo or preset.get("algo", Config.algo), {})
        settings = {
            name: value
            for name, value in own.items()
            if name in FIELDS and not (algo and name == "algo")
        }
        parts = [self.command, settings, self.teacher.fingerprint if self.teacher else None]
        return zlib.crc32(json.dumps(parts, sort_keys=True).encode())


def all_jobs() -> list[Job]:
    jobs = []
    for name, (env, *_) in SCORED.items():
        networks = [Job(f"scores/{name}/network", seed, env) for seed in SEEDS]
        jobs += networks + [
            Job(f"scores/{name}/formula", each.seed, env, teacher=each) for each in networks
        ]
    for name in FROM_SCRATCH:
        jobs += [Job(f"scores/{name}/gp", seed, TASKS[name], "--algo gp") for seed in SEEDS]
    for name, env in CLASSIC.items():
        jobs += [
            Job(f"scores/{name}/network", 0, env),
            Job(f"scores/{name}/gp", 0, env, "--algo gp"),
        ]
    jobs += [Job(f"scores/{name}/network", 0, *each) for name, each in SINGLE.items()]
    for name, target in TEACHERS.items():
        teacher = Job(
            f"distill/{name}/teacher", 0, TASKS[name], f"--target {target} --max-env-steps 1e8"
        )
        jobs += [
            teacher,
            Job(
                f"distill/{name}/formula",
                0,
                teacher.env,
                "--max-nodes 25 --max-env-steps 2e7",
                teacher,
            ),
        ]
    for name in ALGORITHM_TASKS:
        for algo in ALGORITHMS:
            flags = f"--algo {algo} --max-env-steps {ALGORITHM_STEPS}"
            jobs += [
                Job(f"studies/algorithms/{name}/{algo}", seed, TASKS[name], flags) for seed in SEEDS
            ]
    for arm, flags in ISLAND_ARMS.items():
        jobs += [
            Job(f"studies/islands/{arm}", seed, "Walker2d-v5", f"{flags} {ISLAND_SETTINGS}")
            for seed in range(10)
        ]
    for size in GP_POPULATIONS:
        flags = f"--algo gp --population {size} --eval-every {max(1, 4096 // size)} --max-env-steps {GP_STEPS}"
        jobs += [Job(f"studies/population/{size}", seed, "HalfCheetah-v5", flags) for seed in SEEDS]
    return jobs
