"""A Python file that needs only NumPy."""

import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo.codegen.languages import PYTHON
from neuroevo.controllers import spaces
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.memory import MEMORY_LIMIT
from neuroevo.controllers.network import NetworkPolicy
from neuroevo.controllers.normalizer import INPUT_CLIP
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.exporters.actions import limits
from neuroevo.exporters.control_loop import control_loop, python_control
from neuroevo.exporters.source import assignments, number, numbered, title, used_functions, wrapped
from neuroevo.trees.functions import Function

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


def _activation(x):
    return {activation}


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

_FORMULAS_WITH_MEMORY = '''{functions}
memory = np.zeros({memory}, f)


def reset():
    """Call this between episodes."""
    memory[:] = 0


def _outputs(x):
    y = np.empty({outputs} + {memory}, f)
{statements}
    memory[:] = {next_memory}
    return y[:{outputs}]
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


def _array(name: str, values: np.ndarray) -> str:
    shape = f".reshape{values.shape}" if values.ndim > 1 else ""
    return f"{name} = np.array([\n{wrapped(map(number, values.flat), '    ')}\n], f){shape}\n"


def _remembered(values: str) -> str:
    """Writes the source of `controllers.memory.remembered`, applied to these values."""
    return f"np.where(abs({values}) < {MEMORY_LIMIT}, {values}, 0)"


def _network(policy: NetworkPolicy) -> str:
    arrays = {"MEAN": policy.normalizer[0], "INVERSE_DEVIATION": policy.normalizer[1]}
    memory = policy.controller.memory
    lines = []
    for depth, layer in enumerate(policy.layers):
        arrays |= {f"WEIGHTS{depth}": layer[:-1], f"BIASES{depth}": layer[-1]}
        remembers = memory and depth == 0
        inputs = "np.concatenate([x, _memory])" if remembers else "x"
        total = f"{inputs} @ WEIGHTS{depth} + BIASES{depth}"
        if depth == len(policy.layers) - 1:
            lines.append(f"    return ({total}) * SCALE + OFFSET")
        elif remembers:
            lines.append(f"    x = _activation({total})")
            lines.append(f"    _memory[:] = {_remembered('x')}")
        else:
            lines.append(f"    x = _activation({total})")
    arrays |= {"SCALE": policy.scale, "OFFSET": policy.offset}
    return _NETWORK.format(
        arrays="".join(_array(name, values) for name, values in arrays.items()),
        memory=memory,
        activation=policy.activation.spelled(PYTHON, "x"),
        clip=INPUT_CLIP,
        layers="\n".join(lines),
    )


def _function(function: Function) -> str:
    parameters = ", ".join(function.parameters)
    return f"\ndef _{function.name}({parameters}):\n    return f({function.spelled(PYTHON)})\n\n"


def _formulas(policy: TreePolicy) -> str:
    lines = []
    for line in assignments(policy, PYTHON, "_"):
        if line.remark:
            lines.append(f"    # {line.remark}")
        lines.append(f"    {line.target} = {line.value}")
    template = _FORMULAS_WITH_MEMORY if policy.controller.memory else _FORMULAS
    return template.format(
        functions="".join(_function(function) for function in used_functions(policy.trees)),
        outputs=policy.controller.outputs,
        memory=policy.controller.memory,
        next_memory=_remembered(f"y[{policy.controller.outputs}:]"),
        statements="\n".join(lines),
    )


# Each function takes a policy of its class, and gives the source of reset() and _outputs(x).
_CONTROLLERS: dict[type[Policy], Callable[[Any], str]] = {
    NetworkPolicy: _network,
    TreePolicy: _formulas,
}


def _spaces(task: TaskInfo) -> str:
    """Writes the source of _inputs(observation) and _action(y).

    The usual spaces take a line each. For the rest, the file gets a copy of neuroevo's own code.
    """
    actions = task.actions
    inputs = task.observations.inputs
    if task.observation_space["type"] == "Box":
        if isinstance(actions, spaces.Choices) and task.action_space["type"] == "Discrete":
            action = f"{int(actions.starts[0])} + int(y.argmax())"
            return _SIMPLE_SPACES.format(arrays="", inputs=inputs, action=action)
        if type(actions) is spaces.Box and actions.dtype == np.float32:
            low, high = limits(actions)
            arrays = _array("LOW", low) + _array("HIGH", high) + "\n"
            action = f"np.clip(y, LOW, HIGH).reshape({tuple(map(int, actions.shape))})"
            return _SIMPLE_SPACES.format(arrays=arrays, inputs=inputs, action=action)

    after_docstring = inspect.getsource(spaces).split('"""', 2)[2]
    descriptions = json.dumps([task.observation_space, task.action_space])
    return _ANY_SPACES.format(module=after_docstring.strip(), descriptions=descriptions)


def python_source(policy: Policy) -> str:
    header = [
        title(policy),
        "Call act(observation) for each action, and reset() between episodes.",
        "",
        "Inputs:",
        *numbered("x", policy.task.observation_names),
    ]
    loop = control_loop(policy.task)
    if loop:
        header += loop.remarks()
    source = _FILE.format(
        header="\n".join(f"# {line}".rstrip() for line in header),
        controller=_CONTROLLERS[type(policy)](policy),
        spaces=_spaces(policy.task),
    )
    return source + python_control(loop, policy.task) if loop else source
