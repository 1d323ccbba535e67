"""Reads a Markdown page: its fenced blocks, console sessions, links and anchors."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^[ ]*```(\w*)[^\n]*\n(.*?)^[ ]*```$", re.MULTILINE | re.DOTALL)


@dataclass
class Step:
    """A `$ ` command, and the output shown under it."""
    command: str
    shown: str = ""


def blocks(page: str, language: str) -> list[str]:
    return [textwrap.dedent(text) for tag, text in FENCE.findall(page) if tag == language]


def goes_on(command: str) -> bool:
    """Whether the shell would ask for another line."""
    here = re.search(r"(?<!<)<<-?\s*['\"]?(\w+)", command)
    if here and here[1] not in command.splitlines()[1:]:
        return True
    return command.rstrip().endswith(("\\", "|", "&&"))


def steps(block: str) -> list[Step]:
    found: list[Step] = []
    for line in block.splitlines():
        if found and goes_on(found[-1].command):
            found[-1].command += "\n" + line
        elif line.startswith("$ "):
            found.append(Step(line[2:]))
        elif found:
            found[-1].shown += line + "\n"
        else:
            raise AssertionError(f"a console block must start with '$ ', not with: {line}")
    return found


def matches(shown: str, output: str) -> bool:
    """`...` stands for any text, and alone on a line for any number of lines."""
    def trim(text: str) -> str:
        return "".join(line.rstrip() + "\n" for line in text.strip("\n").splitlines())

    parts = re.split(r"^\.\.\.\n|\.\.\.", trim(shown), flags=re.MULTILINE)
    return bool(re.fullmatch(".*".join(map(re.escape, parts)), trim(output), re.DOTALL))


def is_excerpt(block: str, source: str) -> bool:
    """Whole lines in order, at any indentation. A line of `...` or `/* ... */` skips some."""
    def flatten(text: str) -> str:
        return "".join(line.strip() + "\n" for line in text.splitlines() if line.strip())

    parts = re.split(r"^(?:\.\.\.|/\* \.\.\. \*/)\n", flatten(block), flags=re.MULTILINE)
    pattern = "^" + ".*^".join(map(re.escape, parts))
    return bool(re.search(pattern, flatten(source), re.MULTILINE | re.DOTALL))


def anchors(page: str) -> set[str]:
    headings = re.findall(r"^#+ +(.*)", FENCE.sub("", page), re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{earlier}" if (earlier := slugs[:at].count(slug)) else slug
            for at, slug in enumerate(slugs)}


def broken_links(path: Path) -> list[str]:
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", path.read_text()))
    broken = []
    for link in re.findall(r"(?:\]\(|^\[[^\]\n]+\]: +)(?!\w+:)([^)\s]+)", prose, re.MULTILINE):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and target.suffix == ".md"
                                   and anchor not in anchors(target.read_text())):
            broken.append(link)
    return broken
