"""The manual's samples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from support.helpers import ROOT

PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    ROOT / "results/README.md",
    ROOT / "policies/README.md",
]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "(?:sh|python|toml)")],
    ids=lambda page: page.name,
)
def test_samples_run(page, cli, tmp_path):
    """Blocks marked `sh` are quick. Long or many-machine commands are in blocks marked `bash`."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("neuroevo "):
            assert cli(*shlex.split(line, comments=True)[1:]).out
    for config in blocks(page, "toml"):
        (tmp_path / "sample.toml").write_text(config)
        assert "replay it with" in cli("train", "--config", "sample.toml", "--generations", 1).out
    if samples := blocks(page, "python"):
        result = subprocess.run(
            [sys.executable, "-c", "\n".join(samples)], capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_to_headings_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    missing = [
        (file, anchor)
        for file, anchor in links
        if anchor not in anchors(page.parent / (file or page.name))
    ]
    assert missing == []


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
