"""The manual's examples run and print what it shows, its links lead somewhere, and its reference is current."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import stresscast
from tests.client.conftest import CommandLine, no_server_named  # noqa: F401

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$", re.MULTILINE)
FILE_NAME = re.compile(r"# (\w+\.(?:py|toml))\n")


def blocks(page):
    """The language, mark and text of each fenced block."""
    return FENCE.findall(page.read_text(encoding="utf-8"))


def examples(page):
    """The blocks that run here, and their output. `make test-libraries` runs those that are marked `libraries`."""
    found = [block for block in blocks(page) if block[0] != "json"]
    assert {block[0] for block in found} <= {"python", "sh", "toml", "text"}
    assert {block[1] for block in found} <= {"", "server", "admin", "libraries", "not-run"}
    return [block for block in found if block[1] in ("", "server", "admin")]


def run_shell(script):
    """What the commands print. Stresscast's own run in this process, which saves a start for each."""
    printed = ""
    for line in script.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "stresscast":
            printed += CommandLine()(*words)
        else:
            printed += subprocess.check_output(line, shell=True, text=True, env=os.environ | {"no_proxy": "127.0.0.1"})
    return printed


def shows(shown, printed):
    """Whether these lines were printed, in this order. A line of dots stands for any others."""
    parts = [re.escape(" ".join(part.split())) for part in shown.split("\n...\n")]
    return re.search(".*".join(parts), " ".join(printed.split()))


@pytest.fixture
def tutorial_files(monkeypatch, tmp_path):
    """Every page may use the tutorial's `co2.csv` and `models.py`."""
    data, models, *_ = (text for language, _, text in blocks(ROOT / "docs/tutorial.md") if language == "python")
    exec(data, {})
    Path("models.py").write_text(models)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "models", raising=False)
    yield
    sys.modules.pop("models", None)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, tutorial_files, request, capsys):
    names, printed = {"__name__": "__main__"}, ""
    for language, mark, text in examples(page):
        with pytest.MonkeyPatch.context() as patch:
            if mark:
                service = request.getfixturevalue("embedded")
                patch.setenv("STRESSCAST_URL", service.url)
                patch.setenv("STRESSCAST_TOKEN", service.admin_token if mark == "admin" else service.account().token)
            if named := FILE_NAME.match(text):
                Path(named[1]).write_text(text)
            elif language == "text":
                assert shows(text, printed), f"It now prints:\n{printed}"
            elif language == "sh":
                printed = run_shell(text)
            else:
                exec(text, names)
                printed = capsys.readouterr().out


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def leads_somewhere(folder, link):
    path, _, anchor = link.partition("#")
    if not (target := folder / path).exists():
        return False
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE) if anchor else []
    return not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = [page.name * link.startswith("#") + link for link in re.findall(r"\]\((?!https:)(.+?)\)", prose(page))]
    assert [link for link in links if not leads_somewhere(page.parent, link)] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in prose(PAGES[0])] == []


def test_the_source_names_only_pages_that_exist():
    folders = [path.parent for path in ROOT.glob("*/stresscast*/__init__.py")]
    folders += [ROOT / name for name in ("benchmarks", "examples", "tests")]
    kinds = {".py", ".html", ".js", ".toml", ".yml", ".sh"}
    files = [path for folder in folders for path in folder.rglob("*")] + list(ROOT.iterdir())
    texts = {path: path.read_text(encoding="utf-8") for path in files if path.suffix in kinds}
    links = {link: path for path, text in texts.items() for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", text)}
    assert links
    assert {link: path for link, path in links.items() if not leads_somewhere(ROOT, link)} == {}


def test_the_python_reference_is_current_and_whole():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    text = script["PAGE"].read_text(encoding="utf-8")
    assert text == script["page"](), "Run: python docs/make_reference.py"
    assert [name for name in stresscast.__all__ if f"### {name}\n" not in text and f"| `{name}` |" not in text] == []
