"""The manual's links, repository paths and list of public names match the repository."""

import functools
import pkgutil
import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import jumpswitch
from jumpswitch.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TOP_LEVEL_DIRECTORIES = (
    *("docs/", "experiments/", "gem5-configs/", "harness/", "images/", "kernel-patches/"),
    *("notebooks/", "qemu-model/", "requirements/", "results/", "tests/", "workloads/"),
)
PLACEHOLDER = re.compile(r"\b[A-Z]{3,}(-[A-Z]{3,})*\b")
"""An upper-case word in a path, as in `kernel-patches/NAME/`."""
PUBLIC_MODULES = (
    *("analysis.cautions", "analysis.testbed", "paths", "program", "qemu", "sites", "store"),
    *("report", "report.figures", "report.tables", "report.verdicts"),
    *("analysis.profiles", "traces"),
)

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@functools.cache
def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def list_inline_tokens(page):
    return [child for token in parse_page(page) for child in token.children or ()]


def list_code_spans(page):
    return [token.content for token in list_inline_tokens(page) if token.type == "code_inline"]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    tokens = parse_page(page)
    slug_counts = Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            slug_counts[re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")] += 1
    return {
        f"{slug}-{index}" if index else slug
        for slug, count in slug_counts.items()
        for index in range(count)
    }


def is_broken_link(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return True
    return bool(url.fragment) and unquote(url.fragment) not in list_anchors(target)


def is_missing_path(path):
    """Return whether nothing matches `path`. In results/, only the reference runs are checked."""
    if path.startswith("results/") and not path.startswith("results/reference"):
        return False
    return not any(ROOT.glob(PLACEHOLDER.sub("*", path)))


@parametrize_pages
def test_relative_links_and_anchors_resolve(page):
    links = [token.attrGet("href") or token.attrGet("src") for token in list_inline_tokens(page)]
    assert [link for link in links if link and is_broken_link(page, link)] == []


@parametrize_pages
def test_repository_paths_exist(page):
    words = (word for span in list_code_spans(page) for word in span.split())
    paths = [word for word in words if word.startswith(TOP_LEVEL_DIRECTORIES)]
    assert [path for path in paths if is_missing_path(path)] == []


@pytest.mark.parametrize(
    "module_name", [jumpswitch.__name__, *(f"jumpswitch.{name}" for name in PUBLIC_MODULES)]
)
def test_python_page_lists_every_public_name(module_name):
    documented_names = re.findall(r"\w+", " ".join(list_code_spans(ROOT / "docs/python.md")))
    assert set(pkgutil.resolve_name(module_name).__all__) - set(documented_names) == set()
