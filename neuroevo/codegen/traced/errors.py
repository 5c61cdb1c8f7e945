"""Says which line of a task cannot be traced, and what to write in its place."""

import re
import traceback
from pathlib import Path
from typing import NamedTuple

from neuroevo.system.user_code import is_user_code

LISTED = "use the functions that docs/equations.md lists"


class TraceError(TypeError):
    """`cause` follows the line that is at fault, as a sentence's predicate."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"it {cause}; {remedy}")
        self.cause = cause
        self.remedy = remedy


class Untraceable(NamedTuple):
    cause: str  # with the file, the line's number and its text
    remedy: str


BRANCH = "branches on a value that differs between worlds"
CONVERSION = "makes a Python number of a value that differs between worlds"
HANDING = "hands a value that differs between worlds to code that cannot be traced"
INDEXING = "indexes or counts by a value that differs between worlds"

# By the cause, the remedies for what a line may hold. The first that matches is given.
_REMEDIES = {
    BRANCH: (
        (r"\bwhile\b", "loop a fixed number of times, and hold the result with np.where"),
        (r"\bassert\b", "remove it, or end the episode by a condition"),
        (r"(?<![.\w])(max|min|sorted)\(", "write np.maximum(a, b), np.minimum(a, b) or np.clip"),
        (r"\bif\b", "write np.where(condition, a, b), with & and | for `and` and `or`"),
        (r"\bbool\(", "leave out bool()"),
        (r"\b(and|or|not|any|all)\b|[<>]=?[^<>]+[<>]", "write (a < b) & (b < c), |, ~ or np.any"),
    ),
    CONVERSION: (
        (r"\bmath\.", "write np. in place of math., and np.arctan2 for atan2"),
        (r"\bfloat\d*\(", "leave out float()"),
        (r"\bint\(", "write np.trunc(x) or np.floor(x) in place of int(x)"),
        (r"\]\s*[-+*/]?=[^=]", "assign to an array of floats, from np.zeros or np.array"),
    ),
    HANDING: (
        (r"\b(float|int|bool_?)\d*\(", "leave out the conversion, or write x.astype(int)"),
        (r"\barray\(", "import NumPy at the top of the file"),
        (r"\]\s*[-+*/]?=[^=]", "assign to an array of floats, from np.zeros or np.array"),
        (r"[\w)\]]\[", "write np.take(table, index) in place of table[index]"),
    ),
    INDEXING: ((r"\[[^\]]*:", "write table[start + np.arange(3)] in place of a slice"),),
}


def explain(error: BaseException, module: str = "np") -> Untraceable:
    """Finds the user's own line behind an error of tracing. `module` is their name for NumPy."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_user_code(Path(frame.filename))]
    outside = [frame for frame in frames if "neuroevo" not in Path(frame.filename).parts]
    frame = (own or outside or frames)[-1]
    line = frame.line or ""
    place = f"line {frame.lineno} of {Path(frame.filename).name}" + (line and f", `{line:.120}`,")

    library = re.search(r"-packages[/\\](\w+)", outside[-1].filename) if outside else None
    if library and library[1] != "numpy" and outside[-1] is not frame:
        return Untraceable(f"{place} calls {library[1]}, which cannot be traced", LISTED)
    error = error.__cause__ or error  # NumPy wraps the error of a conversion
    if not isinstance(error, TraceError):
        return Untraceable(f"{place} cannot be traced ({error})", LISTED)
    fitting = (text for pattern, text in _REMEDIES.get(error.cause, ()) if re.search(pattern, line))
    remedy = next(fitting, error.remedy).replace("np.", f"{module}.")
    return Untraceable(f"{place} {error.cause}", remedy)
