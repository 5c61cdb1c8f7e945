"""Many ranks give the run that one rank gives, and survive each other's deaths."""

import os
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import torch.distributed as dist

import neuroevo
from neuroevo import TrainingError, UserError
from neuroevo.cli import main
from neuroevo.controllers.policy_file import settings_of
from neuroevo.parallel import failure_detection, wire
from neuroevo.parallel.layout import Layout
from neuroevo.parallel.local import local_process_group
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.settings.resolve import new_config
from neuroevo.tasks.catalog import open_task
from neuroevo.training.startup import plan
from neuroevo.training.startup.request import OwnObjects
from support.helpers import TOYS, few_in_ci, outcome, rows_written, wait_until
from support.toy_envs import Toy

ISLANDS = {
    "islands": 4,
    "migration_every": 2,
    "migrants": 2,
    "adoption": "better",
    "restart_after": 4,
    "generations": 9,
}
LONG = shlex.split(
    "train Pendulum-v1 --islands 4 --population 32 --migration-every 3 --generations 201 "
    "--checkpoint-every 0.05 --eval-episodes 8 --rank-timeout 60"
)
TORCHRUN = (
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--monitor-interval",
    "0.05",
    "--rdzv-backend",
    "c10d",
)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The outcome of the long run on one rank."""
    folder = tmp_path_factory.mktemp("alone") / "run"
    assert main([*LONG, "--out", str(folder)]) == 0
    return outcome(folder)


def test_messages_survive_the_wire():
    message = {
        "a": [np.arange(6, dtype=np.int16).reshape(2, 3), b"\n\0", -np.inf],
        "b\n": {"c": np.zeros((0, 2)), "d": np.array(7)},
    }
    assert repr(wire.decode(wire.encode(message))) == repr(message)


@pytest.mark.parametrize("islands", [1, 2, 5])
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_every_member_is_played_once_and_every_island_spoken_for_once(islands, ranks):
    layouts = [Layout(islands, ranks, rank) for rank in range(ranks)]
    played = [
        (island, member)
        for layout in layouts
        for island in layout.held
        for member in range(10)[layout.share(island, 10)]
    ]
    assert played == [(island, member) for island in range(islands) for member in range(10)]
    assert [island for layout in layouts if layout.is_leader for island in layout.held] == list(
        range(islands)
    )


@pytest.mark.slow
@pytest.mark.parametrize("algo", few_in_ci(["pgpe", "openes", "gp"], ["gp"]))
def test_any_number_of_ranks_gives_the_same_bits(algo, train):
    expected = outcome(train(algo=algo, **ISLANDS))
    assert sum(row.get("migrations", 0) for row in expected[0]) > 0
    assert outcome(train(algo=algo, processes=2, **ISLANDS)) == expected
    half = train(algo=algo, processes=3, **ISLANDS | {"generations": 5})
    assert (
        outcome(neuroevo.resume(half.path, generations=9, processes=2 if algo == "gp" else 1))
        == expected
    )
    assert outcome(train(algo=algo, processes=2)) == outcome(train(algo=algo))


@pytest.mark.slow
def test_three_ranks_share_two_islands_of_a_scripts_own_env_and_stop_together(train):
    settings = ISLANDS | {
        "islands": 2,
        "population": 4,
        "threads": 1,
        "callbacks": lambda row: row["generation"] == 5,
    }
    runs = [train(lambda: Toy(gain=3.0), processes=processes, **settings) for processes in (1, 3)]
    assert outcome(runs[0]) == outcome(runs[1]) and len(runs[1].history) == 5


@pytest.mark.slow
def test_a_sharded_population_sends_no_parameters_and_listens_on_loopback(train, monkeypatch):
    sizes = []
    addresses = set()
    exchange = ProcessGroup._exchange

    def measured_exchange(group, message):
        sizes.append(len(message))
        return exchange(group, message)

    monkeypatch.setattr(ProcessGroup, "_exchange", measured_exchange)

    def look(row):
        for process in (psutil.Process(), *psutil.Process().children()):
            addresses.update(
                each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"
            )

    train(hidden=(64, 64), processes=2, callbacks=look)
    assert max(sizes) < 4000 and addresses == {"127.0.0.1"}  # one genome is 17,924 bytes


@pytest.mark.slow
def test_ranks_leave_the_callers_process_group_alone_and_need_no_interfaces_name(
    train, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "no-such-interface")
        assert outcome(train(processes=2)) == outcome(train())
        dist.barrier()
        assert dist.get_world_size() == 1
    finally:
        dist.destroy_process_group()


@pytest.mark.slow
def test_rank_0_notices_a_death_that_gloo_does_not_report(monkeypatch):
    def die_with_connections_open(group):
        if os.fork():
            os._exit(9)
        time.sleep(8)  # the child holds the sockets
        os._exit(0)

    monkeypatch.setattr(failure_detection, "CAN_CLOSE_CONNECTIONS", False)
    death = pytest.raises(TrainingError, match="rank 1, which has probably died")
    with local_process_group(2, 5, die_with_connections_open) as group, death:
        group.barrier()


@pytest.mark.slow
def test_an_env_that_fails_on_any_rank_stops_all_with_its_error(train):
    settings = {
        "env_args": {"flag": Path("flag").absolute(), "how": "raise"},
        "population": 4,
        "islands": 2,
    }
    expected = outcome(train(f"{TOYS}:Doomed", **settings))
    before = psutil.Process().children()
    with pytest.raises(TrainingError, match="the gearbox seized"):
        train(
            f"{TOYS}:Doomed",
            out="run",
            processes=2,
            callbacks=lambda row: row["generation"] == 2 and Path("flag").touch(),
            **settings,
        )
    assert psutil.Process().children() == before
    assert Checkpoint.load(Path("run")).row["generation"] == 2
    Path("flag").unlink()
    assert outcome(neuroevo.resume("run", processes=1)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        (0, signal.SIGINT, 130, "resume"),
        (1, signal.SIGTERM, 143, "resume"),
        (1, signal.SIGKILL, 1, "rank 1, which has probably died"),
        pytest.param(
            1, signal.SIGSTOP, 1, "no word from rank 1 in 8 s", marks=pytest.mark.exhaustive
        ),
    ],
)
def test_a_signal_to_one_rank_ends_all_and_loses_nothing(
    victim, number, status, message, alone, cli, start
):
    process = start(*LONG, "--processes", 2, "--rank-timeout", 8, "--out", "run")
    wait_until(lambda: rows_written("run") >= 5)
    ranks = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
    ranks[victim].send_signal(number)
    _, err = process.communicate(timeout=60)
    assert process.returncode == status
    assert message in err
    assert "Traceback" not in err
    assert not ranks[1].is_running()
    cli("resume", "run", "--processes", 1)
    assert outcome("run") == alone


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def torchrun():
    agents = []

    def begin(*arguments, prefix=(), interface="lo", address="127.0.0.1"):
        command = [*prefix, *TORCHRUN, "--local-addr", address, *arguments]
        with Path(f"agent{len(agents)}.log").open("w") as log:
            agents.append(
                psutil.Popen(
                    list(map(str, command)),
                    env=os.environ | {"GLOO_SOCKET_IFNAME": interface},
                    stdout=log,
                    stderr=log,
                )
            )
        return agents[-1]

    yield begin
    for agent in agents:
        if agent.poll() is None:
            for process in (*agent.children(recursive=True), agent):
                process.kill()
        agent.wait()


def one_node(ranks):
    return (
        "--nproc-per-node",
        ranks,
        "--rdzv-endpoint",
        f"127.0.0.1:{free_port()}",
        "--rdzv-id",
        "job",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "trial", [0, *(pytest.param(trial, marks=pytest.mark.exhaustive) for trial in range(1, 20))]
)
def test_torchrun_carries_on_after_kill_9(trial, alone, torchrun):
    generator = random.Random(trial)
    agent = torchrun(*one_node(2), "--max-restarts", 3, "-m", "neuroevo", *LONG, "--out", "run")
    goal = generator.randint(-40, 150)  # before the first generation in a fifth of the trials
    wait_until(lambda: len(agent.children()) == 2 and rows_written("run") >= goal)
    time.sleep(generator.uniform(0, 0.01 if goal > 0 else 2))
    generator.choice(agent.children()).kill()
    assert agent.wait(150) == 0, Path("agent0.log").read_text()
    assert outcome("run") == alone


@pytest.mark.slow
def test_ranks_with_different_settings_are_refused(torchrun):
    Path("script.py").write_text(
        "import os, neuroevo\nneuroevo.train('CartPole-v1', seed=os.environ['RANK'], out='run')"
    )
    assert torchrun(*one_node(2), "script.py").wait(100) != 0
    assert "differ in --seed: rank 0 has 0 and rank 1 has 1" in Path("agent0.log").read_text()
    assert not Path("run").exists()


def test_torchrun_needs_a_named_folder(cli, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    assert "--out" in cli("train", "CartPole-v1", status=2).err


def test_more_ranks_than_gpus_are_refused(monkeypatch):
    for name, value in {"is_available": True, "device_count": 2, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    with pytest.raises(
        UserError, match="3 ranks on this machine need a GPU each, and --device cuda has 2"
    ):
        plan.plan_run(
            new_config({"env": "CartPole-v1", "device": "cuda"}, {}, settings_of),
            open_task("CartPole-v1", {}, None),
            ProcessGroup(0, 3, 0, 3),
            OwnObjects(),
        )


@pytest.fixture
def two_hosts():
    """Two network namespaces joined by a cable, as the prefix that runs a program in each."""
    names = [f"neuroevo{os.getpid()}{side}" for side in "ab"]
    if (
        not shutil.which("ip")
        or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode
    ):
        pytest.skip("needs iproute2 and the right to make network namespaces")
    try:
        commands = [
            f"netns add {names[1]}",
            f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}",
        ]
        for index, name in enumerate(names, 1):
            commands += [
                f"-n {name} addr add 10.77.0.{index}/24 dev cable",
                f"-n {name} link set cable up",
                f"-n {name} link set lo up",
            ]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "del", name])


@pytest.mark.slow
@pytest.mark.parametrize("shared_disk", few_in_ci([False, True], [False]))
def test_two_nodes_finish_though_the_second_is_replaced(
    shared_disk, two_hosts, alone, torchrun, monkeypatch
):
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")  # see docs/parallel.md

    def node(index):
        meeting = (
            "--rdzv-endpoint",
            "10.77.0.1:29400",
            "--rdzv-id",
            "job",
            "--max-restarts",
            3,
            "--nnodes",
            2,
        )
        meeting += (
            "--rdzv-conf",
            f"is_host={int(index == 0)},keep_alive_interval=1,keep_alive_max_attempt=5",
        )
        folder = "run0" if shared_disk else f"run{index}"
        return torchrun(
            *meeting,
            "-m",
            "neuroevo",
            *LONG,
            "--out",
            folder,
            prefix=two_hosts[index],
            interface="cable",
            address=f"10.77.0.{index + 1}",
        )

    agents = [node(0), node(1)]
    if not shared_disk:
        wait_until(lambda: rows_written("run1") >= 60)
        for process in (agents[1], *agents[1].children()):
            process.kill()
        agents[1].wait()
        shutil.rmtree("run1")  # the machine that takes its place has an empty disk
        agents[1] = node(1)
    assert [agent.wait(200) for agent in agents] == [0, 0], Path("agent0.log").read_text()
    assert outcome("run0") == alone == outcome("run0" if shared_disk else "run1")
    assert shared_disk or "resuming run0 after generation" in Path("agent0.log").read_text()
