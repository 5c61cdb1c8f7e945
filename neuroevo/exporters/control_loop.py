"""What a robot's exports add to its policy: the code from its sensors to its actuators."""

import keyword
import math
import re
from dataclasses import dataclass

import numpy as np

from neuroevo.codegen.graph import Graph
from neuroevo.codegen.languages import C99, PYTHON, Language
from neuroevo.codegen.programs import graph_of
from neuroevo.codegen.render import render_for_reading
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.exporters.source import c_array, number, numbered
from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.formats.schema import OnboardHeader

LARGEST_READING = 1e6  # one beyond this, or NaN, counts as 0
_TAKEN = re.compile(
    r"v\d+|f|np|i|(next_)?memory|observation|action|targets|state|act|reset|control|"
    r"float|int|const|char|double|long|short|void|static|default|switch|case|do|auto|register|"
    r"signed|unsigned|struct|union|enum|extern|typedef|sizeof|volatile|goto|inline|restrict"
)
_POLICY_CONSTANTS = re.compile(
    r"low|high|mean|inverse_deviation|scale|offset|weights\d+|biases\d+|control_period|actuators|"
    r"clip|layer"
)
_SERVO_REMARKS = (
    "Each servo applies kp (target - angle) - kd speed. kd is all the damping of the simulation,",
    "and model_damping is the part of it that the model's joints supply.",
)


@dataclass(frozen=True)
class ControlLoop:
    period: float
    readings: dict[str, int]
    actuators: list[str]
    constants: dict[str, np.ndarray]
    memory: np.ndarray
    observe: Graph
    act: Graph

    def remarks(self) -> list[str]:
        arguments = ", ".join(f"{name}[{size}]" for name, size in self.readings.items())
        return [
            "",
            f"On the robot, call control every {self.period:g} s with {arguments}.",
            "Vectors are in the base's axes. Targets and joint readings are in this order:",
            *numbered("targets", self.actuators),
            *(_SERVO_REMARKS if "model_damping" in self.constants else ()),
        ]


def _name(name: str) -> str:
    if (
        not re.fullmatch(r"[a-z][a-z0-9_]*", name)
        or keyword.iskeyword(name)
        or _TAKEN.fullmatch(name)
    ):
        raise ValueError(f"{name!r} cannot name a reading or a constant")
    return name


def _constant_name(name: str) -> str:
    if _POLICY_CONSTANTS.fullmatch(name):
        raise ValueError(f"an export has a constant {name} of its own")
    return _name(name)


def _numbers(values: list[float]) -> np.ndarray:
    array = np.array(values, np.float32)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ValueError("its constants must be lists of finite numbers")
    return array


def _checked(header: OnboardHeader, task: TaskInfo) -> ControlLoop:
    readings = {_name(name): int(size) for name, size in header["readings"]}
    actuators = list(map(str, header["actuators"]))
    memory = _numbers(header["memory"])
    period = float(header["period"])
    if not 0 < period < math.inf:
        raise ValueError(f"{period} is no control period")
    remembered = {"memory": len(memory)}
    observation = {"observation": task.observations.inputs}
    decided = observation | remembered | {"action": task.actions.outputs}
    results = {"targets": len(actuators), "next_memory": len(memory)}
    return ControlLoop(
        period=period,
        readings=readings,
        actuators=actuators,
        constants={
            _constant_name(name): _numbers(values) for name, values in header["constants"].items()
        },
        memory=memory,
        observe=graph_of(header["observe"], readings | remembered, observation),
        act=graph_of(header["act"], decided, results),
    )


def control_loop(task: TaskInfo) -> ControlLoop | None:
    """Reads and checks a robot's onboard code. Returns None for any other task."""
    if task.onboard is None:
        return None
    try:
        return _checked(task.onboard, task)
    except MALFORMED as error:
        raise UserError(f"the policy's onboard code cannot be exported: {error}") from None


def _body(graph: Graph, language: Language) -> str:
    return "\n".join(f"    {line}" for line in render_for_reading(graph, language))


_PYTHON = '''

CONTROL_PERIOD = {period!r}  # seconds
ACTUATORS = {actuators!a}
{constants}_FIRST_MEMORY = np.array({memory}, f)
_onboard_memory = _FIRST_MEMORY.copy()
_reset_policy = reset


def reset():
    """Call this before the robot starts to move."""
    _reset_policy()
    _onboard_memory[:] = _FIRST_MEMORY


def _reading(values, size):
    """One that is NaN or absurd counts as 0, so that it cannot spoil the memory."""
    values = np.asarray(values, float).reshape(size)
    return np.where(np.abs(values) <= {largest:g}, values, 0).astype(f)


def _observe({names}, memory):
    observation = np.empty({inputs}, f)
{observe}
    return observation


def _targets(observation, action, memory):
    targets = np.empty({outputs}, f)
    next_memory = np.empty_like(memory)
{act}
    return targets, next_memory


def control({names}):
    """The actuators' targets. Call it once every CONTROL_PERIOD."""
    observation = _observe({checked}, _onboard_memory)
    targets, _onboard_memory[:] = _targets(observation, act(observation), _onboard_memory)
    return targets
'''


