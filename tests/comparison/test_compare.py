import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from PIL import Image

from neuroevo.comparison.bootstrap import half_width
from support.helpers import rows_written, wait_until


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.attributes = []
        self.text = ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def groups_of(cli, *arguments):
    return {
        group["label"]: group
        for group in json.loads(cli("compare", *arguments, "--json").out)["groups"]
    }


@pytest.mark.slow
def test_seeds_are_grouped_and_summed_up(train, cli):
    runs = {
        algo: [train(algo=algo, seed=seed, out=f"all/{algo}/{seed}") for seed in range(3)]
        for algo in ("pgpe", "gp")
    }
    bests = [run.best.details["eval_return"] for run in runs["gp"]]
    groups = groups_of(cli, "all", "all/gp/0", "--target", min(bests))
    assert {name: len(group["runs"]) for name, group in groups.items()} == {"gp": 3, "pgpe": 3}
    assert groups["gp"]["best_median"] == np.median(bests)
    assert groups["gp"]["settings"]["algo"] == "gp"
    firsts = [
        next(row for row in run.history if row.get("eval_return", -np.inf) >= min(bests))
        for run in runs["gp"]
    ]
    assert groups["gp"]["env_steps_to_target"] == np.median([row["env_steps"] for row in firsts])
    assert groups["gp"]["reached"] == 3
    out_of_reach = groups_of(cli, "all", "--target", 1)["gp"]
    assert (out_of_reach["reached"], out_of_reach["seconds_to_target"]) == (0, None)
    settings = cli("compare", "all").out.split("\n\n")[1]
    assert "policy" in settings and "seed" not in settings and "episodes" not in settings


@pytest.mark.parametrize("count", [2, 3, 4, 5, 8, 100])
def test_the_interval_is_students(count):
    values = np.random.default_rng(0).normal(size=count)
    expected = scipy.stats.t.ppf(0.975, count - 1) * scipy.stats.sem(values)
    assert half_width(values) == pytest.approx(expected, rel=0.001)


@pytest.mark.slow
def test_the_page_is_whole_and_names_stay_text(train, cli):
    name = "<script>alert('x') $\\frac$ */\n\"&amp;"
    formulas = train(algo="gp", islands=2, out=Path(name.replace("/", ""))).best.formulas
    train("CartPole-v1", sim="gymnasium", threads=1, out="other")
    err = cli("compare", ".", "--out", "page.html").err
    assert "different tasks" in err
    page = Page("page.html")
    assert "svg" in page.tags and not page.tags & {"script", "img", "link", "iframe"}
    assert all(value[0] == "#" for key, value in page.attributes if key.endswith(("href", "src")))
    for words in (
        "<script>alert('x')",
        '"&amp;',
        formulas[0],
        "by island",
        "Pareto",
        "different tasks",
        "Wall time",
    ):
        assert words in page.text
    cli("compare", ".", "--out", "plots.png")
    assert np.asarray(Image.open("plots.png")).std() > 10


@pytest.mark.slow
def test_running_and_interrupted_runs_are_read(start, cli):
    process = start(
        "train", "Pendulum-v1", "--population", 8, "--generations", 10**8, "--out", "run"
    )
    wait_until(lambda: rows_written("run") > 10)
    assert groups_of(cli, "run")["run"]["runs"][0]["state"] == "running"
    process.kill()
    process.wait()
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"generation": 9')
    result = cli("compare", "run", "--out", "page.html")
    assert "1 interrupted" in result.out and "half-written" in result.err


@pytest.mark.slow
def test_what_is_not_a_run_is_named(train, cli):
    Path("notes").mkdir()
    assert "notes" in cli("compare", "notes", status=2).err
    run = train(out="run")
    for name, content in {"empty": "", "damaged": "{\n{}\n", "foreign": "[1]\n"}.items():
        (shutil.copytree(run.path, Path(name)) / "metrics.jsonl").write_text(content)
    result = cli(
        "compare", "run", "notes", "absent", "empty", "damaged", "foreign", "--out", "page.html"
    )
    assert result.err.count("passing over a path") == 4 and "2 (1 interrupted)" in result.out
    cli("compare", "empty", "--out", "plots.png")
    assert ".html" in cli("compare", "run", "--out", "page.doc", status=2).err
