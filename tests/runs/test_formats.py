"""Stored files follow their schema, and those of any earlier version are brought up to date."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
import safetensors

import neuroevo
from neuroevo import UserError
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.formats import schema
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.formats.container import read_container
from neuroevo.runs.formats.migrations import MIGRATIONS
from neuroevo.runs.formats.schema import Stored
from support.helpers import ROOT, untimed
from support.nets import small_mlp

FORMAT_1 = ROOT / "tests/fixtures/format1"
ENVELOPE = {"kind", "format_version", "crc32"}


def header_on_disk(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["neuroevo"])


def key_paths(value, path=""):
    """The path of every key in nested JSON. A list's items all have the list's path."""
    paths = set()
    if isinstance(value, dict):
        for name, item in value.items():
            paths |= {f"{path}/{name}"} | key_paths(item, f"{path}/{name}")
    elif isinstance(value, list):
        for item in value:
            paths |= key_paths(item, path)
    return paths


def raise_the_version(monkeypatch):
    """As a later release would. Its migrations each leave a mark."""

    def policy(content):
        # Format 1 gives every controller a capacity, so this shows that its migration came first.
        details = content.header["details"] | {"had": sorted(content.header["controller"])}
        return Stored(content.arrays, content.header | {"details": details})

    def checkpoint(content):
        row = content.header["row"] | {"islands": len(content.header["islands"])}
        return Stored(content.arrays, content.header | {"row": row})

    def config(content):
        return Stored(content.arrays, content.header | {"log_every": 7})

    step = {"policy": policy, "checkpoint": checkpoint, "config": config}
    monkeypatch.setitem(MIGRATIONS, schema.FORMAT_VERSION, step)
    monkeypatch.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)


@pytest.mark.parametrize("version", [1, schema.FORMAT_VERSION])
def test_a_later_release_opens_a_run_through_every_migration(version, monkeypatch):
    run = Path(shutil.copytree(FORMAT_1 / "islands", "run"))
    if version > 1:
        neuroevo.resume(run, generations=5, quiet=True)
    assert header_on_disk(run / "checkpoint.safetensors")["format_version"] == version
    assert header_on_disk(run / "last.safetensors")["format_version"] == version
    action = neuroevo.load(run / "last.safetensors")([1, 0, 0])
    expected = neuroevo.resume(shutil.copytree(run, "copy"), generations=8, quiet=True).last_row

    raise_the_version(monkeypatch)
    policy = neuroevo.load(run / "last.safetensors")
    assert policy.details["had"] == ["hidden", "inputs", "kind", "outputs"]
    assert policy([1, 0, 0]) == action
    assert Checkpoint.load(run).row["islands"] == 3
    assert read_config(run / "config.toml")["log_every"] == 7

    row = neuroevo.resume(run, generations=8, quiet=True).last_row
    assert untimed(row) == untimed(expected)
    assert "islands" not in Checkpoint.load(run).row  # a current file is not migrated again


@pytest.mark.parametrize(
    "read",
    [neuroevo.load, Checkpoint.load, lambda run: read_config(run / "config.toml")],
    ids=["policy", "checkpoint", "config"],
)
def test_a_file_of_a_later_release_is_refused(read, train, monkeypatch):
    with monkeypatch.context() as later:
        raise_the_version(later)
        run = train(generations=1)
    with pytest.raises(UserError, match=f"version {schema.FORMAT_VERSION + 1}, .*upgrade neuroevo"):
        read(run.path)


@pytest.mark.parametrize("name", ["pgpe", "cmaes", "ga-aging", "islands", "gp-islands", "init"])
def test_a_migrated_checkpoint_is_laid_out_as_a_new_one(name):
    old = FORMAT_1 / name
    start = {"init": old} if name == "init" else {}  # the policy that it began from is gone
    run = neuroevo.train(config=old / "config.toml", quiet=True, **start)
    migrated = read_container(old / "checkpoint.safetensors", "checkpoint")
    new = read_container(run.path / "checkpoint.safetensors", "checkpoint")
    assert migrated.header["row"].keys() <= new.header["row"].keys()
    older = {"settings": None, "row": migrated.header["row"]}
    assert key_paths(migrated.header) == key_paths(new.header | older)

    def layout(arrays):
        """A front may have any number of policies."""
        return {(re.sub(r"policy\d+", "policy", key), each.dtype) for key, each in arrays.items()}

    assert layout(migrated.arrays) == layout(new.arrays)


def assert_is_a_policy(header, size):
    assert header.keys() == schema.PolicyHeader.__required_keys__
    assert header["task"].keys() == schema.TaskHeader.__required_keys__
    assert size in schema.ControllerHeader.__optional_keys__
    assert header["controller"].keys() == schema.ControllerHeader.__required_keys__ | {size}


@pytest.mark.parametrize(
    ("policy", "size"), [("mlp", "hidden"), ("tree", "capacity"), ("module", "parameters")]
)
@pytest.mark.slow
def test_written_headers_have_exactly_the_schemas_keys(policy, size, train):
    if policy == "module":
        policy = small_mlp(3, 1)
    run = train(policy=policy, islands=2, init=train(policy=policy, generations=1))

    best = header_on_disk(run.path / "best.safetensors")
    assert best.keys() >= ENVELOPE
    assert_is_a_policy({key: best[key] for key in best.keys() - ENVELOPE}, size)

    checkpoint = header_on_disk(run.path / "checkpoint.safetensors")
    assert checkpoint.keys() == ENVELOPE | schema.CheckpointHeader.__required_keys__
    assert_is_a_policy(checkpoint["start"], size)
    assert len(checkpoint["islands"]) == 2
    for island in checkpoint["islands"]:
        assert island.keys() == schema.IslandHeader.__required_keys__
        assert island["standing"].keys() == schema.StagnationHeader.__required_keys__
        assert_is_a_policy(island["policies"][-1], size)

    config = tomllib.loads((run.path / "config.toml").read_text())
    versions = {file["format_version"] for file in (best, checkpoint, config)}
    assert versions == {schema.FORMAT_VERSION}
