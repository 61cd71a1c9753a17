import re
import shlex
from pathlib import Path

import pytest

from helpers import records_in
from urbanbench.benchmark.configs.composing import Composer, choices

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = [
    line
    for page in PAGES
    for line in re.findall(
        r"^(?:.*/)?urbanbench ((?:run|train|predict|score|check|leaderboard|sync|contribute|reconstruct) .*)$",
        page.read_text(),
        re.MULTILINE,
    )
    if "--config-dir" not in line
]


@pytest.mark.parametrize("line", COMMANDS)
def test_each_documented_command_composes(line):
    command, *arguments = (
        word for word in shlex.split(line, comments=True) if not word.lstrip("+").startswith("hydra")
    )
    if command == "run":
        assert Composer().jobs([item for item in arguments if item != "-m"], "-m" in arguments)
    else:
        assert Composer().compose(command, [choices(item, False)[0] for item in arguments])


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), globals())
    records = records_in(tmp_path / "results")
    assert [record["method"]["name"] for record in records] == ["lgbm", "extra trees"]
    assert all(record["metrics"]["accuracy"] > 30 for record in records)


def save_examples(folder):
    page = (ROOT / "docs/extending.md").read_text()
    for name, text in re.findall(r"```\w+\n# mine/(\S+)\n(.*?)```", page, re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return page


def test_the_outsiders_examples_run(cli, tmp_path):
    for line in re.findall(r"^urbanbench (.*)$", save_examples(tmp_path / "mine"), re.MULTILINE):
        result = cli(*shlex.split(line), *["tracking=false"] * line.startswith("run"))
        assert result.code == 0, result.err
    assert "by_colour" in result.out and "lgbm (classifier=trees)" in result.out
    assert records_in(tmp_path / "results")[-1]["metrics"]["worst_recall"] > 95
    assert len(list((tmp_path / "site/scenes").iterdir())) == 3


def test_an_installed_package_registers_its_configs(cli, tmp_path, monkeypatch):
    page = save_examples(tmp_path / "site/my_package/conf")
    entry = re.search(r'entry-points."(.*)"]\n(.*)', page)
    (tmp_path / "site/my_package/conf/__init__.py").touch()
    (about := tmp_path / "site/my_package-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[{entry[1]}]\n" + entry[2].replace('"', ""))
    for folder in ("site", "site/my_package/conf"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    assert "by_colour" in cli("list", "method").out and cli("check", "method=by_colour").code == 0


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and not [link for link in links if not link.exists()]
