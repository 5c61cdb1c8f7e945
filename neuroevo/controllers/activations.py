"""The functions that a network's hidden layers may apply. layer.h has the kernels' versions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from neuroevo.codegen import xp as traced_xp
from neuroevo.codegen.flow import read
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.languages import Language
from neuroevo.codegen.opcodes import Slot
from neuroevo.codegen.render import render_expression


class Activation(NamedTuple):
    apply: Callable[[Any, Any], Any]  # takes NumPy or an export's `xp`, and the values
    weight_variance: float  # of a new layer, times its number of inputs

    def spelled(self, language: Language, variable: str) -> str:
        """Renders the function as a source expression over a variable."""
        with Graph().recording():
            result = self.apply(traced_xp, read(Slot(variable)))
        return render_expression(result.node, language)


def _tanh(xp: Any, x: Any) -> Any:
    return xp.tanh(x)


def _relu(xp: Any, x: Any) -> Any:
    """Lets NaN pass through, as the kernels do. C's `fmaxf` would drop it."""
    return xp.where(x < 0.0, 0.0, x)


ACTIVATIONS = {
    "tanh": Activation(_tanh, weight_variance=1),  # LeCun's scale
    "relu": Activation(_relu, weight_variance=2),  # He's
}
