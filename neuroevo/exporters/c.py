"""C99 for a microcontroller: float32 only, no allocation, and no state but the caller's."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neuroevo.codegen.languages import C99
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.memory import MEMORY_LIMIT
from neuroevo.controllers.network import NetworkPolicy
from neuroevo.controllers.normalizer import INPUT_CLIP
from neuroevo.errors import UserError
from neuroevo.exporters.actions import Part, describe_actions, limits, parts_of
from neuroevo.exporters.control_loop import c_control, c_declarations, c_reset, control_loop
from neuroevo.exporters.source import (
    assignments,
    c_array,
    numbered,
    title,
    used_functions,
)
from neuroevo.trees.functions import Function

_HEADER = """/* {description}
 */
#ifndef {P}_DECLARED
#define {P}_DECLARED

#ifdef __cplusplus
extern "C" {{
#endif

#define {P}_INPUTS {inputs}
#define {P}_ACTIONS {actions}

typedef struct {{
    float memory[{memory}];{unused}
{onboard}}} {p}_state;

/* Call this before each episode. */
void {p}_reset({p}_state *state);

/* Takes a raw observation. The action is within its bounds even if an input is NaN or infinite. */
void {p}_act({p}_state *state, const float observation[{P}_INPUTS], float action[{P}_ACTIONS]);

{control}#ifdef __cplusplus
}}
#endif
#endif
"""

_SOURCE = """
#include <math.h>
#include <stdint.h>

/* It reads the bits, since -ffast-math would drop a comparison. */
static float {p}_without_nan(float value) {{
    union {{ float number; uint32_t bits; }} both;
    both.number = value;
    return (both.bits & 0x7fffffffu) > 0x7f800000u ? 0.0f : value;
}}

{definitions}
void {p}_reset({p}_state *state) {{
    for (int i = 0; i < {memory}; i++) state->memory[i] = 0.0f;
{onboard_reset}}}

void {p}_act({p}_state *state, const float observation[{P}_INPUTS], float action[{P}_ACTIONS]) {{
{body}
}}
"""

_HELPERS = {
    "clip": """static float {p}_clip(float value, float low, float high) {{
    return value < low ? low : value > high ? high : value;
}}
""",
    "layer": """/* The weights are [inputs + 1][outputs], with the biases last. */
static void {p}_layer(const float *weights, const float *x, int inputs, float *y, int outputs) {{
    for (int j = 0; j < outputs; j++) {{
        float sum = 0.0f;
        for (int i = 0; i < inputs; i++) sum += weights[i * outputs + j] * x[i];
        y[j] = sum + weights[inputs * outputs + j];
    }}
}}
""",
    "remembered": """/* One overflow or NaN must not last for the whole episode. */
