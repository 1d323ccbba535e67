"""Writes docs/api/ from the public headers: an index of every name, and a page for each header."""

import argparse
import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

from headers import GUARD, PUBLIC_NAME, Entry, Header, Name, read_header, without_comments

ROOT = Path(__file__).resolve().parents[2]
INDEX = "README.md"
NOTICE = "<!-- Written by `./dev reference` from include/relive/. Edit the headers. -->"
SORTS = {"function": "Functions", "type": "Types", "constant": "Constants", "macro": "Macros"}
# In prose: code, stress, a header, a public name, or what Markdown would take for its own.
SPECIAL = re.compile(
    rf"`[^`]*`|\*[a-z]+\*|<relive/(\w+)\.h>|({PUBLIC_NAME.pattern})|[<*\[\\|$~]|\b_")


def title_of(entry: Entry) -> str:
    names = [name for name in entry.names if not name.is_minor] or entry.names
    texts = list(dict.fromkeys(name.text for name in names))
    return ", ".join(texts) if len(texts) <= 4 else f"{texts[0]} and others"


def page_of(header: Header) -> str:
    return f"{header.path.stem}.md"


class Reference:
    def __init__(self, folder: Path) -> None:
        self.headers = [read_header(path) for path in sorted(folder.glob("*.h"))]
        self.names: dict[str, Name] = {}
        self.places: dict[str, str] = {}
        for header in self.headers:
            self.add_places(header)

    def add_places(self, header: Header) -> None:
        """A name leads to its definition. Headings that differ only in case are numbered."""
        seen: Counter[str] = Counter()
        for entry in header.entries:
            title = entry.section or title_of(entry)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            anchor = f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1
            for name in entry.names:
                known = self.names.get(name.text)
                if not known or (known.is_forward, not known.is_described) > (
                        name.is_forward, not name.is_described):
                    self.names[name.text] = name
                    self.places[name.text] = f"{page_of(header)}#{anchor}"

    def problems(self) -> list[str]:
        found = []
        for header in self.headers:
            file = header.path.name
            if not header.introduction:
                found.append(f"{file}: it must begin with a comment")
            found += [f"{file}:{name.line}: {name.text} has no description"
                      for entry in header.entries for name in entry.names
                      if not name.is_described and self.names[name.text] is name]
            # This goes by the words alone, so it also finds a declaration that was misread.
            text = GUARD.sub("", header.path.read_text())
            in_code = PUBLIC_NAME.findall(without_comments(text))
            found += [f"{file}: {word} is {'used' if word in in_code else 'mentioned'}, "
                      "but no declaration of it was found"
                      for word in dict.fromkeys(PUBLIC_NAME.findall(text))
                      if word not in self.names and not word.endswith("_")]
        return found

    def link(self, name: str) -> str:
        return f"[`{name}`]({self.places[name]})"

    def inline(self, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            if match[1]:
                return f"[`{match[0]}`]({match[1]}.md)"
            if match[2]:
                return self.link(match[2]) if match[2] in self.places else f"`{match[2]}`"
            return match[0] if len(match[0]) > 1 else "\\" + match[0]

        return SPECIAL.sub(replace, text)

    def markdown(self, prose: str) -> list[str]:
        """An indented paragraph is an example."""
        return [f"```c\n{textwrap.dedent(part)}\n```" if part.startswith("    ")
                else self.inline(part) for part in prose.split("\n\n") if part]

    def introduction(self, header: Header) -> list[str]:
        return self.markdown(re.sub(r"\s+Room:\s+\w+\.", "", header.introduction))

    def page(self, header: Header) -> list[str]:
        parts = [f"# `<relive/{header.path.name}>`", f"[All headers and names]({INDEX})",
                 *self.introduction(header)]
        level = "##"
        for entry in header.entries:
            if entry.section:
                parts.append(f"## {entry.section}")
                level = "###"
            elif entry.names:
                parts.append(f"{level} {title_of(entry)}")
            parts += self.markdown(entry.prose)
            if entry.code:
                parts.append(f"```c\n{shown(entry.code)}```")
        return parts

    def index(self) -> list[str]:
        rows = ["| Header | About |", "|---|---|"]
        for header in self.headers:
            about = " ".join("".join(self.introduction(header)[:1]).split()).partition(". ")[0]
            rows.append(f"| [`{header.path.name}`]({page_of(header)}) | {about.rstrip('.')} |")
        parts = ["# API reference",
                 "`#include <relive/relive.h>` brings in all of it. "
                 "[`api.h`](api.md) has the rules that hold for every call.",
                 " · ".join(f"[{title}](#{title.lower()})" for title in SORTS.values()),
                 "\n".join(rows)]
        for sort, title in SORTS.items():
            parts += [f"## {title}", "\n".join(f"- {self.link(text)}" for text in sorted(self.names)
                                               if self.names[text].sort == sort)]
        return parts

    def pages(self) -> dict[str, str]:
        parts = {INDEX: self.index()} | {page_of(each): self.page(each) for each in self.headers}
        return {name: "\n\n".join([NOTICE, *page]) + "\n" for name, page in parts.items()}

    def stale_pages(self, folder: Path) -> list[str]:
        """Those that differ, are missing or are left over."""
        wanted = self.pages()
        there = {path.name: path.read_text() for path in folder.glob("*.md")}
        return sorted(name for name in wanted | there if wanted.get(name) != there.get(name))

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        pages = self.pages()
        for name in self.stale_pages(folder):
            if name in pages:
                (folder / name).write_text(pages[name])
            else:
                (folder / name).unlink()


def shown(code: str) -> str:
    """Without the mark of an export, and with the lines that follow it still aligned."""
    def unmark(match: re.Match[str]) -> str:
        return re.sub(r"\n {11}(?= {4})", "\n", match[1])

    return re.sub(r"(?m)^RELIVE_API ([^;]*;)", unmark, code)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headers", type=Path, default=ROOT / "include" / "relive")
    parser.add_argument("--check", action="store_true", help="only list what the headers lack")
    arguments = parser.parse_args()
    reference = Reference(arguments.headers)
    problems = reference.problems()
    for problem in problems:
        print(problem, file=sys.stderr)
    if not problems and not arguments.check:
        reference.write(ROOT / "docs" / "api")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
