"""The names that released docs show keep working."""

import importlib
import inspect
import subprocess
import sys

import pytest

import neuroevo
from neuroevo import algorithms
from neuroevo.cli import COMMANDS
from neuroevo.cli.flags import Parser

ESTIMATOR = (
    "population=2000, generations={}, max_nodes={}, functions=('add', 'sub', 'mul', 'div'), "
    "time_limit=None, settings=None, device='cpu', random_state=None"
)
VECTOR_ALGORITHMS = "PGPE OpenES ARS SNES XNES CMAES SepCMAES GeneticAlgorithm"
SIGNATURES = {
    "neuroevo": {
        "train": "env=None, *, policy=None, config=None, callbacks=(), quiet=False, **settings",
        "resume": "path, *, env=None, policy=None, callbacks=(), quiet=False, **settings",
        "distill": "teacher, env=None, *, config=None, callbacks=(), quiet=False, **settings",
        "load": "policy, module=None",
        "export": "policy, out, *, prefix='policy'",
        "to_torch": "policy",
        "to_sympy": "policy, protected=True",
        "uniform": "seeds, count",
        "replay": "policy, /, env=None, **settings",
        "compare": "*runs, out=(), **settings",
        "sweep": (
            "envs, *, algo=None, seeds=None, grid=None, devices=None, out=None, config=None, "
            "quiet=False, **settings"
        ),
        "Run": "path",
        "Policy.__call__": "self, observation",
        "Policy.reset": "self",
        "Forest.parse": "texts, names=None",
        "Forest.concatenate": "forests",
        "Forest.from_arrays": "kinds, values, sizes, inputs",
        "Forest.predict": "self, x, strategy='auto'",
        "Forest.loss": "self, x, y, strategy='auto'",
        "Forest.tuned": "self, x, y",
        "Forest.simplified": "self",
        "Forest.formulas": "self, member, names=None",
        "Forest.to": "self, device",
        "MujocoTask": "model",
        "MujocoTask.reward": "self, xp, data, action, velocity",
        "MujocoTask.observe": "self, xp, data",
        "MujocoTask.healthy": "self, xp, data",
        "MujocoTask.position": "self, xp, data",
        "MujocoTask.start": "self, seed",
        "BatchedTask.reset": "self, seeds",
        "BatchedTask.step": "self, actions, live",
    },
    "neuroevo.algorithms": {
        **dict.fromkeys(VECTOR_ALGORITHMS.split(), "center, *, seed=0, **settings"),
        "GeneticProgramming": "variables, outputs=1, *, seed=0, device='cpu', start=(), **settings",
        "Algorithm.ask": "self",
        "Algorithm.tell": "self, fitness",
        "Algorithm.state_dict": "self",
        "Algorithm.load_state_dict": "self, state",
        "Breeder": "variables, *, seed=0, device='cpu', **settings",
        "Breeder.random": "self, members, outputs=1",
        "Breeder.select": "self, fitness, count=None",
        "Breeder.cross": "self, forest, parents, mates",
        "Breeder.mutate": "self, forest, kind",
    },
    "neuroevo.estimators": {
        "SymbolicRegressor": ESTIMATOR.format(40, 31),
        "SymbolicClassifier": ESTIMATOR.format(40, 31),
        "SymbolicTransformer": "n_components=5, " + ESTIMATOR.format(20, 15),
    },
}

RUN_FLAGS = """env env-args max-episode-steps preset algo policy hidden init normalize episodes
    training-horizon survival-scale eval-every eval-episodes seed generations max-env-steps
    time-limit target sim device threads islands topology migration-every migrants migrant-choice
    migrant-replacement adoption island-settings restart-after restart-gain processes rank-timeout
    logger wandb-project wandb-entity wandb-group wandb-name wandb-tags log-every clip
    checkpoint-every out no-normalize no-clip config race-every race-share auto-restart eval-early
    test-episodes"""
TREE_FLAGS = """population elite-share selection tournament-size truncation-share crossover-rate
    replacement lifetime max-nodes functions inputs growth depth crossover mutations
    constant-sigma tuning-share size-penalty imitation-rounds imitation-steps sigma min-sigma
    prune-every"""
OTHER_ALGORITHM_FLAGS = """optimizer learning-rate max-speed momentum sigma-learning-rate
    max-sigma-change weight-decay sigma-decay top-share anneal anneal-floor sigma-range
    mutation-rate activation memory noise-rank algo-args family-size breed-every
    regrow-share"""
TRAIN_FLAGS = f"{RUN_FLAGS} {TREE_FLAGS} {OTHER_ALGORITHM_FLAGS}"


def words(text, without=""):
    return set(text.split()) - set(without.split())


