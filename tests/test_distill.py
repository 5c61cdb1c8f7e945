import dataclasses
import json
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import neuroevo
from neuroevo.distillation.imitation import Imitation
from neuroevo.distillation.onnx_teacher import OnnxTeacher
from neuroevo.distillation.pruning import PruningSearch
from neuroevo.distillation.settings import DistillSettings
from neuroevo.distillation.teachers import Teacher
from neuroevo.system import clock
from neuroevo.trees.sums import fit_sum, merge_terms, terms_of
from neuroevo.trees.text import format_tree, parse_tree
from neuroevo.trees.tree import evaluate, variable
from support.helpers import ROOT, TOYS, key, outcome

SMALL = {
    "population": 24,
    "episodes": 2,
    "eval_episodes": 4,
    "eval_every": 2,
    "generations": 4,
    "quiet": True,
    "imitation_rounds": 1,
    "imitation_steps": 300,
    "prune_every": 2,
}


def mean_return(cli, policy, episodes=30):
    return json.loads(cli("replay", policy, "--episodes", episodes, "--json").out)["mean"]


def balance(observation):
    return int(
        observation[2] + 0.3 * observation[3] + 0.05 * observation[1] + 0.02 * observation[0] > 0
    )


@pytest.mark.slow
def test_with_no_settings_a_network_becomes_a_formula_as_good(cli):
    result = cli("distill", "pendulum", "--out", "run")
    assert (
        f"teacher's validation return was {neuroevo.load('pendulum').details['eval_return']:.1f}"
        in result.err
    )
    best = neuroevo.load("run")
    front = json.loads(Path("run/front.json").read_text())
    assert best.nodes <= 25
    assert best.details["origin"] == "distilled"
    assert best.formulas[0] in result.out
    assert len(front) > 1 and mean_return(cli, "run") > mean_return(cli, "pendulum") - 25


@pytest.mark.slow
def test_a_linear_teacher_is_pruned_and_keeps_its_return(cli):
    teacher = neuroevo.train(
        "Swimmer-v5", algo="cmaes", policy="linear", sigma=0.5, target=330, quiet=True
    )
    best = neuroevo.distill(
        teacher.path, max_nodes=13, max_env_steps=6e6, out="run", quiet=True
    ).best
    assert max(map(len, best.trees)) <= 13 and best.details["origin"] == "pruned"
    assert mean_return(cli, "run", 3) > 300


@pytest.mark.slow
def test_any_function_can_teach_and_the_callers_generators_are_left_alone(cli):
    def draws():
        return random.random(), np.random.random(), torch.rand(1).item()

    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(5)
    run = neuroevo.distill(
        lambda x: torch.tensor(balance(x)), "CartPole-v1", inputs="x0 x1 x2 x3", **SMALL
    )
    after = draws()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(5)
    assert after == draws() and mean_return(cli, run.path, 5) > 450
    assert run.history[0]["env_steps"] > 300  # imitation counts


