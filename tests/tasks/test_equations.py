"""A NumpyTask, from its class to a run."""

import collections
import dataclasses
import math

import gymnasium as gym
import numpy as np
import pytest
import scipy.integrate
import scipy.special
import scipy.stats
from gymnasium.utils.env_checker import check_env

import neuroevo
from neuroevo.errors import UserError
from neuroevo.evaluation.check.checking import check_task
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.tasks.equations.step_random import StepRandom
from support.equations import Drift, task_of


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float

    def force(self, position):
        return -self.stiffness * np.array([position[0], np.tanh(position[1])])


class Cart(neuroevo.NumpyTask):
    """It has something of everything."""

    action_space = gym.spaces.Box(-2, 2, (2,))
    action_names = ("left", "right")
    max_episode_steps = 40
    dt = 0.1

    def __init__(self, stiffness=1.0):
        self.spring = Spring(stiffness)
        self.schedule = np.array([0.5, -0.5, 0.0])

    def start(self, random):
        return {
            "position": random.uniform(-1, 1, 2),
            "speed": [0, 0],
            "mass": random.choice([1.0, 2.0]),
            "phase": 0,
            "was_hit": False,
            "time": 0,
        }

    def next_state(self, state, action, random):
        speed = state.speed
        gust = random.normal(0, [0.1, 0.2]) + random.choice([-0.1, 0.0, 0.3], p=[0.2, 0.7, 0.1])
        speed += self.dt * (action + self.spring.force(state.position) + gust) / state.mass
        return {
            "position": state["position"] + self.dt * speed,
            "speed": speed,
            "phase": (state.phase + 1) % 3,
            "was_hit": state.was_hit | (random.poisson(0.1 * state.mass) + random.poisson(0.1) > 1),
            "time": state.time + self.dt,
        }

    def observe(self, state, random):
        error = state.position[0] - self.schedule[state.phase] + random.uniform(-0.01, 0.01)
        return {"error": error, "speed": state.speed, "is_whole": ~state.was_hit, "x1": state.time}

    def reward(self, state, action):
        return {"distance": -np.linalg.norm(state.position), "push": -0.01 * action @ action}

    def terminated(self, state):
        return np.abs(state.position).max() > 2

    def measures(self, state, action):
        return {"speed": state.speed, "is_right": state.position[0] > 0}


class Gears(Drift):
    action_space = gym.spaces.Discrete(3, start=-1)

    def next_state(self, state, action, random):
        return {"x": state.x + 0.1 * action}


class GearsByName(Gears):
    def next_state(self, state, action, random):
        return {"x": state.x + {-1: -0.1, 0: 0.0, 1: 0.2}[action]}

    def reward(self, state, action):
        return {"idle": 1.0 if action == 0 else -state.x}


@pytest.mark.filterwarnings("ignore:.*(infinity|normalized|alternative render)")
@pytest.mark.parametrize("task", [Cart, Drift, Gears])
def test_as_env_passes_gymnasiums_checks(task):
    env = task().as_env()
    check_env(env)
    assert env.reset(seed=0)[0].dtype == np.float64


def test_observations_are_named_by_their_keys():
    assert task_of(Cart).info.observation_names == (
        "error",
        "speed_0",
        "speed_1",
        "is_whole",
        "x_1",
    )
    assert task_of(Drift).info.observation_names == ("x", "v_0", "v_1", "v_2")


@pytest.mark.parametrize("task", [Cart, Gears, GearsByName])
def test_the_vector_env_steps_and_restarts_as_the_env_does(task):
    fused = neuroevo.make_vec(task, 5, threads=1)
    plain = gym.vector.SyncVectorEnv([lambda: task().as_env()] * 5)
    np.testing.assert_allclose(fused.reset(seed=7)[0], plain.reset(seed=7)[0], atol=1e-6)
    plain.action_space.seed(0)
    endings = 0
    for _ in range(100):
        actions = plain.action_space.sample()
        (*found, infos), (*expected, plain_infos) = fused.step(actions), plain.step(actions)
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-4)
        for name in plain_infos:
            stepped = plain_infos[f"_{name.lstrip('_')}"]
            np.testing.assert_allclose(infos[name][stepped], plain_infos[name][stepped], atol=1e-4)
        endings += sum(expected[2] | expected[3])
    assert endings >= 10


@pytest.mark.slow
def test_the_evaluator_gives_the_same_fused_and_in_float64():
    results = []
    for sim in ("fused", "gymnasium"):
        with neuroevo.Evaluator(Cart, sim=sim, threads=1, max_episode_steps=55) as evaluator:
            members = np.random.default_rng(0).normal(0, 0.05, (6, evaluator.parameters))
            results.append(evaluator(members, range(4)))
    fused, plain = results
    assert fused.lengths.tolist() == plain.lengths.tolist() and fused.lengths.max() == 55
    np.testing.assert_allclose(fused.returns, plain.returns, rtol=1e-4)
    assert {"speed", "is_right", "reward/push"} < fused.measures.keys() == plain.measures.keys()
    for name in fused.measures:
        np.testing.assert_allclose(fused.measures[name], plain.measures[name], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["openes", "gp", "ppo"])