FLAGS = {
    "train": words(TRAIN_FLAGS),
    "resume": words(
        """env generations max-env-steps time-limit target threads processes rank-timeout device
        logger log-every clip no-clip checkpoint-every"""
    ),
    "replay": words(
        """json env env-args max-episode-steps policy episodes seed sim device window no-window
        video video-episodes width trajectories"""
    ),
    "compare": words("out target json by statistic metric x"),
    "export": words("out prefix"),
    "distill": words(f"{RUN_FLAGS} {TREE_FLAGS}", "algo policy hidden init normalize no-normalize"),
    "sweep": words(f"{TRAIN_FLAGS} seeds devices grid", "env seed device processes wandb-name"),
    "list": set(),
    "doctor": set(),
}
CHOICES = {
    "algo": "pgpe openes gp ars snes xnes cmaes sep-cmaes ga distill",
    "policy": "linear mlp recurrent tree",
    "sim": "auto fused mujoco mjx warp gymnasium brax playground torch",
    "device": "auto cpu cuda cuda:1",
    "preset": "cpu gpu long none",
    "logger": "tensorboard wandb none",
    "topology": "ring torus full random",
    "adoption": "lagging better",
    "migrant-choice": "best random",
    "migrant-replacement": "worst random",
    "optimizer": "clipup adam",
    "replacement": "generational aging",
    "selection": "tournament truncation roulette rank cellular",
    "growth": "ramped grow full",
    "crossover": "one-point leaf-biased diversity",
}
POLICY_TASKS = """acrobot ant cartpole double-pendulum halfcheetah hopper inverted-pendulum
    lunarlander mountaincar mountaincar-continuous pendulum reacher swimmer walker2d"""
OTHER_POLICIES = "brax-ant brax-halfcheetah humanoid humanoid-standup pusher"


def released_signature(text):
    scope = {}
    exec(f"def released({text}): pass", scope)
    return inspect.signature(scope["released"])


def lacking(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


@pytest.mark.parametrize(
    ("module", "name"), [(module, name) for module, names in SIGNATURES.items() for name in names]
)
def test_every_released_call_still_binds(module, name):
    """Parameters keep their names, kinds, order and defaults. New ones have defaults."""
    function = importlib.import_module(module)
    for part in name.split("."):
        function = getattr(function, part)
    released = released_signature(SIGNATURES[module][name]).parameters
    today = inspect.signature(function).parameters
    for place, (key, parameter) in enumerate(released.items()):
        assert (today[key].kind, today[key].default) == (parameter.kind, parameter.default)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert list(today).index(key) == place
    for key in today.keys() - released.keys():
        assert today[key].default is not inspect.Parameter.empty


def test_released_names_and_attributes_exist(train):
    exported = "train resume distill load export to_torch to_sympy uniform Run Policy Forest"
    exported += " Evaluator make_vec Walk Hover replay compare sweep"
    assert words(f"{exported} MujocoTask BatchedTask UserError TrainingError") <= {
        *neuroevo.__all__
    }
    assert words(f"{VECTOR_ALGORITHMS} GeneticProgramming Breeder") <= {*algorithms.__all__}
    assert issubclass(neuroevo.UserError, ValueError)
    assert issubclass(neuroevo.TrainingError, RuntimeError)

    run = train(generations=1, callbacks=lambda row: True)
    assert (
        lacking(run, "path best history summary settings last_row stop_reason rank __fspath__")
        == []
    )
    assert train(callbacks=lambda row: True).stop_reason == "stopped by a callback"
    assert lacking(run.best, "details save") == []
    assert lacking(neuroevo.load("pendulum-formula"), "details save formulas nodes") == []
    assert lacking(neuroevo.Forest.parse(["x0"]), "nodes") == []
    assert lacking(algorithms.PGPE([0.0]), "center sigma champion") == []
    hooks = "fields frame_skip max_episode_steps reset_noise survival_bonus"
    assert lacking(neuroevo.MujocoTask, f"{hooks} observation_names action_names") == []
    assert importlib.import_module("neuroevo.trees.tree").Node  # pickled estimators name it


@pytest.mark.parametrize("command", FLAGS)
def test_every_released_flag_is_taken(command):
    parser = Parser(command, None)
    COMMANDS[command].add_arguments(parser)
    assert {f"--{name}" for name in FLAGS[command]} <= parser._option_string_actions.keys()


@pytest.mark.parametrize("name", CHOICES)
def test_every_released_choice_is_taken(name, cli):
    """A choice is checked before the task is, so the error is about the task."""
    for choice in CHOICES[name].split():
        assert "unknown task" in cli("train", "NoSuch-v0", f"--{name}", choice, status=2).err
    assert "unknown task" not in cli("train", "NoSuch-v0", f"--{name}", "nosuch", status=2).err


def test_every_shipped_policy_name_loads():
    formulas = [f"{name}-formula" for name in POLICY_TASKS.split()]
    assert {neuroevo.load(name).kind for name in formulas} == {"tree"}
    for name in words(f"{POLICY_TASKS} {OTHER_POLICIES}"):
        assert neuroevo.load(name).kind in ("linear", "mlp", "recurrent")


@pytest.mark.parametrize("command", ["--help", "train --help", "sweep --help", "list"])
@pytest.mark.slow
def test_help_and_list_import_neither_torch_nor_jax(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "neuroevo", *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "neuroevo" in imported
    assert not imported & {"torch", "jax"}