@pytest.mark.parametrize(
    "settings", [{}, pytest.param({"islands": 2, "migration_every": 2}, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_it_resumes_exactly_without_its_teacher(settings, train):
    teacher = train("Acrobot-v1", policy="linear", out="teacher").path
    settings = SMALL | {"max_nodes": 9} | settings
    whole = neuroevo.distill(teacher, **settings | {"generations": 8})
    part = neuroevo.distill(teacher, **settings | {"generations": 3})
    teacher.rename("gone")
    neuroevo.resume(
        part.path, generations=8, threads=1, processes=settings.get("islands", 1), quiet=True
    )
    assert outcome(part) == outcome(whole)


def test_a_run_stands_for_its_folder(train):
    run = train(policy="linear", generations=2)
    assert neuroevo.load(run).details == run.best.details and neuroevo.export(run, "a.c").exists()
    assert neuroevo.resume(run, generations=3, quiet=True).last_row["generation"] == 3
    for later in (train(policy="linear", init=run, out="second"), neuroevo.distill(run, **SMALL)):
        assert str(run.path.name) in (later.path / "config.toml").read_text()


@pytest.mark.parametrize(
    ("file", "advice"), [("formula.txt", "need a task"), ("teacher.py", "FILE.py:FUNCTION")]
)
def test_text_given_as_a_policy_file_is_not_called_damaged(file, advice):
    Path(file).write_text("x0\n")
    with pytest.raises(neuroevo.UserError, match=advice):
        neuroevo.load(file)


def test_functions_and_inputs_are_kept_to():
    formula = neuroevo.distill(
        "pendulum", functions="- tanh", inputs="x1 x2", **SMALL
    ).best.formulas[0]
    assert not [word for word in ("cos_angle", "*", "/", "sin(", "cos(") if word in formula]


@pytest.mark.slow
@pytest.mark.parametrize("space", ["box", "integers", "multi_discrete", "dict"])
def test_other_spaces_give_valid_actions(space):
    options = SMALL | {
        "env_args": {"space": space},
        "max_episode_steps": 20,
        "threads": 1,
        "generations": 2,
    }
    run = neuroevo.distill(lambda observation: observation, f"{TOYS}:Spaced", **options)
    assert run.last_row["failed"] == 0


@pytest.mark.slow
def test_a_named_function_teaches_on_a_batched_task(cli):
    Path("steer.py").write_text("def home(x):\n    return -4 * x[:2] - 2 * x[2:]\n")
    options = ("--generations=2", "--imitation-rounds=1", "--imitation-steps=300", "--out=run")
    cli("distill", "steer.py:home", "--env", f"{ROOT}/envs/point_mass.py:PointMass", *options)
    assert mean_return(cli, "run", 5) > -15  # standing still scores about -75


@pytest.mark.parametrize(
    ("teacher", "env", "message"),
    [
        (balance, None, "does not say what its task is"),
        (lambda x: [1.0, 2.0], "Pendulum-v1", "no action of Pendulum-v1"),
        (lambda x: [np.nan], "Pendulum-v1", "not finite"),
        ("cartpole", "Pendulum-v1", "CartPole-v1"),
        (3, "Pendulum-v1", "a policy or a function"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(teacher, env, message):
    with pytest.raises(neuroevo.UserError, match=message):
        neuroevo.distill(teacher, env, out="run", **SMALL)
    assert not list(Path().glob("run/*"))


def test_a_sum_is_recovered_through_a_clip():
    x = np.random.default_rng(0).normal(size=(2000, 5)).astype(np.float32)
    exact = 2 * x[:, 1] - 0.5 * x[:, 3] + 0.25
    y = exact.clip(-1, 1)
    tree = fit_sum([variable(index) for index in range(5)], x, y, np.sign(exact - y), 9)
    assert len(terms_of(tree)) == 3
    np.testing.assert_allclose(evaluate(tree, x), exact, atol=0.05)


@pytest.mark.parametrize(
    ("text", "merged"),
    [
        ("2 * x0 + 3.5 - (x0 * 0.5 - sin(x1) + 1)", "1.5 * x0 + 2.5 + sin(x1)"),
        ("x0 * (x1 * 2) + x1 - x1", "x0 * (x1 * 2)"),
        ("3e38 * x0 + 3e38 * x0 + 1", "2 * (3e+38 * x0) + 1"),
    ],
)
def test_like_terms_are_merged(text, merged):
    assert format_tree(merge_terms(parse_tree(text))) == merged


def test_pruning_drops_a_redundant_term_and_its_twin_makes_up_for_it():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    x[:, 2] = x[:, 0]
    search = PruningSearch(DistillSettings(), x, 15, key(0))
    search.start([parse_tree("2 * x0 + 0.4 * x1 + 1 * x2")])
    (pruned,) = search.within(7)
    assert "x2" not in format_tree(pruned)
    np.testing.assert_allclose(evaluate(pruned, x), 3 * x[:, 0] + 0.4 * x[:, 1], atol=0.1)


def test_regrowing_adds_weighted_terms_and_keeps_the_values():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    tree = parse_tree("x0 * x1 - 2 * x0")
    search = PruningSearch(DistillSettings(), x, 19, key(0))
    search.start([tree])
    search.regrow([[variable(0), variable(2), parse_tree("x1 * x2")]], 19)  # the last has no room
    (grown,) = search.within(19)
    assert format_tree(grown).count("x2") == 1 and len(terms_of(grown)) == 4
    np.testing.assert_allclose(evaluate(grown, x), evaluate(tree, x), atol=1e-5)


def test_regrowing_leaves_a_formula_whose_one_term_fills_the_limit():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    tree = parse_tree("(x0 + x1) * x2")
    search = PruningSearch(DistillSettings(), x, 19, key(0))
    search.start([tree])
    search.regrow([[variable(0)]], len(tree))
    assert search.within(len(tree)) == [tree]


@pytest.mark.slow
def test_a_run_that_regrows_keeps_to_its_limit_and_resumes_exactly():
    settings = {"max_nodes": 9, "population": 16, "regrow_every": 6, "prune_every": 1}
    settings |= {"imitation_rounds": 1, "test_episodes": 0, "quiet": True}
    whole = neuroevo.distill("pendulum", generations=16, **settings)
    sizes = [row["nodes_mean"] for row in whole.history]
    assert sizes[12] > sizes[11] + 4 and max(map(len, whole.best.trees)) <= 9
    stopped = neuroevo.distill("pendulum", generations=13, **settings)
    assert outcome(neuroevo.resume(stopped.path, generations=16, quiet=True)) == outcome(whole)


class Baselines:
    """Answers as a model of Stable-Baselines3 does."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        return np.array(int(observation[2] + 0.3 * observation[3] > 0)), state


@pytest.mark.slow
@pytest.mark.parametrize("form", ["model", "predict", "onnx"])
def test_teachers_from_other_libraries(form):
    teacher = {"model": Baselines(), "predict": Baselines().predict}.get(form)
    teacher = teacher or neuroevo.export("cartpole", "teacher.onnx")
    small = {"imitation_rounds": 1, "imitation_steps": 500, "generations": 2, "quiet": True}
    assert neuroevo.distill(teacher, "CartPole-v1", **small).best.details["eval_return"] > 400


def squashed_actor(path):
    """The shipped Pendulum policy with outputs from -1 to 1, as SAC's and TD3's actors give."""
    model = onnx.load(neuroevo.export("pendulum", path))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.5), "half"))
    model.graph.node.append(onnx.helper.make_node("Mul", ["action", "half"], ["squashed"]))
    model.graph.output[0].name = "squashed"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("low", "high"), [(-2, 2), (-0.4, 0.4), (0, 1)])
def test_scaled_actions_span_the_whole_range(low, high):
    policy = neuroevo.load("pendulum")
    space = policy.task.action_space | {"low": low, "high": high}
    task = dataclasses.replace(policy.task, action_space=space)
    teacher = Teacher(OnnxTeacher(squashed_actor("actor.onnx"), task), task)
    states = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    advised = [teacher.advise(x, x, scale_actions=True).action for x in states]
    shares = (np.array([policy(x) for x in states]) + 2) / 4
    assert shares.min() < 0.1 and shares.max() > 0.9
    np.testing.assert_allclose(advised, low + shares * (high - low), atol=1e-5)


@pytest.mark.slow
def test_a_teacher_that_is_better_when_scaled_is_pointed_out(cli):
    command = ("distill", squashed_actor("actor.onnx"), "--env=Pendulum-v1", "--generations=1")
    command += ("--imitation-rounds=1", "--imitation-steps=200", "--population=24")
    assert "add --scale-actions" in cli(*command, "--out=plain").err
    assert "--scale-actions" not in cli(*command, "--scale-actions", "--out=scaled").err
    assert "scale_actions = true" in Path("scaled/config.toml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("scale_actions", "gain"), [(False, 0.9), (True, 1.8)])
def test_formulas_imitate_the_actions_as_they_are_scaled(scale_actions, gain, capsys, monkeypatch):
    """In an episode of one step, torque only costs. So scaling is not advised."""
    options = SMALL | {"generations": 1, "max_episode_steps": 1, "scale_actions": scale_actions}
    lessons = []
    imitate = Imitation.run
    monkeypatch.setattr(Imitation, "run", lambda self: lessons.append(imitate(self)) or lessons[0])
    neuroevo.distill(lambda x: [0.9 * x[0]], "Pendulum-v1", **options)
    assert "--scale-actions" not in capsys.readouterr().err
    torques = lessons[0].students.predict([[1.0, 0.0, 0.0]])
    assert torques.median().item() == pytest.approx(gain, abs=0.01)


@pytest.mark.parametrize(
    ("teacher", "env", "message"),
    [(balance, "CartPole-v1", "real numbers"), ("pendulum", None, "the action itself")],
)
def test_scaling_is_refused_where_it_means_nothing(teacher, env, message):
    with pytest.raises(neuroevo.UserError, match=f"--scale-actions .*{message}"):
        neuroevo.distill(teacher, env, scale_actions=True, **SMALL)


@pytest.mark.slow
def test_imitation_ends_at_the_time_limit(monkeypatch):
    """On this clock, each of the teacher's answers takes a second."""
    answers = []
    monkeypatch.setattr(clock, "now", lambda: len(answers))
    options = SMALL | {"imitation_rounds": 5, "imitation_steps": 1000, "max_episode_steps": 20}
    neuroevo.distill(lambda x: answers.append(x) or [2.0], "Pendulum-v1", time_limit=50, **options)
    assert len(answers) == 60


def counting_model(memory_output):
    """An ONNX model whose action is its memory, which grows by 0.5 in each step."""
    onnx.save(
        onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
            count (float[1,3] obs, float[1,1] h_in) => (float[1,1] y, float[1,1] {memory_output})
            <float half = {{0.5}}> {{ y = Identity(h_in)  {memory_output} = Add(h_in, half) }}"""),
        "count.onnx",
    )
    return OnnxTeacher("count.onnx", neuroevo.load("pendulum").task)


def counting_predict(observation, state=None, deterministic=False):
    return [state or 0.0], (state or 0.0) + 0.5


@pytest.mark.parametrize("form", ["predict", "h_out", "next_h_in"])
def test_a_recurrent_teacher_keeps_its_memory_within_an_episode(form):
    act = counting_predict if form == "predict" else counting_model(form)
    teacher = Teacher(act, neuroevo.load("pendulum").task)
    x = np.zeros(3, np.float32)
    for _ in range(2):
        teacher.reset()
        actions = [teacher.advise(x, x, scale_actions=False).action.item() for _ in range(3)]
        assert actions == [0, 0.5, 1]


def test_an_onnx_input_that_nothing_feeds_is_refused():
    with pytest.raises(neuroevo.UserError, match="input 'h_in' besides the observation"):
        counting_model("value")
