"""What `meson install` gives, and what the installed library shows to and takes from its host."""

import os
import re
import shutil
import unittest
from pathlib import Path

from project import (CC, PUBLIC_HEADERS, ROOT, WARNINGS, installation, job_given_to_spark, run,
                     scratch)

# With the names that the compiler and _FORTIFY_SOURCE turn them into.
FORBIDDEN_IMPORTS = re.compile(
    r"(__)?(_?exit|_Exit|quick_exit|atexit|cxa_atexit|abort|assert_fail|assert_perror_fail|raise"
    r"|v?[fd]?printf|f?puts|putchar|perror|psignal|stdout|stderr|v?syslog"
    r"|v?errx?|v?warnx?|error|error_at_line"
    r"|signal|sysv_signal|bsd_signal|sigset|sigaction|sigaltstack)(_chk|_unlocked)?")


def symbols(library: str, *options: str) -> list[tuple[str, str]]:
    """The name and the type of each symbol that nm lists."""
    lines = run("nm", "--format=posix", *options, installation().lib / library).splitlines()
    return [(line.split()[0], line.split()[1]) for line in lines if line and line[-1] != ":"]


def exports() -> list[str]:
    """Each with its version. Those of type A are the versions themselves."""
    return [name for name, kind in symbols("librelive.so", "--dynamic", "--defined-only")
            if kind != "A"]


class Install(unittest.TestCase):
    def build_counter(self, flags: list[str]) -> Path:
        program = scratch(self) / "counter"
        run(*CC, "-std=c11", *WARNINGS, ROOT / "examples/counter/counter.c", "-o", program, *flags)
        return program

    def assert_counts_on(self, program: Path, environment: dict[str, str]) -> None:
        store = program.parent / "store"
        first, second = (run(program, store, env=environment) for _ in range(2))
        self.assertNotEqual(first, second, "the second run must go on from the first")

    def test_the_public_headers_are_installed_and_no_others(self) -> None:
        prefix = installation().prefix
        self.assertEqual(sorted(prefix.rglob("*.h")),
                         [prefix / "include/relive" / header.name for header in PUBLIC_HEADERS])

    def test_the_command_finds_its_library_and_has_the_version_of_the_package(self) -> None:
        version = run("pkg-config", "--modversion", "relive", env=installation().environment())
        self.assertIn(version.strip(), run(installation().prefix / "bin/relive", "--version"))

    def test_the_man_page_and_the_completion_are_those_of_the_command(self) -> None:
        prefix = installation().prefix
        for flag, path in [("--man", "share/man/man1/relive.1"),
                           ("--completion", "share/bash-completion/completions/relive.bash")]:
            self.assertEqual((prefix / path).read_text(), run(prefix / "bin/relive", flag))

    def test_a_prefix_that_has_moved_gives_spark_its_own_job(self) -> None:
        folder = scratch(self).resolve()
        prefix = shutil.copytree(installation().prefix, folder / "moved", symlinks=True)
        self.assertEqual(job_given_to_spark(self, prefix / "bin/relive"),
                         prefix / "share/relive/relive_spark.py")

    def test_debians_changelog_has_the_version_of_the_project(self) -> None:
        version = run("pkg-config", "--modversion", "relive", env=installation().environment())
        self.assertRegex((ROOT / "packaging/debian/changelog").read_text(),
                         rf"\Arelive \({re.escape(version.strip())}-\d+\)")

    def test_the_counter_builds_against_the_shared_library(self) -> None:
        program = self.build_counter(installation().flags())
        self.assertRegex(run("readelf", "--dynamic", program), r"\[librelive\.so\.1\]")
        self.assert_counts_on(program, installation().environment())

    def test_the_counter_builds_against_the_static_library(self) -> None:
        program = self.build_counter(["-l:librelive.a" if flag == "-lrelive" else flag
                                      for flag in installation().flags("--static")])
        self.assertNotIn("librelive", run("readelf", "--dynamic", program))
        self.assert_counts_on(program, dict(os.environ))


class Symbols(unittest.TestCase):
    def test_only_the_api_and_privately_versioned_tools_are_exported(self) -> None:
        allowed = re.compile(r"relive_\w+@@?RELIVE_1\.\d+|rl_\w+@@RELIVE_PRIVATE_[\d.]+")
        self.assertEqual([name for name in exports() if not allowed.fullmatch(name)], [])

    def test_the_command_needs_the_library_of_its_own_release(self) -> None:
        version = run("pkg-config", "--modversion", "relive", env=installation().environment())
        self.assertIn(f"Name: RELIVE_PRIVATE_{version.strip()} ",
                      run("readelf", "--version-info", installation().prefix / "bin/relive"))

    def test_the_exported_api_is_what_the_headers_declare(self) -> None:
        declared = {name for header in PUBLIC_HEADERS for name in re.findall(
            r"^RELIVE_API [^;(]*?(relive_\w+)\(", header.read_text(), re.MULTILINE)}
        self.assertIn("relive_version", declared)
        self.assertEqual({name.split("@")[0] for name in exports() if name.startswith("relive_")},
                         declared)

    def test_the_static_library_keeps_to_its_prefixes(self) -> None:
        names = [name for name, _ in symbols("librelive.a", "--extern-only", "--defined-only")]
        self.assertIn("relive_version", names)
        self.assertEqual([name for name in names if not name.startswith(("relive_", "rl_"))], [])

    def test_nothing_is_writable_but_the_mark_of_a_library_thread(self) -> None:
        table = run("objdump", "--syms", installation().lib / "librelive.a")
        # What is in .data.rel.ro holds addresses, and is read-only once it is loaded.
        writable = r"(?m)^\w+ .{7} (?:\.t?bss|\.t?data(?!\.rel\.ro)|\*COM\*)\S*\s+\w+ +(\w.*)$"
        self.assertEqual(re.findall(writable, table), ["on_task_thread"])

    def test_nothing_that_exits_aborts_prints_or_handles_signals_is_imported(self) -> None:
        names = [name.split("@")[0]
                 for name, _ in symbols("librelive.so", "--dynamic", "--undefined-only")]
        self.assertIn("pthread_create", names)
        self.assertEqual([name for name in names if FORBIDDEN_IMPORTS.fullmatch(name)], [])
