import re
import subprocess

import pytest

from envwrap_tests.support import pages
from envwrap_tests.support.helpers import ROOT, environment, python_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*/**/*.md"))]


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def run_page(page, folder):
    command = python_command("__import__('envwrap_tests.support.pages').support.pages.main()", page)
    return subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=900)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(pages.blocks(page))], ids=name_of)
def test_the_code_of_a_page_runs(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<!-- setup\nn = 0\n-->\n\n```python\n1 / n\n```\n", 'page.md", line 6'),
        ("```sh\nenvwrap info \\\n  nowhere\n```\n", "nowhere"),
        ("<!-- not run: it needs a GPU -->\n```sh\nenvwrap colect pusht\n```\n", "colect"),
    ],
)
def test_a_wrong_page_fails(text, cause, tmp_path):
    (tmp_path / "page.md").write_text(text)
    done = run_page(tmp_path / "page.md", tmp_path)
    assert done.returncode != 0
    assert cause in done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\(([^)\s]+)\)", prose):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        (name_of(page), target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()
