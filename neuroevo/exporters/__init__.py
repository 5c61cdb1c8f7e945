"""Writes a policy in a form that runs, or reads, without neuroevo."""

import os
from pathlib import Path

from neuroevo.controllers.policy import ModulePolicy, Policy, TreePolicy
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError
from neuroevo.exporters.c import c_header, c_source
from neuroevo.exporters.drawing import svg_drawing
from neuroevo.exporters.latex import latex_source
from neuroevo.exporters.python import python_source
from neuroevo.system.files import output_path, write_atomically

FORMATS = (".py", ".c", ".h", ".onnx", ".tex", ".svg")


def _content(policy: Policy, suffix: str, prefix: str) -> bytes:
    if isinstance(policy, ModulePolicy):
        raise UserError(
            "this policy is a torch module of your own; get it with its normalizer and action mapping from "
            "neuroevo.to_torch(neuroevo.load(policy, module)), and export that with torch"
        )
    if suffix == ".onnx":
        from neuroevo.exporters.onnx import onnx_model

        return onnx_model(policy)
    if suffix in (".c", ".h"):
        return (c_source if suffix == ".c" else c_header)(policy, prefix).encode()
    if suffix == ".py":
        return python_source(policy).encode()
    if not isinstance(policy, TreePolicy):
        raise UserError(
            f"{suffix} shows formulas, and this is a {policy.kind} policy; `neuroevo distill` makes some"
        )
    return (latex_source if suffix == ".tex" else svg_drawing)(policy).encode()


def export(
    policy: Policy | str | os.PathLike[str], out: str | os.PathLike[str], *, prefix: str = "policy"
) -> Path:
    """Writes `out` in the format of its suffix: .py, .c, .h, .onnx, .tex or .svg. `prefix` starts each name in C."""
    path = output_path(out, FORMATS)
    content = _content(
        policy if isinstance(policy, Policy) else load(policy), path.suffix.lower(), prefix
    )
    write_atomically(path, content)
    return path
