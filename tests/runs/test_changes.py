"""Files that change under a run: its task's sources, its folder and what is in that."""

import json
import re
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

import neuroevo
from neuroevo.runs.metrics import read_metrics
from support.helpers import outcome

PENDULUM_XML = Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"
ENV = """
import gymnasium as gym
import pay
from support.toy_envs import Toy

class Paid(Toy):
    action_space = gym.spaces.Box(-1, %s, (1,))

    def reward(self, action):
        return pay.PER_STEP
"""


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.slow
def test_a_changed_model_is_scored_again_and_the_old_best_is_kept(cli):
    shutil.copy(PENDULUM_XML, "robot.xml")
    cli("train", "InvertedPendulum-v5", "--env-args", "xml_file=./robot.xml", "--out", "run")
    assert neuroevo.load("run").details["eval_return"] == 1000
    assert "changed" not in cli("replay", "run", "--episodes", 1).err

    edit("robot.xml", 'gear="100"', 'gear="-100"')
    assert "robot.xml has changed since" in cli("replay", "run", "--episodes", 1).err
    done = len(read_metrics(Path("run")))
    result = cli("resume", "run", "--generations", done)
    assert (
        "robot.xml has changed since this run was saved; its best policy scored 1000" in result.err
    )
    assert neuroevo.load("run").details["eval_return"] < 20
    (old,) = Path("run/kept").glob("best-*")
    assert neuroevo.load(old).details["eval_return"] == 1000
    assert "changed" not in cli("resume", "run", "--generations", done + 1).err


@pytest.mark.slow
def test_a_change_in_an_imported_module_is_seen_and_changed_spaces_are_refused(start):
    def run(*arguments):
        process = start(*arguments, "--threads", 1)
        return process.communicate()[1], process.returncode

    Path("paid.py").write_text(ENV % 1)
    Path("pay.py").write_text("PER_STEP = 5.0\n")
    run("train", "paid.py:Paid", "--generations", 5, "--population", 4, "--out", "run")
    edit("pay.py", "5.0", "0.25")
    assert "pay.py has changed" in run("resume", "run", "--generations", 6)[0]
    assert neuroevo.load("run").details["eval_return"] == 2.5
    Path("paid.py").write_text(ENV % 2.5)
    err, status = run("resume", "run", "--generations", 7)
    assert status == 2 and "action space has changed" in err and "high was 1.0 and is 2.5" in err


@pytest.mark.parametrize("moved", [True, False])
def test_a_run_whose_folder_is_taken_leaves_the_new_owner_alone(moved, train):
    theirs = []

    def replace_the_folder(row):
        if row["generation"] == 2:
            shutil.move("run", "moved") if moved else shutil.rmtree("run")
            train("CartPole-v1", out="run")
            theirs.append({file: file.read_bytes() for file in Path("run").rglob("*.*")})

    with pytest.raises(neuroevo.TrainingError, match="run was moved or deleted"):
        train(out="run", callbacks=replace_the_folder, checkpoint_every=0)
    assert theirs == [{file: file.read_bytes() for file in Path("run").rglob("*.*")}]
    if moved:
        assert outcome(neuroevo.resume("moved", quiet=True)) == outcome(train())


@pytest.mark.parametrize("harm", ["damage", "remove", "remove both"])
@pytest.mark.slow
def test_a_lost_checkpoint_costs_nothing(harm, train, cli):
    expected = outcome(train(generations=8))
    train(generations=4, out="run")
    run = neuroevo.resume("run", generations=6, quiet=True)
    best = (run.path / "best.safetensors").read_bytes()
    metrics = (run.path / "metrics.jsonl").read_bytes()
    checkpoint = run.path / "checkpoint.safetensors"
    if harm == "damage":
        checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    else:
        checkpoint.unlink()
    if harm == "remove both":
        (run.path / "checkpoint-previous.safetensors").unlink()

    err = cli("resume", "run", "--generations", 4).err
    assert ("checkpoint-previous" in err) == (harm != "remove both")
    files = [file.read_bytes() for file in run.path.rglob("*") if file.is_file()]
    assert best in files and metrics in files
    cli("resume", "run", "--generations", 8)
    assert outcome("run") == expected


