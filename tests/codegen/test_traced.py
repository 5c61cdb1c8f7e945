"""Each function that a task may call gives in a kernel what it gives in NumPy."""

import copy
import itertools

import numpy as np
import pytest
import torch
from numpy import array, zeros
from numpy.linalg import norm

from neuroevo.tasks.mujoco.arrays import TorchMath
from support.equations import fused_and_expected

SIZES = [
    1e-30,
    1e-9,
    1e-3,
    0.3,
    0.5,
    0.999,
    1,
    1.001,
    1.5,
    2,
    2.5,
    3,
    7,
    41,
    80,
    4097.5,
    1e10,
    1e30,
]
EDGES = [0, np.nan, *(sign * size for size in [*SIZES, np.inf] for sign in (1, -1))]

UNARY = """negative positive abs fabs square sqrt cbrt reciprocal sign floor ceil trunc rint round
exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
arctanh deg2rad rad2deg isnan isinf isfinite logical_not"""
BINARY = """add subtract multiply divide minimum maximum fmin fmax hypot arctan2 copysign heaviside
logaddexp power mod fmod floor_divide less less_equal greater greater_equal equal not_equal
logical_and logical_or logical_xor"""
KNOWN = (-3, -0.5, 0, 0.5, 1, 1.7, 2, 41)


def elementwise():
    functions = {name: lambda v, name=name: getattr(np, name)(v[0]) for name in UNARY.split()}
    for name in BINARY.split():
        function = getattr(np, name)
        functions[name] = lambda v, f=function: [
            f(v[0], v[1]),
            *(f(v[0], known) for known in KNOWN),
            *(f(known, v[1]) for known in KNOWN),
        ]
    return functions


def operands(name, pairs):
    """The two operands of each of an elementwise function's results."""
    if name not in BINARY.split():
        return pairs[:, :1], pairs[:, :1]
    a, b = (np.tile(each[:, None], 1 + 2 * len(KNOWN)) for each in pairs.T)
    b[:, 1 : 1 + len(KNOWN)] = a[:, 1 + len(KNOWN) :] = KNOWN
    return a, b


def is_promised(name, a, b):
    """Leaves out what docs/equations.md lists as different."""
    if name in ("sin", "cos", "tan"):
        return ~(abs(a) > 1e5) | np.isinf(a)
    if name in ("mod", "fmod", "floor_divide"):
        return ~(abs(a) > 1e4 * abs(b)) & ~np.isinf(b) & (a != 0)
    if name in ("multiply", "divide"):  # by a known 0, or of one
        return (a != 0) & (b != 0)
    if name == "power":
        with np.errstate(all="ignore"):
            return ~np.isinf(a) & ~np.isinf(b) & ~np.isclose(abs(a) ** b, 2e38, atol=1.4e38)
    if name in ("arctan2", "hypot"):
        return ~(np.isinf(a) & ~np.isfinite(b)) & ~(np.isinf(b) & ~np.isfinite(a))
    return True


@pytest.fixture(scope="module")
def at_the_edges():
    pairs = np.array(list(itertools.product(EDGES, repeat=2)))
    return pairs, fused_and_expected(elementwise(), pairs)


@pytest.mark.parametrize("name", elementwise())
def test_an_elementwise_function_is_numpys(name, at_the_edges):
    pairs, results = at_the_edges
    found, expected = results[name]
    a, b = operands(name, pairs)
    with np.errstate(all="ignore"):
        expected = expected.astype(np.float32)
        slack = 2e-7 * np.nan_to_num(abs(a), posinf=0) if name in ("mod", "fmod") else 1e-37
        is_close = np.isclose(found, expected, 2e-5, slack, equal_nan=True)
    wrong = ~is_close & is_promised(name, a, b)
    assert not np.column_stack([a[wrong], b[wrong], found[wrong], expected[wrong]]).tolist()


GAINS = np.array([[1.0, -2.0, 0.5], [0.0, 3.0, 1.0]])


PARTS = {"gravity": np.array([0, 0, -9.8]), "gears": np.array([3, 1, 2])}
WEATHER = np.sin(np.arange(2000.0))


def assigned(v):
    out = np.zeros(4)
    out[0] = v[0]
    out[1:3] = v[1:3] ** 2
    out[-1] += 2 * v[3]
    view = out[:2]
    view *= 3
    out[out > 1] = 1.5
    return out


def scalars_do_not_alias(v):
    a = v[0]
    b = a
    b += 1
    return [a, b]


def constants_take_values(v):
    row, identity, imported = GAINS[0].copy(), np.eye(2), zeros(2)
    row[1] = v[0]
    identity[0, 1] = v[1]
    imported += array([v[2], 1])
    return np.r_[row, identity.ravel(), imported, 4.0]


