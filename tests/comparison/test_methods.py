"""Several methods on several tasks, from made-up runs whose scores are known."""

import csv
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import neuroevo
from neuroevo.comparison.bootstrap import estimate, interquartile_mean, probability_of_improvement
from neuroevo.runs.formats.config_file import config_text
from neuroevo.settings.layers import read_layer
from neuroevo.settings.resolve import new_config
from support.helpers import ROOT

TASKS = {"Hopper-v5": 3000, "Swimmer-v5": 300}
ALGOS = {"openes": 0.5, "pgpe": 0.7, "sep-cmaes": 0.9}


def make_run(folder, validation, test_return=None, generations=None, steps=1000, **settings):
    """`validation` has each generation's return, or None."""
    settings = {"env": "Hopper-v5", "generations": generations or len(validation)} | settings
    Path(folder).mkdir(parents=True)
    Path(folder, "config.toml").write_text(config_text(new_config(read_layer(settings), {}, dict)))
    rows = []
    for generation, value in enumerate(validation, 1):
        row = {"generation": generation, "env_steps": steps * generation, "seconds": generation}
        rows.append(row | {"return_mean": 0} | ({} if value is None else {"eval_return": value}))
    rows[0]["initial_eval_return"] = 0
    Path(folder, "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    if test_return is not None:
        summary = {"generation": len(rows), "test_return": test_return, "test_episodes": steps}
        Path(folder, "summary.json").write_text(json.dumps(summary))


@pytest.fixture
def study():
    """Each method's test returns, as [tasks, seeds]."""
    generator = np.random.default_rng(0)
    scores = {}
    for algo, level in ALGOS.items():
        scores[algo] = generator.normal(level, 0.1, (2, 5)) * np.array([*TASKS.values()])[:, None]
        for task, own in zip(TASKS, scores[algo], strict=True):
            for seed, score in enumerate(own):
                validation = [score / 2, 1.1 * score]
                folder = f"study/{task}/{algo}/seed{seed}"
                make_run(folder, validation, score, env=task, algo=algo, seed=seed, threads=seed)
    return scores


def scipys_interval(strata, statistic):
    result = scipy.stats.bootstrap(
        strata, statistic, method="percentile", rng=np.random.default_rng(1)
    )
    return list(result.confidence_interval)


def pooled_iqm(*strata, axis):
    return scipy.stats.trim_mean(np.concatenate(strata, axis), 0.25, axis)


@pytest.mark.parametrize("runs", [3, 4, 10])
def test_the_interquartile_mean_and_its_interval_are_scipys(runs):
    strata = list(np.random.default_rng(runs).normal([[0], [1], [3]], 1, (3, runs)))
    value, *interval = estimate(strata, interquartile_mean)
    assert value == pytest.approx(pooled_iqm(*strata, axis=0))
    assert interval == pytest.approx(scipys_interval(strata, pooled_iqm), abs=0.06)


def test_methods_are_scored_on_each_task_and_on_all(study):
    comparison = neuroevo.compare("study")
    assert comparison.score == "test return"
    expected = [np.median(study[algo][task]) for task in range(2) for algo in ALGOS]
    assert [group["score"] for group in comparison.groups] == pytest.approx(expected)

    highest = np.max(list(study.values()), axis=(0, 2))
    for aggregate, scores in zip(comparison.aggregate, study.values(), strict=True):
        normalized = list(scores / highest[:, None])
        assert aggregate["iqm"] == pytest.approx(pooled_iqm(*normalized, axis=0))
        interval = scipys_interval(normalized, pooled_iqm)
        assert aggregate["interval"] == pytest.approx(interval, abs=0.006)


def test_a_presets_other_policy_gets_a_warning(study):
    hopper, swimmer = neuroevo.compare("study").warnings
    assert "policy (linear for openes and pgpe, mlp for sep-cmaes)" in hopper
    assert "Swimmer-v5" in swimmer


def test_unequal_budgets_and_tests_get_warnings():
    make_run("all/short", [1], 1, sigma=0.1, steps=20, target=None)
    make_run("all/long", [1], 1, sigma=0.2, steps=50, target=None)
    budgets, tests = neuroevo.compare("all").warnings
    assert "unequal env steps (50 for long, 20 for short)" in budgets
    assert "unequal numbers of episodes" in tests


def test_a_method_has_one_name_on_all_tasks_whatever_else_its_preset_changes():
    for env in ("CartPole-v1", "Pendulum-v1"):
        for preset in ("cpu", "none"):
            make_run(f"all/{env}/{preset}/seed0", [1], 1, env=env, algo="pgpe", preset=preset)
    aggregate = neuroevo.compare("all").aggregate
    assert [each["method"] for each in aggregate] == ["preset=cpu", "preset=none"]


def test_each_task_has_a_panel_and_each_method_one_color(study):
    shutil.rmtree("study/Hopper-v5/openes")
    panels = {axes.get_title(): axes for axes in neuroevo.compare("study").figure().axes}
    thick = {
        task: [line.get_color() for line in panels[task].lines if line.get_linewidth() > 1]
        for task in TASKS
    }
    assert thick["Hopper-v5"] == thick["Swimmer-v5"][1:] and len(set(thick["Swimmer-v5"])) == 3
    assert len(panels["Swimmer-v5"].lines) == 3 * (5 + 1)


def test_a_curve_starts_at_the_logged_return_even_if_the_first_generation_is_worse():
    make_run("run", [-5, -7, 3])
    own_curve = neuroevo.compare("run").figure().axes[0].lines[0]
    assert list(own_curve.get_ydata()) == [0, -5, -5, 3]


def test_only_methods_that_learned_set_the_default_target():
    make_run("idle/a", [-2, -1], sigma=0.1, target=None)
    make_run("idle/b", [-3, 0], sigma=0.2, target=None)
    idle = neuroevo.compare("idle")
    assert all(np.isnan(group["target"]) and not group["reached"] for group in idle.groups)
    assert "/1" not in str(idle)
    make_run("good", [10, 50], sigma=0.3, target=None)
    groups = neuroevo.compare("idle", "good").groups
    assert [(group["target"], group["reached"]) for group in groups] == [(50, 0), (50, 0), (50, 1)]


def test_a_method_gains_nothing_from_a_generation_that_overshoots_the_budget():
    limits = {"max_env_steps": 2000, "generations": 9, "target": None}
    make_run("all/small", [1, 2, 3, 4], 4, steps=500, sigma=0.1, **limits)
    make_run("all/large", [1, 3, 9], 9, steps=900, sigma=0.2, **limits)
    comparison = neuroevo.compare("all")
    scores = {group["label"]: (group["score"], group["env_steps"]) for group in comparison.groups}
    assert scores == {"small": (4, 2000), "large": (3, 2000)}
    assert "equal env steps" in str(comparison)


def test_validation_takes_nothing_from_the_budget(train):
    runs = [
        train(eval_episodes=episodes, eval_every=1, generations=None, max_env_steps=30_000)
        for episodes in (1, 20)
    ]
    assert [len(run.history) for run in runs] == [5, 5]
    assert [group["env_steps"] for group in neuroevo.compare(runs).groups] == [32_000] * 2


def test_the_best_so_far_never_falls():
    make_run("all/a", [9, None, None, 9, 1, 2], seed=0)
    make_run("all/b", [None, None, 1, None, None, 3], seed=1, steps=700)
    make_run("all/c", [50, 60], seed=2, generations=6)
    axes = neuroevo.compare("all", statistic="mean").figure().axes[0]
    assert len(axes.lines) == 4
    assert all((np.diff(line.get_ydata()) >= 0).all() for line in axes.lines)


@pytest.mark.slow
def test_every_format_is_written_and_text_stays_text(study, cli):
    make_run("study/=1+1", [1, 2], 2, env="Hopper-v5", sigma=7)
    outs = [word for suffix in ("pdf", "svg", "csv") for word in ("--out", f"figure.{suffix}")]
    cli("compare", "study/Swimmer-v5", "study/Hopper-v5", *outs)
    assert b"/FontFile2" in Path("figure.pdf").read_bytes()  # so it has no Type 3 font
    assert "Normalized IQM" in Path("figure.svg").read_text()
    with Path("figure.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["method"] == "pgpe"]
    assert [float(row["score"]) for row in rows] == study["pgpe"][::-1].flatten().tolist()
    cli("compare", "study/=1+1", "--out", "one.csv")
    assert "'=1+1" in Path("one.csv").read_text()


def test_runs_can_be_grouped_by_any_setting(cli):
    for sigma in (0.1, 0.2):
        for size in (8, 16):
            folder = f"grid/{sigma}-{size}/seed0"
            make_run(folder, [sigma * size], sigma * size, sigma=sigma, population=size)
    assert neuroevo.compare("grid").groups[0]["method"] == "population=16 sigma=0.1"
    by_sigma = neuroevo.compare("grid", by="sigma")
    scores = {group["method"]: group["score"] for group in by_sigma.groups}
    assert scores == pytest.approx({"sigma=0.1": 1.2, "sigma=0.2": 2.4})
    assert "mixes runs that differ in population" in by_sigma.warnings[0]
    assert "sigma" in cli("compare", "grid", "--by", "sigmas", status=2).err
    assert "return_mean" in cli("compare", "grid", "--metric", "return_man", status=2).err


def test_released_runs_are_compared_by_validation_returns_and_it_says_so(cli):
    shutil.copytree(ROOT / "tests/fixtures/format1/sweep", "old")
    make_run("new", [-200, -150], -170, env="Pendulum-v1", max_episode_steps=30)
    assert "Scores are test returns" in cli("compare", "new").out
    assert "no test for 2 finished runs" in cli("compare", "old").out
    mixed = json.loads(cli("compare", "old", "new", "--json", "--out", "mixed.svg").out)
    assert mixed["score"] == "best validation return"
    assert [group["score"] for group in mixed["groups"]] == [
        group["best_median"] for group in mixed["groups"]
    ]


def test_the_probability_of_improvement_is_mann_and_whitneys(study):
    def chance(ours, theirs):
        wins = scipy.stats.mannwhitneyu(ours, theirs, axis=-1).statistic
        return wins / (ours.shape[-1] * theirs.shape[-1])

    found = neuroevo.compare("study").probability_of_improvement
    pairs = [(each["method"], each["over"]) for each in found]
    assert pairs == [("sep-cmaes", "pgpe"), ("sep-cmaes", "openes"), ("pgpe", "openes")]
    for (method, over), each in zip(pairs, found, strict=True):
        assert each["probability"] == pytest.approx(chance(study[method], study[over]).mean())
    interval = scipys_interval(
        (*study["sep-cmaes"], *study["pgpe"]),
        lambda a, b, c, d, axis: (chance(a, c) + chance(b, d)) / 2,
    )
    assert found[0]["interval"] == pytest.approx(interval, abs=0.03)


def test_a_tie_is_half_an_improvement():
    ours, theirs = np.array([1.0, 2]), np.array([1.0, 1, 3])
    assert probability_of_improvement([ours], [theirs]).value == pytest.approx(3 / 6)


def test_a_profile_has_the_share_of_runs_above_each_score(study, cli):
    highest = np.max(list(study.values()), (0, 2))[:, None]
    for profile in json.loads(cli("compare", "study", "--json").out)["performance_profiles"]:
        normalized = study[profile["method"]] / highest
        shares = [(normalized > score).mean() for score in profile["scores"]]
        assert profile["shares"] == pytest.approx(shares)
        low, high = np.array(profile["interval"])
        assert (low - 1e-9 <= shares).all() and (shares <= high + 1e-9).all() and (low < high).any()


def test_the_methods_of_a_grid_share_a_color_by_algorithm():
    for algo, sigma, seed in itertools.product(("pgpe", "openes"), (0.1, 0.2, 0.4), range(2)):
        make_run(
            f"grid/{algo}{sigma}/seed{seed}",
            [sigma, 1 + seed],
            1,
            algo=algo,
            sigma=sigma,
            seed=seed,
        )
    legend = neuroevo.compare("grid").figure().legends[0]
    looks = {
        text.get_text(): (line.get_color(), line.get_linestyle())
        for text, line in zip(legend.texts, legend.legend_handles, strict=True)
    }
    assert len(set(looks.values())) == 6
    assert len({(method.split()[0], color) for method, (color, _) in looks.items()}) == 2