def test_a_deleted_row_doubles_no_generation(train):
    metrics = train(out="run").path / "metrics.jsonl"
    first, _, *rest = metrics.read_text().splitlines(keepends=True)
    metrics.write_text("".join([first, *rest]))
    history = neuroevo.resume("run", generations=6, quiet=True).history
    assert [row["generation"] for row in history] == [1, 3, 4, 5, 6]


@pytest.mark.parametrize("algo", ["pgpe", pytest.param("gp", marks=pytest.mark.slow)])
def test_edited_env_arguments_are_scored_again_and_compare_agrees(algo, train):
    easy = train(algo=algo, env_args={"g": 1}, out="run", test_episodes=2).summary["eval_return"]
    edit("run/config.toml", "g = 1\n", "g = 12\n")
    for generations in (4, 8):
        run = neuroevo.resume("run", generations=generations, quiet=True)
        best = run.summary["eval_return"]
        assert best < easy - 100
        assert neuroevo.compare(run).groups[0]["best_median"] == best
    for file in Path("run").glob("front/*"):
        assert neuroevo.load(file).task.env_args == {"g": 12}
    fresh = train(algo=algo, env_args={"g": 12}, generations=8, seed=1, test_episodes=2)
    assert len(neuroevo.compare(run, fresh).groups) == 2


@pytest.mark.slow
def test_a_moved_model_is_named_again_as_the_error_says(cli):
    shutil.copy(PENDULUM_XML, "robot.xml")
    start = ("train", "InvertedPendulum-v5", "--env-args", "xml_file=./robot.xml")
    cli(*start, "--generations", 2, "--test-episodes", 0, "--out", "run")
    cli(*start, "--generations", 3, "--test-episodes", 0, "--out", "whole")
    shutil.move("robot.xml", "moved.xml")
    assert "neuroevo resume run --env-args xml_file=NEW_PATH" in cli("resume", "run", status=2).err
    assert "absent.xml" in cli("resume", "run", "--env-args", "xml_file=absent.xml", status=2).err
    assert "cannot change" in cli("resume", "run", "--env-args", "frame_skip=9", status=2).err
    result = cli("resume", "run", "--env-args", "xml_file=./moved.xml", "--generations", 3)
    assert "warning" not in result.err
    assert outcome("run")[0] == outcome("whole")[0]
    cli("replay", "run", "--episodes", 1)


@pytest.mark.parametrize("digit", [b"7", b"0", b"1"])
def test_a_checkpoint_with_a_damaged_version_gives_way_to_the_one_before(digit, train):
    expected = outcome(train(generations=6))
    checkpoint = train(out="run", checkpoint_every=0).path / "checkpoint.safetensors"
    content, count = re.subn(
        rb'(format_version\\": )\d', rb"\g<1>" + digit, checkpoint.read_bytes()
    )
    assert count == 1
    checkpoint.write_bytes(content)
    assert outcome(neuroevo.resume("run", generations=6, quiet=True)) == expected


def test_an_edited_config_gets_a_warning(train, cli):
    train(out="run", sigma=0.25)
    assert "config.toml" not in cli("resume", "run", "--generations", 5).err
    edit("run/config.toml", "sigma = 0.25", "sigma = 0.5")
    assert "config.toml has another --sigma" in cli("resume", "run", "--generations", 6).err


def test_a_bare_model_name_says_which_file_it_means(cli):
    shutil.copy(PENDULUM_XML, "inverted_pendulum.xml")
    arguments = ("--env-args", "xml_file=inverted_pendulum.xml", "--states", 0, "--json")
    result = cli("check", "InvertedPendulum-v5", *arguments)
    assert json.loads(result.out)["fused"]
    edit("inverted_pendulum.xml", 'gear="100"', 'gear="50"')
    result = cli("check", "InvertedPendulum-v5", *arguments, status=2)
    assert (
        str(PENDULUM_XML) in result.err
        and str(Path("inverted_pendulum.xml").resolve()) in result.err
    )
