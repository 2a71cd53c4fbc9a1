"""What can be checked of the manual with no cluster."""

import re
import tomllib

from debugjob.project.settings import load_settings
from tests.support.manual import PAGES, blocks
from tools.paths import REPO


def test_the_project_defaults(tmp_path):
    [example] = blocks("toml")
    (tmp_path / "pyproject.toml").write_text(example)
    assert load_settings(tmp_path).image == tomllib.loads(example)["tool"]["debugjob"]["image"]


def test_links_between_pages_lead_somewhere():
    for page in [*PAGES, *(REPO / "docs/reference").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (path or page.name)).read_text(errors="replace")
            headings = re.findall(r"^#+ (.+)", text, re.MULTILINE)
            as_on_github = (re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)
            assert anchor in ("", *as_on_github), (page, path)
