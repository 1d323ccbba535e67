"""The rules on which file may include which, and a check of a source tree against them."""

import os
import re
from pathlib import Path

ROOMS = ["base", "journal", "snapshot", "recovery", "runtime", "cli"]
# The folders of runtime/, from the ground up. "." stands for the files beside them.
FLOORS = [["core"], ["durable", "stages", "routers"], ["mail", "sleep", "retention"],
          ["schedule", "effects", "projections"], ["erasure", "metrics", "control"], ["cluster"],
          ["."], ["flows", "testkit"]]
FLOOR_OF = {folder: number for number, floor in enumerate(FLOORS) for folder in floor}
UMBRELLA = "include/relive/relive.h"
STORAGE = re.compile(r"<(.*/)?(lmdb|zstd\w*|zdict)\.h>|journal/lmdb/.*")


class Tree:
    """Files are paths from the root. A system header is its name in angle brackets."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.texts = {str(path.relative_to(root)): path.read_text()
                      for folder in [*ROOMS, "include", "examples"]
                      for path in sorted((root / folder).rglob("*.[ch]"))}
        self.includes = {
            file: [self.resolve(file, name, opening == '"') for opening, name in
                   re.findall(r'^[ \t]*#[ \t]*include[ \t]*(["<])(.*?)[">]', text, re.MULTILINE)]
            for file, text in self.texts.items()}

    def resolve(self, file: str, name: str, quoted: bool) -> str:
        for folder in [os.path.dirname(file)] * quoted + ["", "include"]:
            path = os.path.normpath(os.path.join(folder, name))
            if (self.root / path).is_file():
                return path
        return f"<{name}>"

    def first_comment(self, file: str) -> str:
        comment = re.match(r"/\*(.*?)\*/", self.texts.get(file, ""), re.DOTALL)
        return re.sub(r"\s*\n[\s*]*", " ", comment[1]) if comment else ""

    def room(self, file: str) -> str:
        if not is_public(file):
            return file.split("/")[0]
        stated = re.search(r"Room: (\w+)\.", self.first_comment(file))
        return stated[1] if stated else ""

    def is_tool_header(self, file: str) -> bool:
        return "A tool header." in self.first_comment(file)

    def reach(self, file: str) -> list[str]:
        """All that a file includes, directly or not."""
        found = list(self.includes[file])
        for header in found:
            found += [other for other in self.includes.get(header, []) if other not in found]
        return found


def is_public(file: str) -> bool:
    return file.startswith("include/")


def runtime_folder(file: str) -> str | None:
    room, first, *rest = file.split("/")
    if room != "runtime":
        return None
    return first if rest else "."


def broken_rule(tree: Tree, file: str, header: str) -> str | None:
    """Why `file` may not reach `header`, if it may not."""
    room, other = tree.room(file), tree.room(header)
    if STORAGE.fullmatch(header) and room in ("runtime", "cli"):
        return f"{room}/ knows nothing of LMDB or zstd"
    if header.startswith("<"):
        return None
    if is_public(file) and not is_public(header):
        return "a public header includes only public headers"
    if room == "examples":
        return None if is_public(header) or other == room else "examples use only the public API"
    if room not in ROOMS:
        return None
    if header == UMBRELLA:
        return None if room == "cli" else "only users include the umbrella"
    if other not in ROOMS or ROOMS.index(other) > ROOMS.index(room):
        return "an include points upward"
    if room == "cli" and other != room and not is_public(header):
        return None if tree.is_tool_header(header) else "cli/ uses only public and tool headers"
    own, used = runtime_folder(file), runtime_folder(header)
    if own in FLOOR_OF and used in FLOOR_OF and own != used and FLOOR_OF[used] >= FLOOR_OF[own]:
        return "a folder of runtime/ uses only those on lower floors"
    return None


def violations(root: Path) -> list[str]:
    tree = Tree(root)
    found = [f"{file}: its first comment must state its room, as in 'Room: base.'"
             for file in tree.texts
             if is_public(file) and file != UMBRELLA and tree.room(file) not in ROOMS[:-1]]
    found += [f"{file}: its folder needs a floor in FLOORS" for file in tree.texts
              if (folder := runtime_folder(file)) and folder not in FLOOR_OF]
    for file in tree.texts:
        for header in tree.reach(file):
            if rule := broken_rule(tree, file, header):
                found.append(f"{file} reaches {header}: {rule}")
    return found
