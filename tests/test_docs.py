"""Every code block in the README and the docs is run, or its commands are parsed."""

import dataclasses
import re
import runpy
import shlex
from pathlib import Path

import pytest

from gan_ratio.cli.parser import parse
from gan_ratio.runs.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(f"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [
        pytest.param(code, id=f"{page.stem}-{i}")
        for page in PAGES
        for i, code in enumerate(pattern.findall(page.read_text()))
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_blocks_run(code, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})
    assert "failed" not in caplog.text


def test_commands_parse():
    lines = [line for block in blocks("bash") for line in block.values[0].splitlines()]
    commands = [line for line in lines if line.startswith("gan-ratio") and "[" not in line]
    assert {parse(shlex.split(c, comments=True)[1:])["command"] for c in commands} >= {
        "train",
        "sample",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_reference_matches_the_source():
    made = runpy.run_path(ROOT / "docs/make_api.py")["page"]()
    assert (ROOT / "docs/api.md").read_text("utf-8") == made, "run python docs/make_api.py"
    assert all(f"| `{field.name}` |" in made for field in dataclasses.fields(Settings))


def test_imports_point_one_way():
    layers = ["core", "data", "ratio", "gan", "measure", "monitor", "report", "runs", "demo", "cli"]
    for place, layer in enumerate(layers):
        for path in (ROOT / "gan_ratio" / layer).rglob("*.py"):
            used = re.findall(
                r"^ *(?:from|import) gan_ratio\.(\w+)", path.read_text(), re.MULTILINE
            )
            assert set(used) <= set(layers[: place + 1]), path
