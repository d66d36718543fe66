"""Every link, anchor and path that the docs name must exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TOP_FOLDERS = ("helmrunner", "tests", "hack", "charts", "crds", "docs", ".ci", ".github")
# These look like paths of the repository, but are in a reader's chart or repository.
EXAMPLES = {"charts/web"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield ((page.parent / path).resolve() if path else page), anchor


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


@each_page
def test_paths_from_the_top_of_the_repository_exist(page):
    folders = "|".join(map(re.escape, TOP_FOLDERS))
    named = re.findall(rf"(?<![\w./~-])(?:{folders})/[\w./-]*\w", page.read_text())
    assert [path for path in named if path not in EXAMPLES and not (ROOT / path).exists()] == []


@each_page
def test_python_files_exist_and_define_the_names_beside_them(page):
    """A path may leave out `helmrunner/`, and `file.py:name` also names a definition."""
    missing = []
    for path, name in re.findall(r"`([\w./-]+\.py)(?::([\w.]+))?`", prose(page)):
        file = next((f for f in (ROOT / "helmrunner" / path, ROOT / path) if f.exists()), None)
        source = file.read_text() if file else ""
        definitions = [rf"(?m)(?:def|class) {part}\b|^{part}\b" for part in name.split(".") if part]
        if not file or not all(re.search(each, source) for each in definitions):
            missing.append(f"{path}:{name}")
    assert missing == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {path for path, _ in links(index)}
    assert set(PAGES) - listed == {index, ROOT / "README.md"}


def test_pages_that_the_code_and_the_chart_name_exist():
    files = [*ROOT.glob("helmrunner/**/*.py"), *ROOT.glob("charts/**/*.*"), *ROOT.glob("hack/*")]
    text = "\n".join(file.read_text() for file in files if file.is_file())
    named = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
