"""A user's own algorithm trains, migrates, logs, sweeps and resumes like any other."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import neuroevo
from neuroevo import TrainingError, UserError, algorithms
from neuroevo.algorithms.ranking import with_failures_last
from neuroevo.algorithms.user_state import pack_state, unpack_state
from support import own_algorithms
from support.helpers import CPU, TOYS, outcome
from support.mujoco_envs import needs
from support.own_algorithms import Climber, Global, Rotating, Stateless, Unseeded

OWN = "support.own_algorithms"
ISLANDS = {
    "islands": 3,
    "migration_every": 2,
    "adoption": "better",
    "eval_every": 1,
    "restart_after": 2,
    "restart_gain": 10,
}


def test_a_class_in_a_file_learns_and_is_found_again(cli):
    shutil.copy(own_algorithms.__file__, "mine.py")
    command = "train CartPole-v1 --algo mine.py:Climber --algo-args step=0.5 --generations 3"
    assert "CartPole-v1: Climber" in cli(*command.split(), "--out", "run").err
    Path("mine.py").rename("moved.py")
    assert "uses Climber, not Global" in cli("resume", "run", "--algo", "x.py:Global", status=2).err
    cli("resume", "run", "--algo", "moved.py:Climber", "--generations", 15)
    assert json.loads(cli("replay", "run", "--json").out)["mean"] > 400
    assert neuroevo.load("run").details["algo"] == "Climber"
    assert list(Path("run").glob("events.out.tfevents.*"))


@pytest.mark.parametrize("settings", [{}, ISLANDS], ids=["alone", "islands"])
@pytest.mark.parametrize("algo", [Climber, Global])
@pytest.mark.slow
def test_a_resumed_run_equals_one_that_never_stopped(algo, settings, train):
    straight = train(algo=algo, generations=9, **settings)
    for stop in (2, 5):
        half = train(algo=algo, generations=stop, **settings)
        assert outcome(neuroevo.resume(half, generations=9, quiet=True)) == outcome(straight)
    assert outcome(train(algo=algo, generations=9, seed=1, **settings)) != outcome(straight)
    if settings:
        assert sum(row.get("migrations", 0) for row in straight.history) > 0


def test_a_state_in_another_layout_or_type_resumes_to_the_same_bits(train):
    half = train(algo=Rotating, generations=2)
    assert outcome(neuroevo.resume(half, generations=4, quiet=True)) == outcome(
        train(algo=Rotating)
    )


def test_an_interrupted_generation_is_undone(train):
    class Interrupted(Climber):
        tells = 0

        def tell(self, fitness):
            super().tell(fitness)  # which changes the state in place
            Interrupted.tells += 1
            if Interrupted.tells == 3:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(algo=Interrupted, out="run")
    with pytest.raises(UserError, match=r"Interrupted has no file .* pass algo="):
        neuroevo.resume("run")
    assert outcome(neuroevo.resume("run", algo=Interrupted)) == outcome(train(algo=Interrupted))


def test_the_callers_global_generators_are_left_as_they_were(train):
    def draws():
        return random.random(), np.random.rand(), float(torch.rand(()))

    def seed_all():
        random.seed(3)
        np.random.seed(3)
        torch.manual_seed(3)

    seed_all()
    expected = draws()
    seed_all()
    train(algo=Global)
    assert draws() == expected


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, ISLANDS], ids=["shared", "islands"])
def test_two_ranks_give_the_same_run(settings, train):
    expected = outcome(train(algo=Global, **settings))
    assert outcome(train(algo=Global, processes=2, **settings)) == expected


@pytest.mark.slow
def test_ranks_that_share_an_unseeded_algorithm_are_stopped(train):
    with pytest.raises(TrainingError, match="without using its seed"):
        train(algo=Unseeded, processes=2)


def test_islands_get_their_own_seeds_and_arguments(train):
    made = []

    def make(center, **keywords):
        made.append(keywords)
        return Climber(center, **keywords)

    train(algo=make, islands=2, island_settings={"step": [0.1, 0.2], "population": [8, 12]})
    assert [(each["step"], each["population"]) for each in made] == [(0.1, 8), (0.2, 12)]
    assert len({each["seed"] for each in made}) == 2
    assert all(type(each["seed"]) is int and 0 < each["seed"] < 2**31 for each in made)


@pytest.mark.slow
def test_a_sweep_and_a_comparison_name_it(cli):
    small = "--generations 2 --population 8 --eval-episodes 2 --algo-args step=0.1 --out sweep"
    result = cli("sweep", "CartPole-v1", "--algo", f"{OWN}:Climber", "ars", *small.split())
    assert result.out.count("finished") == 2
    assert "ars has no use for --algo-args step" in result.err
    assert Path("sweep/CartPole-v1/Climber/seed0/best.safetensors").exists()
    groups = json.loads(cli("compare", "sweep", "--json").out)["groups"]
    assert {group["label"] for group in groups} == {"Climber", "ars"}


@pytest.mark.parametrize(
    ("own_class", "name"),
    [
        (algorithms.PGPE, "pgpe"),
        (algorithms.SepCMAES, "sep-cmaes"),
        (algorithms.GeneticProgramming, "gp"),
    ],
)
@pytest.mark.slow
def test_a_built_in_class_is_the_same_as_its_name(own_class, name, train):
    expected = outcome(train(algo=name))
    assert outcome(train(algo=own_class)) == expected
    assert outcome(train(algo=f"neuroevo.algorithms:{own_class.__name__}")) == expected


class Timid(algorithms.OpenES):
    def _sample(self):
        return self.center + 0.5 * (super()._sample() - self.center)


def test_a_subclass_of_a_built_in_takes_its_settings_as_arguments(train, capsys):
    straight = train(algo=Timid, algo_args={"sigma": 0.1})
    half = train(algo=Timid, algo_args={"sigma": 0.1}, generations=2)
    assert outcome(neuroevo.resume(half, algo=Timid, generations=4)) == outcome(straight)
    assert outcome(train(algo=Timid, sigma=0.1)) != outcome(straight)
    assert "no use for --sigma; give its arguments with --algo-args" in capsys.readouterr().err
    by_arguments = train(algo="openes", algo_args={"sigma": 0.1})
    assert outcome(by_arguments) == outcome(train(algo="openes", sigma=0.1))


def test_without_a_state_dict_it_trains_and_resume_says_why_not(train, cli):
    run = train(algo=Stateless)
    before = outcome(run)
    config = (run.path / "config.toml").read_text()
    message = cli("resume", run.path, "--generations", 6, status=2).err
    assert "Stateless needs state_dict and load_state_dict" in message
    assert outcome(run) == before
    assert (run.path / "config.toml").read_text() == config


@pytest.mark.slow
def test_a_failed_member_is_told_a_number_below_the_rest(train):
    told = []

    class Listening(Climber):
        def tell(self, fitness):
            told.append(fitness)
            super().tell(fitness)

    run = train(f"{TOYS}:Fragile", algo=Listening, algo_args={"step": 2.0}, generations=1)
    failed = run.history[0]["failed"]
    assert 0 < failed < 16
    assert told[0].isfinite().all()
    assert (told[0] < -10).sum() == failed  # every other member scores -10


@pytest.mark.parametrize(
    ("algo", "more", "message"),
    [
        (f"{OWN}:NoTell", "", "NoTell has no tell method"),
        (f"{OWN}:NoChampion", "", "NoChampion has no champion"),
        (f"{OWN}:NoSeed", "", "unexpected keyword argument 'seed'"),
        (f"{OWN}:TooFew", "", "TooFew.ask() must be [8, 4], and it has 7 members"),
        (f"{OWN}:Transposed", "", "the policy has 4 parameters, and its shape is [4, 8]"),
        (f"{OWN}:Silent", "", "Silent.ask() must be an array, not None"),
        (f"{OWN}:Diverging", "", "Diverging.champion holds NaN"),
        (f"{OWN}:Climber", "--algo-args step=nan", "Climber.ask() holds NaN"),
        (f"{OWN}:Unsavable", "", "state_dict()['parts'][0] is a Generator"),
        (f"{OWN}:Climber", "--algo-args stpe=1", "unexpected keyword argument 'stpe'"),
        (f"{OWN}:Climber", "--algo-args seed=1", "set the seed with --seed"),
        (f"{OWN}:Climber", "--policy tree", "cannot evolve --policy tree"),
        (f"{OWN}:Climbr", "", "did you mean Climber"),
        ("mine.py", "", "as in --algo mine.py:MySearch"),
        ("mine.py:Climber", "", "name it again with --algo"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(algo, more, message, cli):
    small = "--population 8 --policy linear --generations 3 --out run"
    result = cli("train", "Pendulum-v1", "--algo", algo, *small.split(), *more.split(), status=2)
    assert message in result.err
    assert not Path("run").exists()


def test_an_instance_is_refused(train):
    with pytest.raises(UserError, match="not an instance of PGPE"):
        train(algo=algorithms.PGPE([0.0]))


def test_a_state_comes_back_as_it_was():
    state = {
        "tensors": [torch.arange(3), torch.ones(2, 0), torch.tensor(True)],
        "arrays": (np.eye(2, dtype=np.float16).T, np.uint64(2**63), np.float64(0.1)),
        "plain": [2**130, -0.0, float("inf"), None, True, "text", b"\0\xff"],
        (1, 2): {3: "keys of any kind", "tensor": "and the names of our own marks"},
    }
    packed = pack_state(state, "Own")
    expected = repr(state)
    state["tensors"][0] += 1
    state["arrays"][0][0, 0] = 7
    assert repr(unpack_state(packed, CPU)) == expected


GRID = torch.arange(24.0).reshape(4, 6)


@pytest.mark.parametrize(
    "value",
    [
        GRID.T,
        GRID[1:, ::2],
        GRID[0].expand(3, 6),
        GRID[0].unfold(0, 3, 1),
        GRID.T.bfloat16(),
        GRID[2, 3].to(torch.float8_e5m2),
        torch.complex(GRID, GRID).mH,
        GRID.numpy().T,
        GRID.numpy()[::-1, ::2],
        np.broadcast_to(np.arange(3), (2, 3)),
        np.array(3.0),
        np.zeros((0, 2)),
    ],
)
def test_an_array_keeps_its_type_and_strides(value):
    # A checkpoint holds row-major NumPy arrays.
    stored = {
        name: torch.from_numpy(tensor.numpy().copy())
        for name, tensor in pack_state(value, "Own").items()
    }
    restored = unpack_state(stored, CPU)
    assert (restored.dtype, restored.shape) == (value.dtype, value.shape)
    assert restored.tolist() == value.tolist()
    if isinstance(value, torch.Tensor):
        assert restored.stride() == value.stride()
    elif value.size:
        assert restored.strides == value.strides


@pytest.mark.parametrize("library", [pytest.param("jax", marks=needs("jax"))])
def test_a_jax_array_comes_back_as_one(library):
    import jax

    value = jax.numpy.array([[1.5, -2.0]], jax.numpy.bfloat16)
    assert repr(unpack_state(pack_state(value, "Own"), CPU)) == repr(value)
    with pytest.raises(UserError, match="key_data"):
        pack_state(jax.random.key(0), "Own")


def test_a_state_of_format_2_still_loads():
    marks = [
        {"tensor": "0", "on_gpu": False},
        {"array": "1", "dtype": "|u1", "shape": [2], "scalar": False},
    ]
    layout = torch.tensor(list(json.dumps(marks).encode()), dtype=torch.uint8)
    stored = {"0": GRID, "1": torch.tensor([4, 5], dtype=torch.uint8), "layout": layout}
    assert [each.tolist() for each in unpack_state(stored, CPU)] == [GRID.tolist(), [4, 5]]


def test_a_failure_ranks_below_a_huge_return():
    fitness = with_failures_last(torch.tensor([-torch.inf, -1e20], dtype=torch.float64))
    assert -torch.inf < fitness[0] < fitness[1]
