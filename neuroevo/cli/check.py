"""Say whether a task or an MJCF model fuses: what blocks it, or its error and speed."""

import contextlib
import sys
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_json
from neuroevo.settings.fields import Settings, fields_of, option
from neuroevo.system.console import counted, printable

if TYPE_CHECKING:
    from neuroevo.evaluation.check.agreement import Agreement
    from neuroevo.evaluation.check.checking import Findings
    from neuroevo.physics.support.naming import Blocker

MOST_LISTED_ELEMENTS = 12


@dataclass(frozen=True)
class CheckSettings(Settings):
    env_args: dict[str, Any] = option({}, "arguments for the env", "KEY=VALUE")
    states: int = option(
        2000, "states from which to compare a step with MuJoCo's; 0 for none", low=0, high=10**6
    )


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo check ENV|MODEL.xml [options]"
    parser.add_argument("name", metavar="ENV|MODEL.xml", help="a task, or an MJCF file")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_settings("settings", fields_of(CheckSettings).values())


def _print_blocker(blocker: "Blocker") -> None:
    print(printable(f"- {blocker.feature}"))
    if blocker.elements:
        listed = ", ".join(blocker.elements[:MOST_LISTED_ELEMENTS])
        more = len(blocker.elements) - MOST_LISTED_ELEMENTS
        print(printable(f"    at: {listed}" + (f" and {more} more" if more > 0 else "")))
    print(f"    to change: {blocker.remedy}")


def _print_agreement(agreement: "Agreement", period: float | None) -> None:
    print(
        f"Error in qvel after one control step of {period:g} s, from "
        f"{counted(agreement.states, 'state')} that MuJoCo visited under random actions:\n"
        f"  median {agreement.median_error:.1e}, 99% under {agreement.error_at_99_percent:.1e}, "
        f"largest {agreement.largest_error:.1e}"
    )
    if agreement.sensitive:
        print(
            f"  from {counted(agreement.sensitive, 'state')} with a large error, "
            "MuJoCo's own result jumps too if the state is rounded differently"
        )
    if agreement.searched:
        print(
            f"  from {counted(agreement.searched, 'state')} with a large error, MuJoCo finds a "
            "contact by iteration, and keeps other points of it"
        )
    print(
        f"Speed on one core from those states: {agreement.fused_rate:,.0f} steps a second, "
        f"{agreement.fused_rate / agreement.mujoco_rate:.1f} times MuJoCo's "
        f"{agreement.mujoco_rate:,.0f}\n"
        f"  they have {agreement.mean_contacts:.1f} contacts on average; "
        "a policy that makes more, as in a grasp, runs slower"
    )


def _print_findings(findings: "Findings") -> None:
    name = printable(findings.name)
    if findings.fused:
        print(f"{name} fuses.")
    else:
        print(f"{name} does not fuse. It has {counted(len(findings.blockers), 'blocker')}:")
    for blocker in findings.blockers:
        _print_blocker(blocker)
    if findings.blockers and findings.has_model:
        print("Any such change makes another model. --sim mujoco trains this one as it is.")
    if findings.agreement:
        _print_agreement(findings.agreement, findings.control_period)
    if findings.opt_in:
        print("It cuts its solver short, so --sim auto does not fuse it:")
        _print_blocker(findings.opt_in)
    if findings.unreadable_sensors:
        print("These would block a task that reads sensordata:")
    for blocker in findings.unreadable_sensors:
        _print_blocker(blocker)


def run(name: str, json: bool = False, **flags: Any) -> None:
    settings = CheckSettings(**flags)
    from neuroevo.evaluation.check.checking import check

    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        findings = check(name, settings.env_args, settings.states)
    if json:
        print_json({"fused": findings.fused} | asdict(findings))
    else:
        _print_findings(findings)
