"""The manual against the project. $ISOSHARD names the binary."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_samples_are_among_the_doctests(page):
    kinds = set(re.findall(r"(?m)^```(rust.*)", page.read_text()))
    roots = "".join(path.read_text() for path in ROOT.glob("crates/*/src/lib.rs"))
    assert kinds <= {"rust", "rust,no_run"}
    assert not kinds or f'include_str!("../../../{page.relative_to(ROOT)}")' in roots


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\((docs/\w+\.md)\)", PAGES[0].read_text())
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_the_picture_of_a_layout_is_what_its_command_draws(tmp_path):
    line = re.search(r"(?m)^isoshard (layout .*)", (ROOT / "docs/concepts.md").read_text())[1]
    subprocess.run([os.environ["ISOSHARD"], *shlex.split(line)], cwd=tmp_path, check=True)
    assert (tmp_path / "layout.svg").read_text() == (ROOT / "docs/images/layout.svg").read_text()


def test_the_plot_has_the_figures_of_the_tables():
    drawn = subprocess.check_output([sys.executable, ROOT / "bench/plot.py"], text=True)
    assert drawn == (ROOT / "docs/images/speed.svg").read_text()
