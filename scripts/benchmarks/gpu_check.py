"""Runs each GPU check in a process of its own, within one budget of time.

It needs only the standard library.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
BUDGET = 460  # seconds
STEP_LIMIT = 150  # seconds
DESCRIBE = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
MISSING = r"No module named '?(?!neuroevo|benchmarks)[\w.]+'?|needs the \w+ extra"
STEPS = {
    "tests": ["-m", "pytest", "-q", "-m", "gpu", "-p", "no:cacheprovider"],
    **{
        name: ["-m", "benchmarks", name, "--device", "cuda"]
        for name in ("pgpe", "gp", "strategies", "controllers", "warp", "brax", "mjx")
    },
}


def attempt(arguments: list[str], seconds: float) -> dict[str, Any]:
    if seconds < 5:
        return {"status": "skipped", "reason": "out of time"}
    try:
        result = subprocess.run(
            [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return {"status": "failed", "output": f"not finished after {seconds:.0f} s"}
    output = result.stdout + result.stderr
    if not result.returncode:
        last = result.stdout.strip().rpartition("\n")[2]
        return {"status": "passed", "result": json.loads(last) if last.startswith("{") else last}
    missing = re.search(MISSING, output)
    if missing:
        return {"status": "skipped", "reason": missing[0]}
    return {"status": "failed", "output": output[-4000:]}


def main() -> int:
    path = Path(sys.argv[1] if sys.argv[1:] else "gpu_check.json")
    deadline = time.monotonic() + BUDGET
    report = {"gpu": attempt(["-c", DESCRIBE], 60)}
    usable = report["gpu"]["status"] == "passed"
    if not usable:
        report["gpu"] = {"status": "skipped", "reason": "this Python has no torch that sees a GPU"}
    for name, arguments in STEPS.items():
        seconds = min(STEP_LIMIT, deadline - time.monotonic())
        report[name] = attempt(arguments, seconds) if usable else report["gpu"]
        print(f"{name}: {json.dumps(report[name])}", flush=True)
        path.write_text(json.dumps(report, indent=2) + "\n")
    print(f"wrote {path}")
    return int(any(step["status"] == "failed" for step in report.values()))


if __name__ == "__main__":
    sys.exit(main())
