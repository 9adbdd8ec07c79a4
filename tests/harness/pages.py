"""The manual's pages, and the fenced blocks in them."""
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness.needs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    label: str
    text: str

    @property
    def commands(self) -> list[str]:
        lines = [line.strip() for line in self.text.replace("\\\n", " ").splitlines()]
        if self.label == "console":
            return [line[2:] for line in lines if line.startswith("$ ")]
        return [line for line in lines if line and not line.startswith("#")]


def blocks(page: Path, language: str) -> list[Block]:
    return [Block(label, textwrap.dedent(text)) for label, text in FENCE.findall(page.read_text())
            if label.partition(" ")[0] == language]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> list[str]:
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)]
