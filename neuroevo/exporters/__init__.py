"""Writes a policy in a form that runs, or reads, without neuroevo."""

from collections.abc import Sequence
from pathlib import Path

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.module import ModulePolicy
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError
from neuroevo.exporters.c import c_header, c_source
from neuroevo.exporters.drawing import svg_drawing
from neuroevo.exporters.joint_damping import with_joint_damping
from neuroevo.exporters.joint_order import with_joint_order
from neuroevo.exporters.latex import latex_source
from neuroevo.exporters.python import python_source
from neuroevo.system.files import PathLike, output_path, write_atomically

FORMATS = (".py", ".c", ".h", ".onnx", ".tex", ".svg")


def _content(
    policy: Policy, suffix: str, prefix: str, joint_order: Sequence[str] | None
) -> str | bytes:
    if isinstance(policy, ModulePolicy):
        raise UserError(
            "this policy is a torch module of your own; get it with its normalizer and action "
            "mapping from neuroevo.to_torch(neuroevo.load(policy, module)), and export that with "
            "torch"
        )
    if suffix in (".tex", ".svg"):  # these have no control loop
        if joint_order is not None:
            raise UserError(f"--joint-order is for a control loop, and {suffix} shows none")
        if not isinstance(policy, TreePolicy):
            raise UserError(
                f"{suffix} shows formulas, and this is a {policy.kind} policy; "
                "`neuroevo distill` makes some"
            )
        return latex_source(policy) if suffix == ".tex" else svg_drawing(policy)
    policy = with_joint_damping(policy)
    if joint_order is not None:
        policy = with_joint_order(policy, joint_order)
    if suffix == ".py":
        return python_source(policy)
    if suffix == ".c":
        return c_source(policy, prefix)
    if suffix == ".h":
        return c_header(policy, prefix)
    from neuroevo.exporters.onnx import onnx_model  # only here, since it needs an extra

    return onnx_model(policy)


def export(
    policy: Policy | PathLike,
    out: PathLike,
    *,
    prefix: str = "policy",
    joint_order: Sequence[str] | None = None,
    entry: int | None = None,
) -> Path:
    """Writes `out` in the format of its suffix: .py, .c, .h, .onnx, .tex or .svg.

    `prefix` starts each name in C. `joint_order` has a robot's joints in the order that its
    control loop is to take them in. `entry` picks a policy of a run's archive.
    """
    path = output_path(out, FORMATS)
    if not isinstance(policy, Policy):
        policy = load(policy, entry=entry)
    elif entry is not None:
        raise UserError("entry picks from a run's archive, and this is a single policy")
    content = _content(policy, path.suffix.lower(), prefix, joint_order)
    write_atomically(path, content.encode() if isinstance(content, str) else content)
    return path
