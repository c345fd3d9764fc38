"""The fenced blocks of the README and of the pages under docs/."""

import re
from typing import NamedTuple

from tests.support import ROOT

PAGES = [str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    place: str
    language: str
    code: str

    @property
    def builds(self):
        """It builds or installs Etendue, which takes minutes: tests/slow runs these."""
        return self.language == "sh" and bool(
            re.match(r"make |pip |cmake |micromamba |scripts/", self.code)
        )


def blocks_of(page):
    text = (ROOT / page).read_text()
    return [
        Block(
            f"{page}:{len(text[: match.start()].splitlines()) + 1}",
            match[2],
            re.sub(f"(?m)^{match[1]}", "", match[3]),
        )
        for match in FENCE.finditer(text)
    ]


def prose_of(page):
    return FENCE.sub("", (ROOT / page).read_text())


def anchors_of(page):
    """The names that GitHub gives to the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
