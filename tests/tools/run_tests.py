"""Runs Meson's tests in the sanitized builds, and counts their single cases."""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# A sanitizer's own exit code is 1, which a test of the command could take for a refusal.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=86:detect_leaks=1",
    "UBSAN_OPTIONS": "exitcode=86:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "exitcode=86:halt_on_error=1:second_deadlock_stack=1",
}


@dataclass
class Result:
    """How one Meson test ran."""

    name: str
    output: str
    errors: str
    ended_well: bool
    timed_out: bool


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def add_program(self, name: str, output: str, ended_well: bool) -> None:
        """Counts the cases in one program's TAP output."""
        failed_before = len(self.failed)
        planned = sum(int(count) for count in re.findall(r"^1\.\.(\d+)", output, re.MULTILINE))
        cases = re.findall(r"^(ok|not ok) \d+[ -]*(.*)", output, re.MULTILINE)
        for verdict, case in cases:
            # cmocka writes a skip as "not ok".
            if "# SKIP" in case.upper():
                self.skipped.append(f"{name}: {case}")
            elif verdict == "ok":
                self.passed += 1
            else:
                self.failed.append(f"{name}: {case}")

        if len(cases) < planned:
            self.failed.append(f"{name}: ended after {len(cases)} of its {planned} cases")
        elif not ended_well and len(self.failed) == failed_before:
            self.failed.append(f"{name}: crashed, leaked or timed out")
        elif not cases:
            self.failed.append(f"{name}: reported no cases")

    def report(self) -> str:
        lines = [f"skipped: {case}" for case in self.skipped]
        lines += [f"FAILED: {case}" for case in self.failed]
        lines += [f"{self.passed} passed, {len(self.failed)} failed, {len(self.skipped)} skipped"]
        return "\n".join(lines)


def list_tests(build: Path) -> dict[str, set[str]]:
    """Each test's name, and its suites."""
    subprocess.run(["ninja", "-C", build, "build.ninja"], stdout=subprocess.DEVNULL, check=True)
    tests = json.loads((build / "meson-info" / "intro-tests.json").read_text())
    return {test["name"]: {suite.split(":")[-1] for suite in test["suite"]} for test in tests}


def choose(tests: dict[str, set[str]], names: Sequence[str],
           what: str = "test or suite") -> list[str]:
    """The tests with these names or in these suites, or all. Exits at an unknown name."""
    known = set(tests).union(*tests.values())
    wanted = set(names or known)
    if wanted - known:
        print(f"dev: there is no {what} called {', '.join(sorted(wanted - known))}. "
              f"There are: {' '.join(sorted(known))}", file=sys.stderr)
        sys.exit(2)
    return [name for name, suites in tests.items() if wanted & {name, *suites}]


def without_address_randomisation() -> list[str]:
    """GCC 12's sanitizers cannot start under the wide randomisation of newer kernels."""
    prefix = ["setarch", "--addr-no-randomize"]
    if subprocess.run(prefix + ["true"], capture_output=True).returncode == 0:
        return prefix
    print("Address randomisation stays on here. If a sanitizer fails to start, lower "
          "vm.mmap_rnd_bits to 28.", flush=True)
    return []


def hide_spark(scratch: Path) -> None:
    """A test that wants Spark takes it from RELIVE_TEST_SPARK. No other may come upon one."""
    os.environ.pop("SPARK_HOME", None)
    folders = os.get_exec_path()
    for number, folder in enumerate(map(Path, folders)):
        if os.access(folder / "spark-submit", os.X_OK):
            others = scratch / str(number)
            others.mkdir()
            for program in folder.absolute().iterdir():
                if program.name != "spark-submit":
                    (others / program.name).symlink_to(program)
            folders[number] = str(others)
    os.environ["PATH"] = os.pathsep.join(folders)


@contextlib.contextmanager
def spark_hidden() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="relive-path-") as scratch:
        hide_spark(Path(scratch))
        yield


def build_for(build: Path, names: Sequence[str]) -> bool:
    # Ninja's line for each file would bury the results.
    built = subprocess.run(["ninja", "-C", build, *targets_of(build, names)],
                           stdout=subprocess.PIPE, text=True, errors="replace")
    if built.returncode != 0:
        print(built.stdout, flush=True)
    return built.returncode == 0


def run_built(build: Path, names: Sequence[str], options: Sequence[str] = (),
              quiet: bool = False) -> list[Result]:
    """Runs `meson test` with these options."""
    log = build / "meson-logs" / "testlog.json"
    log.unlink(missing_ok=True)
    environment = dict(os.environ)
    for variable, settings in SANITIZER_OPTIONS.items():
        environment[variable] = f"{settings}:{environment.get(variable, '')}"
    command = ["meson", "test", "-C", str(build), "--no-rebuild", "--print-errorlogs", *options]
    subprocess.run([*without_address_randomisation(), *command, *names], env=environment,
                   stdout=subprocess.DEVNULL if quiet else None)
    entries = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return [Result(name=entry["name"].split(" / ")[-1], output=entry["stdout"],
                   errors=entry.get("stderr", ""), timed_out=entry["result"] == "TIMEOUT",
                   ended_well=entry["result"] in ("OK", "SKIP") and entry["returncode"] == 0)
            for entry in entries]


def run(build: Path, names: Sequence[str], label: str, tally: Tally,
        options: Sequence[str] = ()) -> list[Result]:
    """Builds these tests, runs them and counts their cases."""
    if not names:
        return []
    print(f"== tests under {label}", flush=True)
    if not build_for(build, names):
        tally.failed.append(f"the build for {label}")
        return []
    results = run_built(build, names, options)
    for result in results:
        tally.add_program(f"{result.name} ({label})", result.output, result.ended_well)
    if len(results) < len(names):
        tally.failed.append(f"{len(names) - len(results)} programs did not run under {label}")
    return results


def targets_of(build: Path, names: Sequence[str]) -> list[str]:
    """The files that these tests need built."""
    info = build / "meson-info"
    tests = json.loads((info / "intro-tests.json").read_text())
    needed = {target for test in tests if test["name"] in names for target in test["depends"]}
    targets = json.loads((info / "intro-targets.json").read_text())
    return ["build.ninja"] + [os.path.relpath(target["filename"][0], build.resolve())
                              for target in targets if target["id"] in needed]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test", description=__doc__)
    parser.add_argument("--asan", type=Path, required=True)
    parser.add_argument("--tsan", type=Path, required=True)
    parser.add_argument("--failed-check", action="append", default=[])
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    tally = Tally(failed=arguments.failed_check)

    chosen = choose(list_tests(arguments.asan), arguments.names)
    threaded = [name for name, suites in list_tests(arguments.tsan).items()
                if "threaded" in suites and name in chosen]
    # Many tests mostly wait: for the disk, a server or a lease.
    at_once = [f"--num-processes={len(os.sched_getaffinity(0)) + 2}"]
    with spark_hidden():
        run(arguments.asan, chosen, "ASan and UBSan", tally, at_once)
        run(arguments.tsan, threaded, "TSan", tally, at_once)

    print(tally.report())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
