"""The public API as abidiff sees it, and what in it breaks a baseline.

What abidw reads is a stub: the real library's soname, symbols and versions, with the types of the
public headers. So the result has no private type, and is the same whatever the build's options.
"""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
BASELINE = HERE / "frozen"

# Header guards, and the release's own number.
UNFROZEN_MACRO = re.compile(r"RELIVE_\w+_H|RELIVE_VERSION\w*")


def run(*command: str | Path, text: str = "") -> str:
    ended = subprocess.run(command, input=text, capture_output=True, text=True)
    if ended.returncode:
        raise AssertionError(f"{shlex.join(map(str, command))}\n{ended.stdout}{ended.stderr}")
    return ended.stdout


@dataclass
class Exports:
    soname: str
    versions: dict[str, str]  # of each public symbol

    @classmethod
    def of_built_library(cls) -> "Exports":
        library = os.environ["RELIVE_LIBRARY"]
        (soname,) = re.findall(r"SONAME\s+(\S+)", run("objdump", "--private-headers", library))
        symbols = run("nm", "--dynamic", "--defined-only", library)
        return cls(soname, dict(re.findall(r" (relive_\w+)@@(\S+)", symbols)))

    def version_script(self) -> str:
        return "".join(
            f"{version} {{ global: "
            f"{' '.join(f'{name};' for name in self.versions if self.versions[name] == version)}"
            " };\n" for version in sorted(set(self.versions.values())))


@dataclass
class Api:
    corpus: str  # abidw's XML
    macros: dict[str, str]

    @classmethod
    def frozen(cls) -> "Api":
        lines = (BASELINE / "macros.txt").read_text().splitlines()
        return cls((BASELINE / "api.abi").read_text(), parse_macros(lines))

    def freeze(self) -> None:
        (BASELINE / "api.abi").write_text(self.corpus)
        (BASELINE / "macros.txt").write_text("".join(sorted(
            f"{name}{rest}\n" for name, rest in self.macros.items())))


def parse_macros(lines: list[str]) -> dict[str, str]:
    found = (re.fullmatch(r"(?:#define )?(RELIVE_\w+)(.*?) *", line) for line in lines)
    return {match[1]: match[2] for match in found
            if match and not UNFROZEN_MACRO.fullmatch(match[1])}


def stub_source(include: Path, exports: Exports) -> str:
    text = "".join(path.read_text() for path in sorted(include.glob("relive/*.h")))
    text = re.sub(r"(?s)/\*.*?\*/", "", text)
    lines = ["#include <relive/relive.h>"]
    for head, name in re.findall(r"(?m)^RELIVE_API\s([^;(]*?(relive_\w+)\([^;]*);", text):
        if name in exports.versions:
            lines.append(re.sub(r"RELIVE_PRINTF\(.*?\)", "", head) + " { __builtin_trap(); }")
    # Variables bring in what no exported function may lead to.
    types = re.findall(r"(?m)^(?:}|typedef [\w *]*?) ?(relive_\w+)[;(]", text)
    lines += [f"{name} *type_{name};" for name in sorted(set(types))]
    inlines = re.findall(r"(?m)^static inline [\w *]*?(relive_\w+)\(", text)
    lines += [f"__typeof__({name}) *inline_{name};" for name in inlines]
    return "\n".join(lines) + "\n"


def describe(exports: Exports, include: Path = INCLUDE) -> Api:
    # Compilers differ in how they spell the basic types.
    compiler = ["gcc", "-std=c11", f"-I{include}",
                *shlex.split(run("pkg-config", "--cflags", "libprotobuf-c"))]
    source = stub_source(include, exports)
    with tempfile.TemporaryDirectory(prefix="relive-test-") as scratch:
        stub, script = Path(scratch, "stub.so"), Path(scratch, "stub.map")
        script.write_text(exports.version_script())
        run(*compiler, "-g", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{exports.soname}",
            f"-Wl,--version-script={script}", "-o", stub, "-x", "c", "-", text=source)
        corpus = run("abidw", "--no-architecture", "--no-corpus-path", "--no-comp-dir-path",
                     "--no-show-locs", "--no-elf-needed", "--no-parameter-names",
                     "--type-id-style", "hash", stub)
    macros = run(*compiler, "-dM", "-E", "-x", "c", "-", text=source)
    return Api(corpus, parse_macros(macros.splitlines()))


