"""Check that each relative link of the named Markdown pages leads to a file, and to a heading."""

import re
import sys
from pathlib import Path

FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    faults = []
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / path if path else page
        if not target.exists():
            faults.append(f"{page}: there is no {path}")
        elif anchor and anchor not in anchors(target):
            faults.append(f"{page}: {target} has no heading for #{anchor}")
    return faults


if __name__ == "__main__":
    broken = [fault for name in sys.argv[1:] for fault in broken_links(Path(name))]
    sys.exit("\n".join(broken) or None)
