"""The manual agrees with the code."""

import re
import runpy

import pytest

from orchestrator.config import catalog
from orchestrator.home import Home
from tests.beds.machine import PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(PROJECT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_every_cause_that_the_code_names_has_a_section():
    code = "".join(path.read_text() for path in PROJECT.glob("orchestrator/**/*.py"))
    named = re.findall(
        r'(?:cause=|\b(?:error|warning|mended|routine|report|StepError)\(\s*)"([a-z]+-[a-z-]+)"', code
    )
    sections = re.findall(r"^### (\S+)", (PROJECT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert len(set(named)) > 30 and set(named) <= set(sections)


@pytest.mark.parametrize(
    ("page", "read"),
    [
        ("sites.md", catalog.find_site),
        ("images.md", catalog.find_site),
        ("recipes.md", catalog.find_recipe),
        ("rebuilds.md", None),
    ],
)
def test_the_yaml_examples_are_valid(tmp_path, page, read):
    examples = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)
    (tmp_path / "check.py").touch()
    assert examples
    for text in examples:
        (file := tmp_path / "example.yaml").write_text(
            text if "user.yaml" not in text else f"extends: delta\n{text}"
        )
        assert read(Home.from_environment(), str(file)) if read else catalog.read_manifest(file)