def test_a_run_learns_fused_and_is_tested_in_float64(algo, train):
    run = train(Cart, algo=algo, generations=30, env_args={"stiffness": 0.5}, test_episodes=10)
    assert run.best.details["sim"] == "fused"
    scores = neuroevo.replay(run.path, Cart)
    assert run.summary["test_return"] == pytest.approx(scores.mean)
    assert run.summary["test_figures"] == pytest.approx(scores.metrics)
    assert {"reward/distance", "measure/speed/1"} < scores.metrics.keys() <= run.last_row.keys()
    assert run.last_row["eval_return"] > run.history[0]["return_mean"]


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda random: random.normal(1, 2, 4000), scipy.stats.norm(1, 2)),
        (lambda random: random.uniform(-1, 3, 4000), scipy.stats.uniform(-1, 4)),
        (lambda random: random.exponential(2, 4000), scipy.stats.expon(0, 2)),
        (lambda random: random.laplace(1, 2, 4000), scipy.stats.laplace(1, 2)),
        (lambda random: random.lognormal(0, 0.5, 4000), scipy.stats.lognorm(0.5)),
        (lambda random: random.integers(2, 5, 4000, endpoint=True), scipy.stats.randint(2, 6)),
        (lambda random: random.binomial(5, 0.3, 4000), scipy.stats.binom(5, 0.3)),
        (lambda random: random.choice(2, 4000, p=[0.8, 0.2]), scipy.stats.bernoulli(0.2)),
        (lambda random: random.poisson(3, 4000), scipy.stats.poisson(3)),
        (
            lambda random: random.multivariate_normal([1, 0], [[2, 1], [1, 5]], 4000).sum(1),
            scipy.stats.norm(1, 3),
        ),
    ],
)
def test_a_step_draws_from_the_named_distribution(draw, distribution):
    values = draw(StepRandom(np, 5, 1, 0))
    points = np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9], method="lower")
    shares = (values[:, None] <= points).mean(0)
    np.testing.assert_allclose(shares, distribution.cdf(points), atol=0.025)


def moving(step):
    class Moving(Drift):
        def next_state(self, state, action, random):
            return {"x": step(state.x + 0.1 * action[0], random)}

    return Moving


def branching(x, random):
    if x > 0:
        return x / 2
    return x


def settling(x, random):
    while abs(x) > 0.5:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("step", "line", "remedy"),
    [
        (branching, "if x > 0:", "np.where"),
        (settling, "while abs", "fixed number"),
        (lambda x, _: float(x), "float(x)", "leave out float"),
        (lambda x, _: math.sin(x), "math.sin(x)", "np. in place of math"),
        (lambda x, _: max(x, 0), "max(x, 0)", "np.maximum"),
        (lambda x, _: x * (0 < x < 1), "0 < x < 1", "(a < b) & (b < c)"),
        (lambda x, _: [1, 2][int(x > 0)], "int(x > 0)", "np.trunc"),
        (lambda x, _: scipy.special.erf(x), "scipy.special.erf", "docs/equations.md"),
        (lambda x, _: scipy.integrate.quad(np.cos, 0, x)[0], "scipy.integrate", "docs/equations"),
        (lambda x, _: np.linalg.eigvalsh([[x]])[0], "eigvalsh", "docs/equations.md"),
        (lambda x, random: x * random.beta(1, 2), "random.beta", "draw with uniform"),
    ],
)
def test_what_cannot_be_traced_is_named_by_its_line(step, line, remedy):
    (blocker,) = check_task(task_of(moving(step)), "task", 0).blockers
    assert "of test_equations.py, `" in blocker.feature and line in blocker.feature
    assert remedy in blocker.remedy
    assert np.array is np.__dict__["array"] and type(np).__name__ == "module"  # it is put back


@pytest.mark.slow
def test_auto_runs_an_untraceable_task_in_float64_and_says_so(capsys):
    run = neuroevo.train(moving(branching), generations=1, population=4, eval_episodes=2, threads=1)
    assert run.best.details["sim"] == "gymnasium"
    (message,) = [line for line in capsys.readouterr().err.splitlines() if "if x > 0" in line]
    assert message.endswith("so this runs on --sim gymnasium")
    with pytest.raises(UserError, match=r"--sim fused cannot be used: .*if x > 0"):
        neuroevo.Evaluator(moving(branching), sim="fused")


class Remembering(Drift):
    last = 0.0

    def reward(self, state, action):
        self.last, change = action[0], action[0] - self.last
        return change


class DrawingItsMass(Drift):
    def start(self, random):
        self.mass = random.uniform(1, 2)
        return super().start(random)


class Delaying(Drift):
    def __init__(self):
        self.queue = collections.deque([0.0] * 3, maxlen=3)

    def next_state(self, state, action, random):
        self.queue.append(action[0])
        return {"x": state.x + self.queue[0] + self.queue[1]}


LOG = []


def logging(x, random):
    LOG.append(x)
    return x


