"""Each function's exact and saturated values are the same in kernels, policies and exports."""

import ctypes
import runpy
import subprocess

import numpy as np
import onnxruntime
import pytest
import torch

import neuroevo
from exporters.test_export import tree_policy
from neuroevo.trees.functions import FUNCTIONS
from neuroevo.trees.tree import apply, variable

SPECIAL = np.float32([0, 1, 2, 0.5, 1e-38, 1e-10, 7.9, 8, 9.1, 20, 80, 81, 1e5 + 8, 1e20, 3e38])
VALUES = np.concatenate([SPECIAL, -SPECIAL])
ROWS = np.column_stack([grid.ravel() for grid in np.meshgrid(VALUES, VALUES, np.float32([3]))])
POLICY_TREES = [apply(each.name, *map(variable, range(each.arity))) for each in FUNCTIONS]


def in_kernel(policy, device):
    forest = neuroevo.Forest.from_trees([policy.trees]).to(device)
    return forest.predict(torch.from_numpy(ROWS).to(device))[0].cpu().numpy()


def in_python(policy):
    act = runpy.run_path(str(neuroevo.export(policy, "policy.py")))["act"]
    return np.array([act(row) for row in ROWS])


def in_c(policy):
    neuroevo.export(policy, "policy.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "policy.c", "-o", "special.so", "-lm"], check=True)
    library = ctypes.CDLL("./special.so")
    outputs = np.empty((len(ROWS), len(FUNCTIONS)), np.float32)
    for row, output in zip(ROWS, outputs, strict=True):
        library.policy_act(ctypes.create_string_buffer(8), row.ctypes, output.ctypes)
    return outputs


def in_onnx(policy):
    session = onnxruntime.InferenceSession(neuroevo.export(policy, "policy.onnx"))
    return session.run(None, {"observation": ROWS})[0]


def in_torch(policy):
    return neuroevo.to_torch(policy)(torch.from_numpy(ROWS)).detach().numpy()


def assert_alike(found, policy):
    expected = np.array([policy(row) for row in ROWS])
    found = np.clip(found, -3e38, 3e38)
    for column, function in enumerate(FUNCTIONS):
        own = found[:, column]
        wanted = expected[:, column]
        for value in (0, 1, -1):
            differing = ROWS[(own == value) != (wanted == value)]
            differing = differing[(abs(differing[:, :2]) != SPECIAL[4]).all(1)]  # may be flushed
            assert not len(differing), (function.name, value, differing[:3])
        np.testing.assert_allclose(own, wanted, rtol=3e-5, atol=1e-37, err_msg=function.name)


def test_the_kernels_agree_with_the_policy(device):
    policy = tree_policy(POLICY_TREES)
    assert_alike(in_kernel(policy, device), policy)


@pytest.mark.parametrize("export", [in_python, in_c, in_onnx, in_torch])
@pytest.mark.slow
def test_the_exports_agree_with_the_policy(export):
    policy = tree_policy(POLICY_TREES)
    assert_alike(export(policy), policy)


def test_a_saturated_tanh_scores_alike_fused_and_in_gymnasium(cli, tmp_path):
    push = "(pole_angle + 0.5 * pole_angular_velocity) / (1 - tanh(cart_position + 20))"
    (tmp_path / "formulas.txt").write_text(f"0\n{push}\n")
    replay = ("replay", "formulas.txt", "--env", "CartPole-v1", "--episodes", 3)
    assert cli(*replay).out == cli(*replay, "--sim", "fused").out
