"""C99 for a microcontroller: float32 only, no allocation, and no state but the caller's."""

import re

import numpy as np

from neuroevo.codegen.trace import text_tracer
from neuroevo.controllers.controller import INPUT_CLIP
from neuroevo.controllers.policy import NetworkPolicy, Policy, TreePolicy
from neuroevo.errors import UserError
from neuroevo.exporters.actions import describe_actions, limits, parts_of
from neuroevo.exporters.source import number, numbered, statements, title, used_functions, wrapped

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
}} {p}_state;

/* Call this before each episode. */
void {p}_reset({p}_state *state);

/* Takes a raw observation. The action is within its bounds even if an input is NaN or infinite. */
void {p}_act({p}_state *state, const float observation[{P}_INPUTS], float action[{P}_ACTIONS]);

#ifdef __cplusplus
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
}}

void {p}_act({p}_state *state, const float observation[{P}_INPUTS], float action[{P}_ACTIONS]) {{
    float y[{outputs}];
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
    "largest": """static int {p}_largest(const float *values, int count) {{
    int best = 0;
    for (int i = 1; i < count; i++) best = values[i] > values[best] ? i : best;
    return best;
}}
""",
}

Code = tuple[list[str], list[str]]  # definitions, and lines of the function's body


def _literal(value: float) -> str:
    return f"({number(value)}f)" if np.signbit(value) else f"{number(value)}f"


def _array(name: str, values: np.ndarray) -> str:
    items = wrapped((f"{number(value)}f" for value in values.flat), "    ")
    return f"static const float {name}[{values.size}] = {{\n{items}\n}};\n"


def _each(count: int, statement: str) -> str:
    return f"for (int i = 0; i < {count}; i++) {statement};"


def _network(policy: NetworkPolicy, p: str) -> Code:
    shape, clip = policy.controller, f"{-INPUT_CLIP}f, {INPUT_CLIP}f"
    arrays = {"mean": policy.normalizer[0], "inverse_deviation": policy.normalizer[1]}
    body = [f"float x{depth}[{width}];" for depth, width in enumerate(shape.widths[:-1])]
    body += [
        _each(
            shape.inputs,
            f"x0[i] = {p}_clip((observation[i] - {p}_mean[i]) * {p}_inverse_deviation[i], {clip})",
        )
    ]
    body += [
        _each(shape.memory, f"x0[{shape.inputs} + i] = state->memory[i]")
        if shape.memory
        else "(void)state;"
    ]
    for depth, layer in enumerate(policy.layers):
        arrays[f"weights{depth}"] = layer
        result, width = f"x{depth + 1}" if layer is not policy.layers[-1] else "y", layer.shape[1]
        body.append(
            f"{p}_layer({p}_weights{depth}, x{depth}, {len(layer) - 1}, {result}, {width});"
        )
        if result != "y":
            body.append(_each(width, f"{result}[i] = tanhf({result}[i])"))
        if depth == 0 and shape.memory:
            body.append(_each(width, f"state->memory[i] = {p}_without_nan(x1[i])"))
    arrays |= {"scale": policy.scale, "offset": policy.offset}
    body.append(_each(shape.outputs, f"y[i] = y[i] * {p}_scale[i] + {p}_offset[i]"))
    return [_array(f"{p}_{name}", values) for name, values in arrays.items()], body


def _formulas(policy: TreePolicy, p: str) -> Code:
    special = {"where": "({} ? {} : {})", "abs": "fabsf({})", "logical_and": "({} && {})"}
    tracer = text_tracer(_literal, "{}f", special)
    definitions = [
        f"static float {p}_{each.name}({', '.join(f'float {name}' for name in 'abc'[: each.arity])}) {{\n"
        f"    return {each.spelled(tracer)};\n}}\n"
        for each in used_functions(policy.trees)
    ]
    body = ["const float *x = observation;", "(void)x;", "(void)state;"]
    for target, value, remark in statements(policy, _literal, f"{p}_"):
        body += (
            [f"/* {remark} */", f"{target} = {value};"]
            if remark
            else [f"const float {target} = {value};"]
        )
    return definitions, body


def _mapping(policy: Policy, p: str) -> Code:
    space, place = policy.task.actions, 0
    body, parts = [_each(space.outputs, f"y[i] = {p}_without_nan(y[i])")], parts_of(space)
    for part in parts:
        i, target = (
            f"{part.first} + i".removeprefix("0 + "),
            f"action[{f'{place} + i'.removeprefix('0 + ')}]",
        )
        if part.kind == "choice":
            chosen = f"{p}_largest(y + {part.first}, {part.end - part.first})"
            body.append(f"action[{place}] = (float)({int(part.start)} + {chosen});")
        elif part.kind == "sign":
            body.append(_each(part.values, f"{target} = y[{i}] > 0.0f ? 1.0f : 0.0f"))
        else:
            value = f"rintf(y[{i}])" if part.kind == "round" else f"y[{i}]"
            body.append(
                _each(part.values, f"{target} = {p}_clip({value}, {p}_low[{i}], {p}_high[{i}])")
            )
        place += part.values
    bounded = any(part.kind in ("clip", "round") for part in parts)
    return list(map(_array, (f"{p}_low", f"{p}_high"), limits(space))) if bounded else [], body


def c_header(policy: Policy, prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise UserError(
            f"--prefix {prefix!r} must be a letter followed by letters, digits and underscores"
        )
    task, memory, actions = policy.task, policy.controller.memory, describe_actions(policy.task)
    lines = [
        title(policy),
        "C99; link with -lm.",
        "",
        "Inputs:",
        *numbered("observation", task.observation_names),
    ]
    lines += ["Actions:", *numbered("action", actions)]
    return _HEADER.format(
        description="\n".join(f" * {line}".rstrip() for line in lines)[3:],
        p=prefix,
        P=prefix.upper(),
        inputs=task.observations.inputs,
        actions=len(actions),
        memory=memory or 1,
        unused="" if memory else " /* not used by this policy */",
    )


def c_source(policy: Policy, prefix: str) -> str:
    """It repeats the header, so it compiles alone."""
    assert isinstance(policy, TreePolicy | NetworkPolicy)
    header = c_header(policy, prefix)
    own = _formulas(policy, prefix) if isinstance(policy, TreePolicy) else _network(policy, prefix)
    definitions, lines = (
        first + second for first, second in zip(own, _mapping(policy, prefix), strict=True)
    )
    code = "\n".join(line for line in lines if not line.startswith("/*"))
    helpers = [
        text.format(p=prefix) for name, text in _HELPERS.items() if f"{prefix}_{name}(" in code
    ]
    return header + _SOURCE.format(
        p=prefix,
        P=prefix.upper(),
        definitions="\n".join(helpers + definitions),
        memory=policy.controller.memory or 1,
        outputs=policy.controller.outputs,
        body="\n".join(f"    {line}" for line in lines),
    )
