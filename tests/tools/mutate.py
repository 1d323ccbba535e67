"""Plants each fault of tests/mutants/ in a copy of the sources, and shows a harness catching it."""

import argparse
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from run_tests import Result, Tally, build_for, choose, list_tests, run_built

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / ".build" / "mutate"
BUILD = COPY / ".build" / "plain"
# No sanitizer: it is the harness's own checks that must notice.
OPTIONS = ["-Dtests=true", "-Dwerror=true", "-Doptimization=2", "-Ddebug=false", "-Dc_args=-g1"]


@dataclass
class Change:
    file: str
    old: str
    new: str


@dataclass
class Mutant:
    name: str
    fault: str
    tests: list[str]
    reason: str  # a pattern for the line by which a harness names this fault
    changes: list[Change]

    def changed_files(self) -> dict[Path, bytes]:
        """The new contents. Raises ValueError unless each old text is there exactly once."""
        texts = {change.file: (ROOT / change.file).read_text() for change in self.changes}
        for change in self.changes:
            if (count := texts[change.file].count(change.old)) != 1:
                raise ValueError(f"tests/mutants/{self.name}.toml is out of date: {change.file} "
                                 f"has this {count} times instead of once:\n{change.old}")
            texts[change.file] = texts[change.file].replace(change.old, change.new)
        return {Path(file): text.encode() for file, text in texts.items()}

    def judge(self, results: list[Result]) -> tuple[bool, str]:
        """Whether it was caught, and the line that says so or the reason why not."""
        failed = [result for result in results if not result.ended_well and not result.timed_out]
        for result in failed:
            for line in (result.errors + "\n" + result.output).splitlines():
                if re.search(self.reason, line) and not re.match(r"(not )?ok \d", line):
                    return True, f"{result.name}: {line.removeprefix('# ')}"
        if failed:
            return False, (f"{failed[0].name} failed, but no line matches /{self.reason}/:\n"
                           f"{failed[0].errors}{failed[0].output}")
        if any(result.timed_out for result in results):
            return False, "a harness timed out"
        return False, "the harnesses passed" if results else "no harness ran"


def load_mutants() -> dict[str, Mutant]:
    mutants = {}
    for file in sorted((ROOT / "tests" / "mutants").glob("*.toml")):
        fields = tomllib.loads(file.read_text())
        changes = [Change(**change) for change in fields.pop("change")]
        mutants[file.stem] = Mutant(name=file.stem, changes=changes, **fields)
    return mutants


def sources_in(top: Path) -> Iterator[Path]:
    """Files outside hidden folders and builds, relative to `top`."""
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".")
                      and not Path(folder, name, "meson-private").is_dir()]
        yield from (Path(folder, name).relative_to(top) for name in files)


def write_copy(contents: Mapping[Path, bytes]) -> None:
    """Touches only the files that differ, so that only those are compiled again."""
    for stale in set(sources_in(COPY)) - set(contents):
        (COPY / stale).unlink()
    for file, content in contents.items():
        copy = COPY / file
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            copy.chmod((ROOT / file).stat().st_mode)


def check_unchanged(tests: list[str]) -> None:
    """Exits unless the harnesses pass with no fault planted."""
    print("== with no fault", flush=True)
    if not (BUILD / "build.ninja").exists():
        setup = subprocess.run(["meson", "setup", BUILD, COPY, *OPTIONS], stdout=subprocess.PIPE)
        if setup.returncode != 0:
            sys.exit(setup.stdout.decode(errors="replace"))
    if unknown := set(tests) - set(list_tests(BUILD)):
        sys.exit(f"dev: a mutant names {', '.join(sorted(unknown))}, which is no test")
    results = run_built(BUILD, tests, quiet=True) if build_for(BUILD, tests) else []
    for result in results:
        print(f"{result.name} passes" if result.ended_well else result.errors + result.output)
    if sum(result.ended_well for result in results) != len(tests):
        sys.exit("dev: the harnesses must pass before a failure can mean anything")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev mutate", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a file in tests/mutants/")
    known = load_mutants()
    names = choose({name: set() for name in known}, parser.parse_args().names, "mutant")
    try:
        changed = {name: known[name].changed_files() for name in names}
    except ValueError as error:
        sys.exit(f"dev: {error}")
    for variable in "RELIVE_SOAK", "RELIVE_SEED", "RELIVE_FIRST_SEED":
        os.environ.pop(variable, None)

    sources = {file: (ROOT / file).read_bytes() for file in sources_in(ROOT)}
    write_copy(sources)
    check_unchanged(sorted({test for name in names for test in known[name].tests}))
    tally = Tally()
    for name in names:
        mutant = known[name]
        print(f"== {name}: {mutant.fault}", flush=True)
        write_copy(sources | changed[name])
        caught, line = False, "it does not build"
        if build_for(BUILD, mutant.tests):
            caught, line = mutant.judge(run_built(BUILD, mutant.tests, quiet=True))
        print(f"caught by {line}" if caught else f"NOT CAUGHT: {line}", flush=True)
        if caught:
            tally.passed += 1
        else:
            tally.failed.append(f"{name} was not caught")
    write_copy(sources)
    print(tally.report())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
