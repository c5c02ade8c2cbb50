"""The manual's examples run as typed, and its links resolve.

A page's blocks run in order, in one directory that has data/ and studies/. Blocks in any language but those of
`ExampleRunner` are not run: `console` marks a slow command or one that needs a server, and `text` marks output.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from structsearch.cli import main
from tests.export.runtimes import GCC_COMMAND, require_program, run_command, run_octave

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
SHELL_SYNTAX = re.compile(r"[|&;<>$`*]")


def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


class ExampleRunner:
    """Runs the code blocks of one page. `run_LANGUAGE` runs a block in that language."""

    def __init__(self, directory):
        self._directory, self._namespace = directory, {"__name__": "example"}

    def run_sh(self, block):
        """A block of plain `structsearch` commands runs in this process, which saves their start-up."""
        lines = [line for line in block.replace("\\\n", " ").splitlines() if line.partition("#")[0].strip()]
        if SHELL_SYNTAX.search(block) or not all(line.startswith("structsearch ") for line in lines):
            require_program("bash")
            run_command("bash", "-e", "-c", block)
            return
        for line in lines:
            result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"

    def run_python(self, block):
        if "import onnxruntime" in block:
            pytest.importorskip("onnxruntime")
        exec(compile(block, "<example>", "exec"), self._namespace)

    def run_c(self, block):
        """A program, linked with the C files that the page has module_path."""
        require_program("gcc")
        (self._directory / "main.c").write_text(block, encoding="utf-8")
        run_command(*GCC_COMMAND, *self._directory.glob("*.c"), "-lm", "-o", "main")
        run_command(self._directory / "main")

    def run_matlab(self, block):
        run_octave(self._directory, block)


def list_examples(page):
    return [
        (token.info, token.content) for token in parse_tokens(page) if token.info in ("sh", "python", "c", "matlab")
    ]


@pytest.fixture
def example_runner(tmp_path, monkeypatch):
    for name in ("data", "studies"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # searches this short end before a worker would have started
    monkeypatch.delenv("STRUCTSEARCH_STORAGE", raising=False)
    yield ExampleRunner(tmp_path)
    for module_path in tmp_path.glob("*.py"):
        sys.modules.pop(module_path.stem, None)


@pytest.mark.parametrize("page", [page for page in PAGES if list_examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, example_runner):
    for language, block in list_examples(page):
        getattr(example_runner, f"run_{language}")(block)


def list_links(page):
    inline = (child for token in parse_tokens(page) for child in token.children or ())
    return [target for child in inline if (target := child.attrs.get("href") or child.attrs.get("src"))]


def list_anchors(page):
    """The headings, as GitHub spells them in a link."""
    tokens = parse_tokens(page)
    headings = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_resolvable(link, page):
    scheme, _, path, _, anchor = urlsplit(link)
    target = page.parent / unquote(path) if path else page
    return bool(scheme) or (target.exists() and (not anchor or unquote(anchor) in list_anchors(target)))


def test_every_relative_link_resolves():
    pages = [ROOT / "README.md", ROOT / "data" / "README.md", *PAGES]
    assert not [(page.name, link) for page in pages for link in list_links(page) if not is_resolvable(link, page)]