def looped(v):
    x = v[:2]
    for step in range(5):
        x = x + 0.1 * np.array([x[1], -np.sin(x[0]) + step])
    return x


def in_place_clip(v):
    np.clip(v, -1, 0.5, out=v)
    return v


def index_of(v):
    return np.floor(v[0]).astype(int) % 3


def assigned_by_index(v):
    out = copy.deepcopy(v[1:4])
    out[index_of(v)] = 9
    return out


def changed_through_aliases(v):
    def floor(values):
        values = np.asarray(values, dtype=float)
        values[values < 0] = 0

    def push(forces):
        forces += v[:3]

    forces = PARTS["gravity"].copy()
    push(forces)
    floor(v)
    return np.r_[forces, v]


def scattered(v):
    out = np.zeros(3)
    out[np.array([index_of(v), 1])] = v[1:3]
    return out


def hour(v):
    return np.floor(100 * v[0]).astype(int)


def matrix(v):
    return v[:9].reshape(3, 3) + np.eye(3)[::-1] * 5


ARRAYS = {
    "operators": lambda v: [v[0] ** 3, 2 ** v[1], v[2] % 1, v[3] // 0.5, abs(v[4]), -v[5], +v[6]],
    "divmod": lambda v: [*divmod(v[0], 0.25), round(v[1]), round(v[2], 1)],
    "conditions": lambda v: [~(v[0] > 0) & (v[1] != v[2]) | (v[3] == 0), (v[0] > 0) ^ True],
    "counters": lambda v: [np.rint(v[0]) * 41 / 41 == np.rint(v[0]), np.rint(v[1]) * 49 % 49],
    "assignment": assigned,
    "aliases": scalars_do_not_alias,
    "constants": constants_take_values,
    "loop": looped,
    "out": in_place_clip,
    "array": lambda v: np.array([[v[0], 1], [0, v[1]]], dtype=float).T @ np.asarray([v[2], 2]),
    "lists": lambda v: np.sin([v[0], 1.0]) + np.maximum([v[1], 0], 0.2) + np.sum([v[2], v[3]]),
    "where": lambda v: np.where(v > 0, v, np.where(v[0] > 1, 2, -v)),
    "select": lambda v: np.select([v[0] < -1, v[0] < 1], [v[1], 5], default=v[2]),
    "clip": lambda v: [np.clip(v[0], v[1] - 3, 1), v[2].clip(min=0), np.clip(v[3], None, 0)],
    "sums": lambda v: [v.sum(), sum(v), np.prod(v[:3]), np.mean(v), *np.cumsum(v), *np.diff(v)],
    "axes": lambda v: np.r_[matrix(v).sum(0), matrix(v).mean(axis=1), matrix(v).max(1)],
    "spread": lambda v: [v.std(), np.var(v, ddof=1), np.ptp(v), np.average(v[:2], weights=[1, 3])],
    "extremes": lambda v: [v.min(), np.max(v), np.argmax(v), v.argmin(), np.maximum.reduce(v)],
    "order": lambda v: [*np.sort(v[:5]), np.median(v[:4]), np.median(v[:3])],
    "truths": lambda v: [np.any(v > 1.5), (v > -1.9).all(), np.count_nonzero(v > 0), (v > 0).sum()],
    "interp": lambda v: np.interp(v, [-1, 0, 0, 0.5, 1], [2, 0, 1, 3, -1]),
    "interp_ends": lambda v: np.interp(v[0], [-1, 1], v[1:3], left=7, right=v[3]),
    "searchsorted": lambda v: np.searchsorted([-1, 0, 1], v, side="right"),
    "indexing": lambda v: [v[1:4][index_of(v)], np.take([5, 6, 7], index_of(v) - 3), *v[[4, 2]]],
    "table": lambda v: GAINS.T[index_of(v)],
    "indexed_assignment": assigned_by_index,
    "in_place": changed_through_aliases,
    "scatter": scattered,
    "whole_table": lambda v: [PARTS["gears"][index_of(v)], *v[PARTS["gears"][:2]]],
    "map": lambda v: [matrix(v)[index_of(v), index_of(v[1:]) - 3], *GAINS.T[index_of(v), :1]],
    "long_table": lambda v: np.r_[
        WEATHER[hour(np.rint(v)) + np.arange(3)], WEATHER.reshape(-1, 2)[hour(np.rint(v))]
    ],
    "long_interp": lambda v: np.interp(v, np.linspace(-1, 1.5, 41), WEATHER[:41]),
    "bins": lambda v: [np.digitize(v[0], np.arange(-32, 30) / 16), *np.gradient(v, 0.5)],
    "cholesky": lambda v: np.linalg.cholesky(matrix(v) @ matrix(v).T),
    "choose": lambda v: np.choose(index_of(v), [v[1], 2.0, v[3]]),
    "products": lambda v: [np.dot(v[:3], v[3:6]), *(GAINS @ v[:3]), *v[:2].dot(GAINS), v @ v],
    "cross": lambda v: np.cross(v[:3], v[3:6]) + np.cross([0, 0, 1.0], v[:3]),
    "outer": lambda v: np.outer(v[:2], v[2:4]) + np.einsum("i,j->ij", v[:2], v[4:6]),
    "polynomials": lambda v: [np.polyval([1, -2, 3], v[0]), *np.convolve(v[:3], [1, 2])],
    "norm": lambda v: [norm(v), np.linalg.norm(v, 1), norm(v, np.inf), *norm(matrix(v), axis=1)],
    "solve": lambda v: np.linalg.solve(matrix(v), v[:3]),
    "pivots": lambda v: np.linalg.solve(np.array([[0, v[0] + 3], [v[1] + 3, 0]]), [1, v[2]]),
    "known_matrix": lambda v: np.linalg.solve(np.diag([2.0, 4]), v[:2]) @ np.linalg.inv(np.eye(2)),
    "inverse": lambda v: [*np.linalg.inv(matrix(v)).ravel(), np.linalg.det(matrix(v))],
    "singular": lambda v: np.linalg.det(np.outer([0, 1, 2], v[:3] * (v[0] > 0))),
    "joining": lambda v: np.hstack([v[0], np.concatenate([v[:2], [1]]), np.append(v[:1], v[3])]),
    "blocks": lambda v: np.block([[np.diag(v[:2]), np.ones((2, 1))], [v[None, :3]]]),
    "moving": lambda v: np.r_[np.roll(v, 2), np.flip(v), np.tile(v[:2], 2), np.pad(v, 1, "edge")],
    "like": lambda v: np.zeros_like(v) + np.ones_like(v) + np.full_like(v, v[0]) + np.full(9, v[1]),
    "others": lambda v: [np.sinc(v[0]), np.isclose(v[0], 0), *np.linspace(v[0], v[1], 3)],
    "nan_to_num": lambda v: np.nan_to_num(np.log(v), nan=-7, neginf=-9),
    "trapezoid": lambda v: [np.trapezoid(v, dx=0.1), np.trace(matrix(v)), v[0].item()],
}


@pytest.fixture(scope="module")
def on_arrays():
    rows = np.random.default_rng(0).uniform(-2, 2, (200, 9))
    rows[100:] = np.rint(2 * rows[100:]) / 2  # with ties, zeros and the knots of a table
    return fused_and_expected(ARRAYS, rows)


@pytest.mark.parametrize("name", ARRAYS)
def test_code_on_arrays_is_numpys(name, on_arrays):
    found, expected = on_arrays[name]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_nan_passes_through_arrays_as_in_numpy():
    names = ("extremes", "order", "interp", "clip", "spread", "where", "norm", "products")
    rows = np.tile(np.linspace(-1, 1, 9), (9, 1))
    np.fill_diagonal(rows, np.nan)
    functions = {name: ARRAYS[name] for name in names} | {"products": lambda v: v @ v}
    for name, (found, expected) in fused_and_expected(functions, rows).items():
        if name == "order":  # where a NaN sorts to the end
            assert np.isnan(expected).any()
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=name)


