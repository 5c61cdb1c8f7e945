"""A Python file that needs only NumPy."""

import inspect
import json

import numpy as np

from neuroevo.codegen.trace import text_tracer
from neuroevo.controllers import spaces
from neuroevo.controllers.controller import INPUT_CLIP, TaskInfo
from neuroevo.controllers.policy import NetworkPolicy, Policy, TreePolicy
from neuroevo.exporters.actions import limits
from neuroevo.exporters.source import number, numbered, statements, title, used_functions, wrapped

_FILE = '''{header}

import numpy as np

f = np.float32

{controller}

{spaces}

def act(observation):
    """The action for one raw observation."""
    with np.errstate(all="ignore"):
        return _action(np.nan_to_num(_outputs(_inputs(observation))))
'''

_NETWORK = '''{arrays}
_memory = np.zeros({memory}, f)


def reset():
    """Call this between episodes."""
    _memory[:] = 0


def _outputs(x):
    x = np.clip((x - MEAN) * INVERSE_DEVIATION, -{clip}, {clip})
{layers}
'''

_FORMULAS = '''{functions}
def reset():
    """Formulas remember nothing."""


def _outputs(x):
    y = np.empty({outputs}, f)
{statements}
    return y
'''

_SIMPLE_SPACES = """{arrays}
def _inputs(observation):
    return np.asarray(observation, f).reshape({inputs})


def _action(y):
    return {action}
"""

_ANY_SPACES = """import json

{module}

_observations, _actions = map(build_space, json.loads({descriptions!a}))
_action = _actions.decode


def _inputs(observation):
    x = np.empty(_observations.inputs, f)
    _observations.flatten(observation, x)
    return x
"""


def _literal(value: float) -> str:
    return f"f({number(value)})"


def _array(name: str, values: np.ndarray) -> str:
    shape = f".reshape{values.shape}" if values.ndim > 1 else ""
    return f"{name} = np.array([\n{wrapped(map(number, values.flat), '    ')}\n], f){shape}\n"


def _network(policy: NetworkPolicy) -> str:
    arrays = {"MEAN": policy.normalizer[0], "INVERSE_DEVIATION": policy.normalizer[1]}
    memory, lines = policy.controller.memory, []
    for depth, layer in enumerate(policy.layers):
        arrays |= {f"WEIGHTS{depth}": layer[:-1], f"BIASES{depth}": layer[-1]}
        remembers = memory and depth == 0
        total = f"{'np.concatenate([x, _memory])' if remembers else 'x'} @ WEIGHTS{depth} + BIASES{depth}"
        hidden = f"    x = {'_memory[:] = ' if remembers else ''}np.tanh({total})"
        lines.append(
            hidden if layer is not policy.layers[-1] else f"    return ({total}) * SCALE + OFFSET"
        )
    arrays |= {"SCALE": policy.scale, "OFFSET": policy.offset}
    constants = "".join(_array(*each) for each in arrays.items())
    return _NETWORK.format(
        arrays=constants, memory=memory, clip=INPUT_CLIP, layers="\n".join(lines)
    )


def _formulas(policy: TreePolicy) -> str:
    tracer = text_tracer(_literal, "np.{}")
    functions = "".join(
        f"\ndef _{each.name}({', '.join('abc'[: each.arity])}):\n    return f({each.spelled(tracer)})\n\n"
        for each in used_functions(policy.trees)
    )
    lines = [
        f"    # {remark}\n" * bool(remark) + f"    {target} = {value}"
        for target, value, remark in statements(policy, _literal, "_")
    ]
    return _FORMULAS.format(
        functions=functions, outputs=len(policy.trees), statements="\n".join(lines)
    )


def _spaces(task: TaskInfo) -> str:
    """The usual spaces take a line each. For the rest, the file gets a copy of the code that neuroevo uses."""
    actions, inputs = task.actions, task.observations.inputs
    if task.observation_space["type"] == "Box":
        if isinstance(actions, spaces.Choices) and task.action_space["type"] == "Discrete":
            return _SIMPLE_SPACES.format(
                arrays="", inputs=inputs, action=f"{int(actions.starts[0])} + int(y.argmax())"
            )
        if type(actions) is spaces.Box and actions.dtype == np.float32:
            arrays = "".join(map(_array, ("LOW", "HIGH"), limits(actions))) + "\n"
            action = f"np.clip(y, LOW, HIGH).reshape({tuple(map(int, actions.shape))})"
            return _SIMPLE_SPACES.format(arrays=arrays, inputs=inputs, action=action)
    module = inspect.getsource(spaces).split('"""', 2)[2].strip()
    return _ANY_SPACES.format(
        module=module, descriptions=json.dumps([task.observation_space, task.action_space])
    )


def python_source(policy: Policy) -> str:
    header = [
        title(policy),
        "Call act(observation) for each action, and reset() between episodes.",
        "",
        "Inputs:",
    ]
    header += numbered("x", policy.task.observation_names)
    assert isinstance(policy, TreePolicy | NetworkPolicy)
    controller = _formulas(policy) if isinstance(policy, TreePolicy) else _network(policy)
    comments = "\n".join(f"# {line}".rstrip() for line in header)
    return _FILE.format(header=comments, controller=controller, spaces=_spaces(policy.task))
