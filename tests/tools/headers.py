"""Reads a public header into what the reference shows: sections, prose and declarations.

The headers' own habits are its grammar. A comment describes the declarations under it, up to the
next comment or blank line. A comment after a declaration describes that one alone."""

import re
from dataclasses import dataclass, field
from pathlib import Path

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
PUBLIC_NAME = re.compile(r"\b(?:relive|RELIVE)_\w+")
DIVIDER = re.compile(r"---- (.*?) ----\s*", re.DOTALL)
# Lines that say nothing to a user.
SCAFFOLD = re.compile(r"#include .*|RELIVE_(BEGIN|END)_DECLARATIONS|/\* clang-format o\w+ \*/")
CPP_ONLY = re.compile(r'^#ifdef __cplusplus\nextern "C\+\+" \{\n(.*?)^\}\n#endif$', re.M | re.S)
GUARD = re.compile(r"^#ifndef (\w+)\n#define \1$", re.M)


@dataclass
class Name:
    text: str
    sort: str  # "function", "type", "constant" or "macro"
    line: int
    is_described: bool
    is_forward: bool = False  # a struct without its members, which another header may have
    is_minor: bool = False  # it belongs to a type: an enum's constant, or an _INIT macro


@dataclass
class Entry:
    """A comment and the code under it. Either may be empty."""
    prose: str = ""
    code: str = ""
    section: str = ""  # the title of one that begins here
    names: list[Name] = field(default_factory=list)


@dataclass
class Header:
    path: Path
    introduction: str
    entries: list[Entry]


def prose_of(comment: str) -> str:
    return re.sub(r"(?m)^ \*( |$)", "", comment.strip()[2:-2]).strip()


def without_comments(code: str) -> str:
    return COMMENT.sub("", code)


def is_whole(piece: str) -> bool:
    """Whether these lines end a comment, a directive or a declaration."""
    code = without_comments(piece).strip()
    if "/*" in code or code.endswith("\\"):
        return False
    if not code or code.startswith("#"):
        return True
    return code.count("{") == code.count("}") and code.endswith((";", "}"))


def pieces(text: str) -> list[tuple[int, str]]:
    """Each blank line, comment, directive and declaration, with the number of its first line."""
    text = CPP_ONLY.sub(r"\n\n\1\n", text)
    if guard := GUARD.search(text):
        text = text.replace(guard[0], "\n").rstrip().removesuffix("#endif")
    found: list[tuple[int, str]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if found and not is_whole(found[-1][1]):
            found[-1] = found[-1][0], f"{found[-1][1]}\n{line}"
        elif not SCAFFOLD.fullmatch(line):
            found.append((number, line))
    return found


def names_in(piece: str, line: int, is_described: bool) -> list[Name]:
    code = without_comments(piece).strip()
    if code.startswith("#"):
        return [Name(text, "macro", line, is_described, is_minor=text.endswith("_INIT"))
                for text in re.findall(r"^#define (RELIVE_\w+)", code)]
    outline = re.sub(r"(?s)\{.*\}", "{}", code)
    if called := re.search(r"\b(relive_\w+)\(", outline):
        sort = "type" if code.startswith("typedef") else "function"
        return [Name(called[1], sort, line, is_described)]
    sort = "constant" if re.search(r"\bextern\b", outline) else "type"
    is_forward = "struct" in outline and "{" not in outline
    names = [Name(text, sort, line, is_described, is_forward)
             for text in PUBLIC_NAME.findall(outline)[-1:]]
    if re.search(r"\benum\b", outline):
        names += [Name(text, "constant", line, is_described, is_minor=True)
                  for text in re.findall(r"[{,]\s*(RELIVE_\w+)", code)]
    return names


def read_header(path: Path) -> Header:
    entries = [Entry()]
    for line, piece in pieces(path.read_text()):
        if not piece.strip():
            entries.append(Entry())
        elif without_comments(piece).strip():
            entry = entries[-1]
            entry.code += piece + "\n"
            entry.names += names_in(piece, line, bool(entry.prose) or piece.endswith("*/"))
        elif divider := DIVIDER.match(prose := prose_of(piece)):
            entries += [Entry(prose[divider.end():], section=divider[1]), Entry()]
        else:
            entries.append(Entry(prose))
    entries = [entry for entry in entries if entry != Entry()]
    has_introduction = bool(entries) and not entries[0].code
    return Header(path, entries.pop(0).prose if has_introduction else "", entries)
