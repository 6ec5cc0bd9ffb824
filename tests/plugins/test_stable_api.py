"""The stable API is small, and the reference gives each name's purpose."""

import re

from support import PROJECT_ROOT

MAX_STABLE_NAMES = 70


def test_reference_has_at_most_seventy_names_each_with_a_purpose():
    page = (PROJECT_ROOT / "docs" / "reference.md").read_text("utf-8")
    sections = re.split(r"\n### ", page)[1:]
    assert 60 <= len(sections) <= MAX_STABLE_NAMES
    has_purpose = re.compile(r"\n\n(?:[A-Z]|`\w+`,)[^\n]* \w+")
    assert [text.split()[0] for text in sections if not has_purpose.search(text)] == []