def _list(values: np.ndarray) -> str:
    return f"[{', '.join(map(number, values))}]"


def python_control(loop: ControlLoop, task: TaskInfo) -> str:
    """Writes the Python control loop, which goes after the policy's `act` and `reset`."""
    return _PYTHON.format(
        period=loop.period,
        actuators=loop.actuators,
        constants="".join(
            f"{name.upper()} = np.array({_list(values)}, f)\n"
            for name, values in loop.constants.items()
        ),
        memory=_list(loop.memory),
        largest=LARGEST_READING,
        names=", ".join(loop.readings),
        checked=", ".join(f"_reading({name}, {size})" for name, size in loop.readings.items()),
        inputs=task.observations.inputs,
        outputs=len(loop.actuators),
        observe=_body(loop.observe, PYTHON),
        act=_body(loop.act, PYTHON),
    )


def _parameters(loop: ControlLoop) -> str:
    return ", ".join(f"const float {name}[{size}]" for name, size in loop.readings.items())


def _c_signature(loop: ControlLoop, prefix: str) -> str:
    targets = f"float targets[{prefix.upper()}_ACTUATORS]"
    return f"void {prefix}_control({prefix}_state *state, {_parameters(loop)}, {targets})"


def c_declarations(loop: ControlLoop, prefix: str) -> str:
    upper = prefix.upper()
    constants = "".join(
        f"extern const float {prefix}_{name}[{len(values)}];\n"
        for name, values in loop.constants.items()
    )
    return (
        f"#define {upper}_CONTROL_PERIOD {number(loop.period)}f /* seconds */\n"
        f"#define {upper}_ACTUATORS {len(loop.actuators)}\n{constants}\n"
        "/* Call this once every period. A reading that is NaN or absurd counts as 0. */\n"
        f"{_c_signature(loop, prefix)};\n\n"
    )


_C = """
{constants}static void {p}_reading(const float *values, int size, float *checked) {{
    for (int i = 0; i < size; i++) {{
        const float value = {p}_without_nan(values[i]);
        checked[i] = fabsf(value) <= {largest}f ? value : 0.0f;
    }}
}}

static void {p}_observe({parameters}, const float *memory, float *observation) {{
{unused}    (void)memory;
{observe}
}}

static void {p}_targets(const float *observation, const float *action, const float *memory,
        float *targets, float *next_memory) {{
    (void)observation, (void)action, (void)memory, (void)next_memory;
{act}
}}

{signature} {{
    float {p}_readings[{total}], observation[{P}_INPUTS], action[{P}_ACTIONS], next_memory[{size}];
{checks}    {p}_observe({checked}, state->onboard, observation);
    {p}_act(state, observation, action);
    {p}_targets(observation, action, state->onboard, targets, next_memory);
    for (int i = 0; i < {memory}; i++) state->onboard[i] = next_memory[i];
}}
"""


def c_reset(loop: ControlLoop) -> str:
    """Writes the lines of PREFIX_reset that reset the onboard memory."""
    return "".join(
        f"    state->onboard[{index}] = {C99.literal(value)};\n"
        for index, value in enumerate(loop.memory)
    )


def c_control(loop: ControlLoop, prefix: str) -> str:
    constants = [f"{c_array(f'{prefix}_{name}', each)}\n" for name, each in loop.constants.items()]
    places = {}
    total = 0
    for name, size in loop.readings.items():
        places[name] = f"{prefix}_readings + {total}"
        total += size
    return _C.format(
        p=prefix,
        P=prefix.upper(),
        constants="".join(constants),
        largest=number(LARGEST_READING),
        parameters=_parameters(loop),
        unused="".join(f"    (void){name};\n" for name in loop.readings),
        observe=_body(loop.observe, C99),
        act=_body(loop.act, C99),
        signature=_c_signature(loop, prefix),
        total=total,
        size=len(loop.memory) or 1,
        memory=len(loop.memory),
        checks="".join(
            f"    {prefix}_reading({name}, {size}, {places[name]});\n"
            for name, size in loop.readings.items()
        ),
        checked=", ".join(places.values()),
    )
