"""The shipped policies and results/ are what the presets make."""

import json
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

import neuroevo
from evidence import jobs, records
from evidence.page import write_page
from evidence.zoo import write_zoo
from neuroevo.controllers.policy_file import shipped_policies
from support.helpers import ROOT
from support.mujoco_envs import needs


def marks(name):
    extra = {"brax": "brax", "lunarlander": "Box2D"}.get(name.partition("-")[0])
    if extra:
        return [*needs(extra), pytest.mark.exhaustive] if extra == "brax" else needs(extra)
    if name in ("humanoid-standup", "ant-formula", "walker2d-formula"):  # the longest to play
        return [pytest.mark.exhaustive]
    return [] if name.removesuffix("-formula") in jobs.CLASSIC else [pytest.mark.slow]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=marks(name)) for name in shipped_policies()]
)
@pytest.mark.slow
def test_each_shipped_policy_scores_as_recorded(name, cli):
    """Gaits are chaotic, so another processor's rounding may change an episode."""
    policy = neuroevo.load(name)
    batched = name.startswith("brax")  # whose rounding also changes with the batch
    scores = json.loads(cli("replay", name, "--episodes", 100 if batched else 5, "--json").out)
    if batched:
        assert scores["mean"] == pytest.approx(policy.details["score"], rel=0.1)
    else:
        assert statistics.median(scores["returns"]) == pytest.approx(
            policy.details["median_of_first_5"], rel=0.1
        )
    assert policy.details["command"].startswith(f"neuroevo train {policy.task.env}")
    assert name.endswith("-formula") == (
        policy.details.get("origin") in ("evolved", "distilled", "pruned")
    )


def test_the_shipped_policies_are_small():
    assert sum(path.stat().st_size for path in shipped_policies().values()) < 5e6
    for name in {f"{task}-formula" for task in jobs.SCORED} & shipped_policies().keys():
        assert max(map(len, neuroevo.load(name).trees)) <= 25


def test_the_results_come_from_todays_presets(monkeypatch):
    monkeypatch.chdir(ROOT)
    recorded = [json.loads(line)["name"] for line in records.RECORDS.read_text().splitlines()]
    assert sorted(records.read_records(jobs.all_jobs())) == sorted(recorded), "run scripts/results"


def test_the_record_of_a_run_that_is_no_longer_reported_is_deleted():
    Path("results").mkdir()
    kept, retired = (jobs.Job("scores/cartpole/network", seed, "CartPole-v1") for seed in (0, 1))
    for job in (kept, retired):
        records.add_record({"name": job.name, "fingerprint": job.fingerprint})
    records.keep_records_of([kept])
    assert list(records.read_records([kept, retired])) == [kept.name]


@pytest.mark.slow
def test_a_job_is_recorded_and_shipped_and_a_changed_one_is_done_again():
    for folder in ("results", "policies"):
        Path(folder).mkdir()
    job = jobs.Job("scores/cartpole/network", 0, "CartPole-v1")
    changed = replace(job, flags="--sigma 1")
    record = records.run_job(job)
    records.add_record(record)
    assert record["mean"] > 475
    assert records.run_job(job) == record  # it finds the run finished
    assert records.read_records([job]) == {job.name: record} and not records.read_records([changed])
    write_zoo([job], {job.name: record})
    write_page(jobs.all_jobs(), {job.name: record})
    assert neuroevo.load("policies/cartpole.safetensors").details["score"] == record["mean"]
    assert (
        f"| CartPole-v1 | pgpe, linear | {record['mean']:.1f} |"
        in Path("results/README.md").read_text()
    )
