"""Writes a policy in a form that runs, or reads, without neuroevo."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError
from neuroevo.exporters.c import c_header, c_source
from neuroevo.exporters.drawing import svg_drawing
from neuroevo.exporters.graph import kind_of
from neuroevo.exporters.joint_damping import with_joint_damping
from neuroevo.exporters.latex import latex_source
from neuroevo.exporters.python import python_source
from neuroevo.system.files import output_path, write_atomically


class Format(NamedTuple):
    content: Callable[[Any, str], str | bytes]  # from a policy that it takes, and the prefix for C
    needs_formulas: bool = False  # it shows them, and has no control loop


def _onnx_model(policy: Policy) -> bytes:
    from neuroevo.exporters.onnx import onnx_model  # only here, since it needs an extra

    return onnx_model(policy)


FORMATS = {
    ".py": Format(lambda policy, _: python_source(policy)),
    ".c": Format(c_source),
    ".h": Format(c_header),
    ".onnx": Format(lambda policy, _: _onnx_model(policy)),
    ".tex": Format(lambda policy, _: latex_source(policy), needs_formulas=True),
    ".svg": Format(lambda policy, _: svg_drawing(policy), needs_formulas=True),
}


def _require_exportable(policy: Policy, suffix: str) -> None:
    kind = kind_of(policy)
    if kind.needs_torch:
        raise UserError(
            "this policy is a torch module of your own; get it with its normalizer and action "
            "mapping from neuroevo.to_torch(neuroevo.load(policy, module)), and export that with "
            "torch"
        )
    if FORMATS[suffix].needs_formulas and not kind.has_formulas:
        raise UserError(
            f"{suffix} shows formulas, and this is a {policy.kind} policy; "
            "`neuroevo distill` makes some"
        )


def export(
    policy: Policy | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    prefix: str = "policy",
) -> Path:
    """Writes `out` in the format of its suffix: .py, .c, .h, .onnx, .tex or .svg.

    `prefix` starts each name in C.
    """
    path = output_path(out, list(FORMATS))
    suffix = path.suffix.lower()
    if not isinstance(policy, Policy):
        policy = load(policy)
    _require_exportable(policy, suffix)
    if not FORMATS[suffix].needs_formulas:
        policy = with_joint_damping(policy)

    content = FORMATS[suffix].content(policy, prefix)
    write_atomically(path, content.encode() if isinstance(content, str) else content)
    return path
