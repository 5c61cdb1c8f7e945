"""Each export is really run, and must give the policy's actions."""

import ctypes
import dataclasses
import functools
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
import sympy
import torch

import neuroevo
from neuroevo.controllers import spaces
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.network import NetworkPolicy
from neuroevo.tasks.catalog import open_task
from neuroevo.trees.functions import FUNCTIONS
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import apply, constant, variable
from support.helpers import TOYS, Contestants, random_trees
from support.reference import well_conditioned
from support.toy_envs import SPACES

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
KINDS = ("linear", "mlp", "recurrent", "tree")
EPISODE = 50  # observations between resets


@functools.cache
def samples_of(space, count):
    SPACES[space].seed(0)
    return [SPACES[space].sample() for _ in range(count)]


def spaced_policy(kind, space):
    return Contestants(open_task(f"{TOYS}:Spaced", {"space": space}, 5), kind, 6).policy(5)


def tree_policy(trees, memory=0, **names):
    """Over three inputs, with actions that nothing clips."""
    actions = len(trees) - memory
    box = {"type": "Box", "shape": [actions], "dtype": "float32", "low": -3e38, "high": 3e38}
    names = {"action_names": tuple(f"y{index}" for index in range(actions))} | names
    return TreePolicy(
        dataclasses.replace(neuroevo.load("pendulum").task, action_space=box, **names), {}, trees
    )


def flat(space, action):
    """An action's values, which the flat exports must match; NaN for those that it leaves open."""
    if isinstance(space, spaces.OneOf):
        own = [
            flat(part, action[1]) if index == action[0] else None
            for index, part in enumerate(space.parts[1:])
        ]
        blank = [
            np.nan * flat(part, part.decode(np.zeros(part.outputs))) for part in space.parts[1:]
        ]
        return np.concatenate(
            [[action[0]], *(b if a is None else a for a, b in zip(own, blank, strict=True))]
        )
    if isinstance(space, spaces.Product):
        return np.concatenate(
            [flat(part, action[key]) for key, part in zip(space.keys, space.parts, strict=True)]
        )
    if isinstance(space, spaces.Text):
        places = [
            *map(space.characters.index, action),
            len(space.characters),
            *[np.nan] * space.inputs,
        ]
        return np.array(places[: space.inputs])
    return np.ravel(action).astype(np.float64)


def through_calls(policy, act, reset, observations):
    actions = []
    for index, observation in enumerate(observations):
        if index % EPISODE == 0:
            reset()
        actions.append(flat(policy.task.actions, act(observation)))
    return np.array(actions)


def through_python(policy, observations, x):
    module = runpy.run_path(str(neuroevo.export(policy, "policy.py")))
    return through_calls(policy, module["act"], module["reset"], observations)


def through_c(policy, observations, x, *flags):
    name = Path(
        f"policy{len(list(Path().glob('*.so')))}.so"
    ).resolve()  # a library is loaded once by its name
    neuroevo.export(policy, "policy.c", prefix="robot")
    Path("driver.c").write_text(f"""#include "policy.c"
void drive(const float *x, float *y, int rows) {{
    robot_state state;
    for (int row = 0; row < rows; row++) {{
        if (row % {EPISODE} == 0) robot_reset(&state);
        robot_act(&state, x + row * ROBOT_INPUTS, y + row * ROBOT_ACTIONS);
    }}
}}
int actions(void) {{ return ROBOT_ACTIONS; }}
""")
    subprocess.run(
        ["gcc", *STRICT, "-O1", *flags, "-shared", "-fPIC", "driver.c", "-lm", "-o", name],
        check=True,
    )
    library = ctypes.CDLL(name)
    y = np.full((len(x), library.actions()), np.nan, np.float32)
    library.drive(x.ctypes, y.ctypes, len(x))
    return y


