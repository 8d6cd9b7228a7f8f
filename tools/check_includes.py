"""Holds every `#include` of the product to the table of folders in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent


def allowed_folders(table: str) -> dict[str, set[str]]:
    """What each folder may use: itself, those in its row, and whatever they may use."""
    allowed: dict[str, set[str]] = {}
    for folder, uses in re.findall(r"^\| `(\w+)/` \|.*\| (.*) \|$", table, re.MULTILINE):
        allowed[folder] = {folder}.union(*(allowed[name] for name in re.findall(r"`(\w+)`", uses)))
    return allowed


def faults(root: Path) -> Iterator[str]:
    allowed = allowed_folders((root / "docs/architecture.md").read_text(encoding="utf-8"))
    for folder in allowed:
        for path in sorted([*(root / folder).rglob("*.h"), *(root / folder).rglob("*.cpp")]):
            ours = path.relative_to(root)
            for name in re.findall(r'^#include "(.*)"', path.read_text(encoding="utf-8"), re.MULTILINE):
                theirs = Path(name).parts
                if theirs[0] in allowed and theirs[0] not in allowed[folder]:
                    yield f"{ours}: {folder}/ may not include {name}"
                elif folder == theirs[0] == "passes" and len(theirs) > 2 and theirs[1] != ours.parts[1]:
                    yield f"{ours}: {name} is of another folder of passes; what two share is an analysis"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)