static float {p}_remembered(float value) {{
    value = {p}_without_nan(value);
    return fabsf(value) < {memory_limit} ? value : 0.0f;
}}
""",
    "largest": """static int {p}_largest(const float *values, int count) {{
    int best = 0;
    for (int i = 1; i < count; i++) best = values[i] > values[best] ? i : best;
    return best;
}}
""",
}


class _Code(NamedTuple):
    definitions: list[str]
    body: list[str]  # lines of PREFIX_act


def _array(name: str, values: np.ndarray) -> str:
    return f"static {c_array(name, values)}"


def _each(count: int, statement: str) -> str:
    return f"for (int i = 0; i < {count}; i++) {statement};"


def _network(policy: NetworkPolicy, prefix: str) -> _Code:
    """Writes C that fills y from the observation. Layer N reads the array xN."""
    shape = policy.controller
    arrays = {"mean": policy.normalizer[0], "inverse_deviation": policy.normalizer[1]}
    body = [f"float x{depth}[{width}];" for depth, width in enumerate(shape.widths[:-1])]
    body.append(f"float y[{shape.outputs}];")

    scaled = f"(observation[i] - {prefix}_mean[i]) * {prefix}_inverse_deviation[i]"
    clipped = f"{prefix}_clip({scaled}, {-INPUT_CLIP}f, {INPUT_CLIP}f)"
    body.append(_each(shape.inputs, f"x0[i] = {clipped}"))
    if shape.memory:
        body.append(_each(shape.memory, f"x0[{shape.inputs} + i] = state->memory[i]"))
    else:
        body.append("(void)state;")

    for depth, layer in enumerate(policy.layers):
        arrays[f"weights{depth}"] = layer
        is_hidden = depth < len(policy.layers) - 1
        result = f"x{depth + 1}" if is_hidden else "y"
        inputs = len(layer) - 1
        width = layer.shape[1]
        weights = f"{prefix}_weights{depth}"
        body.append(f"{prefix}_layer({weights}, x{depth}, {inputs}, {result}, {width});")
        if is_hidden:
            value = f"{result}[i]"
            body.append(_each(width, f"{value} = {policy.activation.spelled(C99, value)}"))
        if depth == 0 and shape.memory:
            body.append(_each(width, f"state->memory[i] = {prefix}_remembered(x1[i])"))

    arrays |= {"scale": policy.scale, "offset": policy.offset}
    body.append(_each(shape.outputs, f"y[i] = y[i] * {prefix}_scale[i] + {prefix}_offset[i]"))
    definitions = [_array(f"{prefix}_{name}", values) for name, values in arrays.items()]
    return _Code(definitions, body)


def _function(function: Function, prefix: str) -> str:
    parameters = ", ".join(f"float {name}" for name in function.parameters)
    signature = f"static float {prefix}_{function.name}({parameters})"
    return f"{signature} {{\n    return {function.spelled(C99)};\n}}\n"


def _formulas(policy: TreePolicy, prefix: str) -> _Code:
    """Writes C that fills y from the observation."""
    definitions = [_function(function, prefix) for function in used_functions(policy.trees)]
    shape = policy.controller
    body = [
        f"float y[{len(policy.trees)}];",
        "const float *x = observation;",
        "(void)x;",
        "float *memory = state->memory;" if shape.memory else "(void)state;",
    ]
    for line in assignments(policy, C99, f"{prefix}_"):
        if line.remark:
            body.append(f"/* {line.remark} */")
            body.append(f"{line.target} = {line.value};")
        else:
            body.append(f"const float {line.target} = {line.value};")
    if shape.memory:
        stored = f"{prefix}_remembered(y[{shape.outputs} + i])"
        body.append(_each(shape.memory, f"memory[i] = {stored}"))
    return _Code(definitions, body)


# Each function takes a policy of its class, and the prefix.
_CONTROLLERS: dict[type[Policy], Callable[[Any, str], _Code]] = {
    NetworkPolicy: _network,
    TreePolicy: _formulas,
}


def _index_from(start: int) -> str:
    return f"{start} + i" if start else "i"


def _action_part(part: Part, place: int, prefix: str) -> str:
    """Writes the statement that fills one part of the action, from `place` on."""
    if part.kind == "choice":
        chosen = f"{prefix}_largest(y + {part.first}, {part.end - part.first})"
        return f"action[{place}] = (float)({int(part.start)} + {chosen});"

    target = f"action[{_index_from(place)}]"
    index = _index_from(part.first)
    if part.kind == "sign":
        return _each(part.values, f"{target} = y[{index}] > 0.0f ? 1.0f : 0.0f")

    value = f"rintf(y[{index}])" if part.kind == "round" else f"y[{index}]"
    clipped = f"{prefix}_clip({value}, {prefix}_low[{index}], {prefix}_high[{index}])"
    return _each(part.values, f"{target} = {clipped}")


def _mapping(policy: Policy, prefix: str) -> _Code:
    """Writes C that fills the action from y."""
    space = policy.task.actions
    parts = parts_of(space)
    body = [_each(space.outputs, f"y[i] = {prefix}_without_nan(y[i])")]
    place = 0
    for part in parts:
        body.append(_action_part(part, place, prefix))
        place += part.values

    definitions = []
    if any(part.kind in ("clip", "round") for part in parts):
        low, high = limits(space)
        definitions = [_array(f"{prefix}_low", low), _array(f"{prefix}_high", high)]
    return _Code(definitions, body)


def c_header(policy: Policy, prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise UserError(
            f"--prefix {prefix!r} must be a letter followed by letters, digits and underscores"
        )
    task = policy.task
    memory = policy.controller.memory
    actions = describe_actions(task)
    lines = [
        title(policy),
        "C99; link with -lm.",
        "",
        "Inputs:",
        *numbered("observation", task.observation_names),
        "Actions:",
        *numbered("action", actions),
    ]
    loop = control_loop(task)
    if loop:
        lines += loop.remarks()
    description = "\n".join(f" * {line}".rstrip() for line in lines)
    return _HEADER.format(
        description=description.removeprefix(" * "),
        p=prefix,
        P=prefix.upper(),
        inputs=task.observations.inputs,
        actions=len(actions),
        memory=memory or 1,  # C has no empty arrays
        unused="" if memory else " /* not used by this policy */",
        onboard=f"    float onboard[{len(loop.memory) or 1}];\n" if loop else "",
        control=c_declarations(loop, prefix) if loop else "",
    )


def c_source(policy: Policy, prefix: str) -> str:
    """Writes the .c file. It repeats the header, so it compiles alone."""
    header = c_header(policy, prefix)
    controller = _CONTROLLERS[type(policy)](policy, prefix)
    mapping = _mapping(policy, prefix)
    body = controller.body + mapping.body

    code = "\n".join(line for line in body if not line.startswith("/*"))
    helpers = [
        text.format(p=prefix, memory_limit=C99.literal(MEMORY_LIMIT))
        for name, text in _HELPERS.items()
        if f"{prefix}_{name}(" in code
    ]
    loop = control_loop(policy.task)
    source = header + _SOURCE.format(
        p=prefix,
        P=prefix.upper(),
        definitions="\n".join(helpers + controller.definitions + mapping.definitions),
        memory=policy.controller.memory or 1,
        body="\n".join(f"    {line}" for line in body),
        onboard_reset=c_reset(loop) if loop else "",
    )
    return source + c_control(loop, prefix) if loop else source