def through_batches(step, x):
    """Episodes side by side. `step` takes and gives the memory."""
    episodes = np.resize(x, (-(-len(x) // EPISODE), EPISODE, x.shape[1]))
    actions, memory = [], None
    for index in range(EPISODE):
        action, memory = step(episodes[:, index].copy(), memory)
        actions.append(action.reshape(len(episodes), -1))
    return np.stack(actions, 1).reshape(len(episodes) * EPISODE, -1)[: len(x)]


def through_onnx(policy, observations, x):
    session, size = (
        onnxruntime.InferenceSession(neuroevo.export(policy, "policy.onnx")),
        policy.controller.memory,
    )

    def step(rows, memory):
        memory = np.zeros((len(rows), size), np.float32) if memory is None else memory
        return [
            *session.run(None, {"observation": rows} | ({"memory": memory} if size else {})),
            None,
        ][:2]

    return through_batches(step, x)


@torch.no_grad()
def through_torch(policy, observations, x):
    module = neuroevo.to_torch(policy)

    def step(rows, memory):
        result = module(torch.from_numpy(rows), memory)
        return (
            (result[0].numpy(), result[1]) if policy.controller.memory else (result.numpy(), None)
        )

    return through_batches(step, x)


ROUTES = (through_python, through_c, through_onnx, through_torch)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "space",
    [name if name == "box" else pytest.param(name, marks=pytest.mark.slow) for name in SPACES],
)
@pytest.mark.slow
def test_every_export_gives_the_actions_of_the_policy(kind, space, request):
    count = 10_000 if request.config.getoption("--exhaustive") else 1_000
    policy, observations = spaced_policy(kind, space), samples_of(space, count)
    x = np.empty((len(observations), policy.controller.inputs), np.float32)
    for observation, row in zip(observations, x, strict=True):
        policy.task.observations.flatten(observation, row)
    expected = through_calls(policy, policy, policy.reset, observations)
    # A half-precision action is rounded once more than the flat ones.
    tolerance = 5e-4 if space == "half" else 1e-4
    ties = 0 if space in ("box", "matrix", "scalar", "half") else 2  # of whole numbers
    for backend in ROUTES:
        close = np.isclose(
            backend(policy, observations, x), expected, rtol=1e-6, atol=tolerance
        ) | np.isnan(expected)
        assert (~close.all(1)).sum() <= ties, backend.__name__


@pytest.mark.parametrize("kind", ["mlp", "recurrent"])
def test_every_export_applies_relu(kind):
    with_tanh = spaced_policy(kind, "box")
    network = dataclasses.replace(with_tanh.controller, activation="relu")
    genome = 0.5 * with_tanh.genome  # so that the memory stays small
    policy = NetworkPolicy(with_tanh.task, network, {}, genome, with_tanh.normalizer)
    observations = samples_of("box", 2 * EPISODE)
    x = np.array(observations, np.float32)
    expected = through_calls(policy, policy, policy.reset, observations)
    assert expected[:, 0].std() > 0.1  # so the clip does not hide the network
    for backend in ROUTES:
        np.testing.assert_allclose(
            backend(policy, observations, x),
            expected,
            rtol=1e-5,
            atol=1e-5,
            err_msg=backend.__name__,
        )


def test_every_export_of_formulas_remembers():
    """The second memory overflows at every other step."""
    names = ["x0", "x1", "x2", "memory0", "memory1"]
    formulas = ["x0 - memory0 + 1e-25 * memory1", "0.5 * memory0 + x1", "(memory1 + 1) * 1e25"]
    policy = tree_policy([parse_tree(formula, names) for formula in formulas], memory=2)
    x = np.random.default_rng(0).normal(size=(2 * EPISODE, 3)).astype(np.float32)
    expected = through_calls(policy, policy, policy.reset, x)
    assert expected[:3, 0] == pytest.approx(
        [x[0, 0], x[1, 0] - x[0, 1] + 1, x[2, 0] - 0.5 * x[0, 1] - x[1, 1]], abs=1e-5
    )
    for backend in ROUTES:
        np.testing.assert_allclose(
            backend(policy, x, x), expected, atol=1e-5, err_msg=backend.__name__
        )
    assert list(neuroevo.to_sympy(policy)) == ["y0", "next_memory0", "next_memory1"]
    assert "next_memory1" in neuroevo.export(policy, "policy.svg").read_text()
    assert r"next\_memory" in neuroevo.export(policy, "policy.tex").read_text()


def recurrent_policy(activation):
    policy = Contestants(open_task("Pendulum-v1", {}, None), "recurrent", 6).policy(5)
    network = dataclasses.replace(policy.controller, activation=activation)
    return NetworkPolicy(policy.task, network, {}, 0.5 * policy.genome, policy.normalizer)


@pytest.mark.parametrize("kind", ["tanh", "relu", "tree"])
def test_every_export_recovers_from_an_observation_that_is_not_finite(kind):
    if kind == "tree":
        names = ["x0", "x1", "x2", "memory0"]
        formulas = ["x0 + memory0", "tanh(memory0) + x1 * x2"]
        policy = tree_policy([parse_tree(formula, names) for formula in formulas], memory=1)
    else:
        policy = recurrent_policy(kind)
    x = np.random.default_rng(0).normal(size=(EPISODE, 3)).astype(np.float32)
    x[[5, 15, 25], [0, 1, 2]] = [np.inf, -np.inf, np.nan]
    expected = through_calls(policy, policy, policy.reset, x)
    afresh = through_calls(policy, policy, policy.reset, x[26:])
    assert afresh.std() > 0.01
    np.testing.assert_array_equal(expected[26:], afresh)
    for route in ROUTES:
        np.testing.assert_allclose(route(policy, x, x), expected, atol=1e-5, err_msg=route.__name__)


def test_all_exports_protect_each_function_alike():
    values = np.float32([0, -0.0, 1e-12, -1e-12, 1, -1, -2.5, 3, 1e30, -1e30])
    values = np.append(values, np.float32([np.nan, np.inf, -np.inf]))
    x = np.stack(np.meshgrid(values, values, values[[0, 4, 6]]), -1).reshape(-1, 3)
    trees = [apply(each.name, *map(variable, range(each.arity))) for each in FUNCTIONS]
    trees += [apply("less", tree, constant(0.5)) for tree in trees]  # tells a NaN from a 0
    trees += [constant(-1.2345678e-20), variable(2)]
    policy = tree_policy(trees)
    expected = through_calls(policy, policy, policy.reset, x)
    for backend in ROUTES:
        np.testing.assert_allclose(
            backend(policy, x, x), expected, rtol=1e-4, atol=1e-30, err_msg=backend.__name__
        )


@pytest.mark.slow
def test_random_trees_agree_with_the_reference_in_every_export():
    forest, generator = random_trees(60), np.random.default_rng(0)
    policy = tree_policy([forest.trees(index)[0] for index in range(len(forest))])
    x = generator.normal(0, 2, (50, 3)).astype(np.float32)
    expected = np.array(
        [[well_conditioned(tree, row, generator) for tree in policy.trees] for row in x], np.float64
    )
    known = np.isfinite(expected)
    assert known.mean() > 0.8

    def through_sympy(policy, observations, x):
        symbols = sympy.symbols(policy.task.observation_names, real=True)
        formulas = sympy.lambdify(symbols, list(neuroevo.to_sympy(policy).values()))
        return np.array([formulas(*row) for row in x.astype(np.float64)], np.float64)

    for backend in (*ROUTES, through_sympy):
        got = backend(policy, x, x)[known]
        np.testing.assert_allclose(
            got, expected[known], rtol=1e-4, atol=1e-4, err_msg=backend.__name__
        )


def test_sympy_can_differentiate_the_textbook_form():
    formula = neuroevo.to_sympy(tree_policy([parse_tree("sin(x0) / x1")]), protected=False)["y0"]
    a, b = sorted(formula.free_symbols, key=str)
    assert formula.diff(a) == sympy.cos(a) / b


def test_a_very_deep_tree_exports():
    policy, x = tree_policy([parse_tree("x0" + " + x1" * 1500)]), np.float32([[1, 2, 0]])
    for backend in ROUTES[:2]:
        assert backend(policy, x, x) == 3001


@pytest.mark.parametrize("flags", [(), ("-O2", "-ffinite-math-only")], ids=["plain", "finite-math"])
@pytest.mark.parametrize("kind", KINDS)
def test_c_stays_in_bounds_on_input_that_is_not_finite(kind, flags):
    policy = Contestants(open_task("Pendulum-v1", {}, None), kind, 6).policy(5)
    x = np.random.default_rng(0).choice(np.float32([np.nan, np.inf, -np.inf, 0.5]), (200, 3))
    assert (abs(through_c(policy, x, x, *flags)) <= 2).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_c_compiles_for_a_cortex_m4_without_doubles_or_allocation(kind):
    every_function = [apply(each.name, *map(variable, range(each.arity))) for each in FUNCTIONS]
    neuroevo.export(
        tree_policy(every_function) if kind == "tree" else spaced_policy(kind, "dict"), "policy.c"
    )
    target = [
        "-target",
        "thumb-linux-musleabihf",
        "-mcpu=cortex_m4+vfp4d16sp",
        "-g0",
        "-Os",
    ]  # musl lends math.h
    command = [
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        *target,
        *STRICT,
        "-Wno-unused-command-line-argument",
    ]
    subprocess.run([*command, "-S", "policy.c", "-o", "policy.s"], check=True)
    assembly = Path("policy.s").read_text()
    assert "cortex-m4" in assembly and ".f32" in assembly
    assert not [
        word
        for word in (".f64", "__aeabi_d", "__aeabi_f2d", "malloc", ".bss", ".data")
        if word in assembly
    ]


def test_two_policies_link_into_one_cpp_program(cli):
    for name in ("cartpole", "pendulum"):
        for suffix in "ch":
            cli("export", name, "--out", f"{name}.{suffix}", "--prefix", name)
        subprocess.run(["gcc", *STRICT, "-c", f"{name}.c"], check=True)
    Path("main.cpp").write_text("""#include "cartpole.h"
#include "pendulum.h"
int main() {
    cartpole_state one; pendulum_state other; float x[4] = {0, 0, 0.1f, 1}, push, torque;
    cartpole_reset(&one); pendulum_reset(&other);
    cartpole_act(&one, x, &push); pendulum_act(&other, x, &torque);
    return 10 + int(push);
}""")
    subprocess.run(["g++", "main.cpp", "cartpole.o", "pendulum.o"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 10 + neuroevo.load("cartpole")([0, 0, 0.1, 1])
    assert "observation[2]  pole_angle" in Path("cartpole.h").read_text()


def test_the_python_file_needs_only_numpy():
    neuroevo.export(spaced_policy("mlp", "dict"), "exported.py")
    blocked = (
        "import sys; sys.modules.update(neuroevo=None, torch=None, gymnasium=None); import exported"
    )
    call = "; print(sorted(exported.act({'b': [1], 'a': {'z': 2}})))"
    assert (
        subprocess.run([sys.executable, "-c", blocked + call], capture_output=True).stdout
        == b"['a', 'b']\n"
    )


def test_hostile_names_stay_text():
    names = (
        '*/ boom(); /* "q" \\',
        "<script>alert(1)</script>\nimport boom",
        "'''\\input{x} ??/ %",
    )
    policy = tree_policy(
        [parse_tree("x0 + x1 * x2")], observation_names=names, action_names=names[1:2]
    )
    policy.task = dataclasses.replace(policy.task, env="a.py:*/ coding: rot13\nboom(")
    x = np.float32([[1, 2, 3]])
    assert [backend(policy, x, x).item() for backend in ROUTES] == [7] * 4
    drawing = ElementTree.parse(neuroevo.export(policy, "tree.svg"))
    assert {node.tag.rpartition("}")[2] for node in drawing.iter()} == {
        "svg",
        "title",
        "rect",
        "path",
        "text",
    }
    assert names[0] in [node.text for node in drawing.iter()]
    latex = neuroevo.export(policy, "tree.tex").read_text().partition("\\begin")[2]
    assert not [word for word in ("\\input", "%", "<script") if word in latex]


def test_latex_keeps_the_shape_of_the_tree():
    policy = tree_policy(
        [parse_tree("(x0 - -2) * sin(x1) / 1e-7 - (x2 + 1)")], observation_names=("x0", "a_b", "x2")
    )
    assert (
        r"\frac{\left(x_{0} - \left(-2\right)\right) "
        r"\cdot \operatorname{sin}\left(\mathrm{a\_b}\right)}"
        r"{1 \cdot 10^{-7}} - \left(x_{2} + 1\right)"
    ) in neuroevo.export(policy, "policy.tex").read_text().replace("\\\\\n  &\\quad ", "")


def test_a_torch_export_can_be_trained_further():
    module = neuroevo.to_torch("pendulum")
    module(torch.tensor([[1.0, 0.0, 0.0]])).sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())


@pytest.mark.slow
def test_a_module_policy_keeps_its_normalizer_in_torch(train):
    policy, x = (
        train(policy=torch.nn.Linear(3, 1), normalize=True, sim="gymnasium", threads=1).best,
        [0.6, 0.8, 2.0],
    )
    assert neuroevo.to_torch(policy)(torch.tensor(x)).item() == pytest.approx(
        policy(x)[0], abs=1e-5
    )
    with pytest.raises(neuroevo.UserError, match="to_torch"):
        neuroevo.export(policy, "policy.c")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--out", "policy.rs"), ".onnx"),
        (("--out", "policy.tex"), "neuroevo distill"),
        (("--out", "policy.c", "--prefix", "my robot"), "--prefix"),
    ],
)
def test_mistakes_write_nothing(arguments, message, cli):
    assert message in cli("export", "pendulum", *arguments, status=2).err
    assert not list(Path().iterdir())
