"""A policy's formulas and its action, as a LaTeX file."""

from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.exporters.actions import limits, parts_of
from neuroevo.exporters.source import title
from neuroevo.trees.latex import equation_rows, latex_name, latex_number

_NOTE = (
    "It needs amsmath. a is the action. The functions are protected: x / 0 is 1, and log 0 is 0."
)


def _action_values(task: TaskInfo) -> list[str]:
    """Writes each value of the flat action, as an expression over the named outputs."""
    names = [latex_name(name) for name in task.action_names]
    low, high = limits(task.actions)
    values = []
    for part in parts_of(task.actions):
        if part.kind == "choice":
            largest = rf"\arg\max({', '.join(names[i] for i in part.outputs)})"
            values.append(f"{part.start} + {largest}" if part.start else largest)
        elif part.kind == "sign":
            values += [f"[{names[i]} > 0]" for i in part.outputs]
        else:
            for i in part.outputs:
                output = names[i]
                if part.kind == "round":
                    output = rf"\operatorname{{round}}({output})"
                bounds = f"{latex_number(low[i])}, {latex_number(high[i])}"
                values.append(rf"\operatorname{{clip}}({output}, {bounds})")
    return values


def latex_source(policy: TreePolicy) -> str:
    """Writes an align* block, with a row for each output and then each value of the action."""
    task = policy.task
    rows = equation_rows(zip(policy.tree_names, policy.trees, strict=True), policy.variable_names)
    for index, value in enumerate(_action_values(task)):
        rows.append(f"a_{{{index}}} &= {value}")
    body = " \\\\\n".join(rows)
    return f"% {title(policy)}\n% {_NOTE}\n\\begin{{align*}}\n{body}\n\\end{{align*}}\n"