def changing(**methods):
    return type("Changed", (Drift,), methods)


def write_in_place(self, state, action, random):
    state.v[0] += 1
    return {}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Remembering, "changes self.last"),
        (DrawingItsMass, "changes self.mass"),
        (Delaying, "from one step to the next outside its state"),
        (moving(logging), "changes LOG"),
        (moving(lambda x, _: x + np.random.normal()), "draws from np.random"),
        (moving(lambda x, _: x + np.random.default_rng().normal()), "other results from the same"),
        (changing(next_state=lambda self, state, *_: setattr(state, "x", 1)), "writes to state.x"),
        (changing(next_state=write_in_place), "writes to state.v"),
        (changing(next_state=lambda *_: None), "next_state must return a dict"),
        (changing(next_state=lambda *_: {"w": 1}), "unknown entry 'w'"),
        (changing(next_state=lambda *_: {"v": [1, 2]}), r"v the shape \(2,\)"),
        (changing(next_state=lambda self, state, action: {}), "state, action, random"),
        (changing(reward=lambda self, state, action: state.y), "reads state.y"),
        (changing(reward=lambda self, state, action: state.v), "gives 3 numbers, not one"),
        (changing(reward=lambda self, state, action: None), "neither a number"),
        (changing(reward=neuroevo.NumpyTask.reward), "needs the method `def reward"),
        (changing(start=lambda *_: {"x": "warm"}), "'warm' for x"),
        (changing(start=lambda *_: {"x": np.zeros(5000)}), "may have 1 to 4,096"),
        (changing(action_space=(-1, 1)), "must be a Box of floats or Discrete"),
        (changing(max_episode_steps=2.5), "must be a whole number"),
    ],
)
def test_a_mistake_gets_one_message(task, message):
    with pytest.raises(UserError, match=message):
        task_of(task)


def test_a_closure_may_have_a_variable_with_no_value():
    noisy = False
    if noisy:
        noise = 0.1

    class Quiet(Drift):
        def reward(self, state, action):
            return noise if noisy else -abs(action[0])

    assert fused_dynamics(task_of(Quiet)).step_cost > 0


def test_a_cache_is_no_side_effect():
    class Caching(Drift):
        def reward(self, state, action):
            if not hasattr(self, "weights"):
                self.weights = np.linalg.inv(np.diag([1.0, 2, 3]))
            return state.v @ self.weights @ state.v

    assert check_task(task_of(Caching), "task", 0).fused


def test_a_long_trace_is_refused_without_running_all_of_it():
    turns = iter(range(10**9))

    def integrating(x, random):
        for _ in turns:
            x = x + np.sin(x)
        return x

    with pytest.raises(UserError, match="over 50,000 operations"):
        task_of(moving(integrating))
    assert next(turns) < 50_000


class FarFromZero(Drift):
    def start(self, random):
        return {"x": 1e7 + random.uniform(-1, 1)}

    def reward(self, state, action):
        return -abs(state.x - 1e7)


class Pressurized(Drift):
    def start(self, random):
        return {"x": 0.0, "pascals": 0.0}

    def next_state(self, state, action, random):
        pascals = state.pascals + 0.1 * (2e7 - state.pascals)
        return {"x": np.log(1 + np.exp(state.pascals / 1e5)), "pascals": pascals}


class PaidAtTheEnd(Drift):
    max_episode_steps = 600

    def start(self, random):
        return {"x": 0.1, "step": 0}

    def next_state(self, state, action, random):
        return {"step": state.step + 1}

    def reward(self, state, action):
        return np.where(state.step == 600, (4e7 + state.x) - 4e7, 0)


@pytest.mark.parametrize(
    "task",
    [
        Pressurized,
        PaidAtTheEnd,
        FarFromZero,
        moving(lambda x, _: x + 1e42 * np.exp(-100 - x / 10)),
        moving(lambda x, _: x - 1e7 * (np.sqrt(1 + 1e-7 * x) - 1)),
    ],
)
def test_equations_that_need_float64_are_not_fused(task):
    with pytest.raises(UserError, match=r"differ from float64 in .* (state.x|the reward) is"):
        neuroevo.make_vec(task)


class Lorenz(Drift):
    """It is chaotic, switches at times that float64 rounds either way, and drifts a little."""

    max_episode_steps = 500

    def start(self, random):
        return {"v": random.uniform(1, 9, 3), "time": 0.0, "activity": 1.0, "area": 0.0}

    def next_state(self, state, action, random):
        x, y, z = state.v
        rates = np.array([10 * (y - x), x * (28 - z) - y + action[0], x * y - 8 / 3 * z])
        rates = rates + np.where(state.time % 0.04 < 0.02, 20.0, -20.0)
        activity = state.activity * (1 - 1e-10)
        return {"v": state.v + 0.01 * rates, "time": state.time + 0.01, "activity": activity}

    def reward(self, state, action):
        return -state.v[2]


def test_chaos_and_ties_are_not_blamed_on_float32():
    assert fused_dynamics(task_of(Lorenz)).source