def definitions(corpus: ElementTree.Element, tag: str) -> dict[str, ElementTree.Element]:
    return {node.attrib["name"]: node for node in corpus.iter(tag)
            if node.attrib["name"].startswith("relive_") and len(node)}


def member_name(member: ElementTree.Element) -> str:
    return member[0].attrib["name"]


def fixed_structs() -> set[str]:
    """Those that api.h names. The others lead with their size, or are lent by pointer."""
    rules = (INCLUDE / "relive" / "api.h").read_text()
    (sentence,) = re.findall(r"fixed for[\s*]+good:([^.]*)", rules)
    return set(re.findall(r"relive_\w+", sentence))


def remove_growth(old: ElementTree.Element, new: ElementTree.Element) -> list[str]:
    """Takes what may be added out of `new`, so that any difference that is left is a break.
    abidiff's own suppression of appended fields would also hide other changes to their struct."""
    problems = []
    enums, structs = definitions(old, "enum-decl"), definitions(old, "class-decl")
    for name, enum in definitions(new, "enum-decl").items():
        known = {value.get("name") for value in enums.get(name, enum)}
        enum[:] = [value for value in enum if value.get("name") in known]
    for name, struct in definitions(new, "class-decl").items():
        before = structs.get(name, struct)
        added, size = struct[len(before):], before.attrib["size-in-bits"]
        is_size_led = member_name(before[0]) == "size"
        if not added or name in fixed_structs():
            continue
        if is_size_led and int(added[0].attrib["layout-offset-in-bits"]) < int(size):
            problems.append(f"{name}.{member_name(added[0])} lies in what was padding, where "
                            "`size` cannot tell whether a program has set it")
        del struct[len(before):]
        struct.set("size-in-bits", size)
    return problems


def symbol_versions(corpus: ElementTree.Element) -> dict[str, str | None]:
    return {symbol.attrib["name"]: symbol.get("version") for symbol in corpus.iter("elf-symbol")
            if symbol.get("type") == "func-type"}


def additions_to_old_versions(old: ElementTree.Element, new: ElementTree.Element) -> list[str]:
    """A program that calls one would start with an earlier library, and fail only at the call."""
    frozen = symbol_versions(old)
    return [f"{name} is new, and needs another symbol version than {version}"
            for name, version in symbol_versions(new).items()
            if name not in frozen and version in frozen.values()]


def breaks(old: Api, new: Api) -> list[str]:
    problems = [f"the macro {name}{rest} is gone or has changed"
                for name, rest in old.macros.items()
                if new.macros.get(name, "gone").replace(" ", "") != rest.replace(" ", "")]
    before, after = ElementTree.fromstring(old.corpus), ElementTree.fromstring(new.corpus)
    problems += additions_to_old_versions(before, after) + remove_growth(before, after)
    with tempfile.TemporaryDirectory(prefix="relive-test-") as scratch:
        paths = [Path(scratch, name) for name in ("old.abi", "new.abi")]
        for path, corpus in zip(paths, (before, after)):
            # abidiff knows its format by these very quotes.
            path.write_text(ElementTree.tostring(corpus, "unicode").replace('"', "'"))
        # What is harmless to a binary, such as a renamed field, still breaks its source.
        ended = subprocess.run(["abidiff", "--no-default-suppression", "--harmless",
                                "--no-added-syms", *paths], capture_output=True, text=True)
    if ended.returncode & 3:
        raise AssertionError(f"abidiff failed: {ended.stdout}{ended.stderr}")
    return problems + [ended.stdout] * (ended.returncode != 0)