def for_any_engine(xp, x):
    """What docs/equations.md promises to a MujocoTask. `x` is [worlds, 3], within (-1, 1)."""
    names = "tan arcsin arccos arctan sinh cosh arcsinh arctanh sign floor ceil expm1 log1p"
    matrices = x[:, None] * x[:, :, None] + xp.asarray(np.eye(3))
    results = [getattr(xp, name)(x) for name in names.split()]
    results += [xp.power(x, 2), xp.hypot(x, 0.5), xp.maximum(x, 0.0), xp.mod(x, 0.3), x // 0.3]
    results += [xp.interp(x, [-0.5, 0.0, 0.5], [1.0, 3.0, 2.0]), xp.dot(x, xp.asarray(GAINS.T))]
    results += [
        xp.min(x, axis=1)[:, None],
        xp.max(x, 1, keepdims=True),
        xp.mean(x, axis=1)[:, None],
    ]
    results += [xp.linalg.solve(matrices, x[:, :, None])[:, :, 0], 1.0 * xp.equal(x, 0.5)]
    return xp.concatenate(results, axis=1)


def test_torch_has_the_functions_too():
    x = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    found = for_any_engine(TorchMath(torch, "cpu"), torch.tensor(x, dtype=torch.float32))
    np.testing.assert_allclose(found, for_any_engine(np, x), rtol=1e-4, atol=1e-5)
