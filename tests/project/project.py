"""What the project-wide tests share: the source tree, and a plain installation made from it."""

import atexit
import functools
import os
import shlex
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RELIVE_BUILD", ROOT / "build"))
PUBLIC_HEADERS = sorted((ROOT / "include" / "relive").glob("*.h"))
CC = shlex.split(os.environ.get("CC", "cc"))
CXX = shlex.split(os.environ.get("CXX", "c++"))
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None,
        text: str = "") -> str:
    """The standard output of a command that must succeed. `text` is its input."""
    result = subprocess.run(command, cwd=cwd, env=env, input=text, capture_output=True, text=True)
    if result.returncode != 0:
        raise AssertionError(f"exit {result.returncode}: {shlex.join(map(str, command))}\n"
                             f"{result.stdout}{result.stderr}")
    return result.stdout


def scratch(test: unittest.TestCase) -> Path:
    folder = tempfile.TemporaryDirectory(prefix="relive-test-")
    test.addCleanup(folder.cleanup)
    return Path(folder.name)


def job_given_to_spark(test: unittest.TestCase, command: Path) -> Path:
    """The script that this `relive` names to a stand-in for spark-submit."""
    folder = scratch(test).resolve()
    submit = folder / "spark-submit"
    submit.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {folder}/arguments\n')
    submit.chmod(0o755)
    (folder / "flow.json").write_text(
        '{"name": "f", "actors": [{"name": "s", "type": "stats", "params": {"field": "v"},'
        ' "state": {"spark-batch": true}}], "links": []}')
    run(command, "run", "store", "flow.json", cwd=folder, text='{"v": 1}\n',
        env={"PATH": str(folder)})
    (job,) = {Path(word) for word in (folder / "arguments").read_text().splitlines()
              if word.endswith(".py")}
    test.assertTrue(job.is_file(), job)
    return job


@dataclass
class Installation:
    build: Path
    prefix: Path

    @property
    def lib(self) -> Path:
        return self.prefix / "lib"

    def environment(self) -> dict[str, str]:
        """That of a user who has put the prefix on their search paths."""
        environment = dict(os.environ)
        for name, folder in [("PATH", self.prefix / "bin"), ("LD_LIBRARY_PATH", self.lib),
                             ("PKG_CONFIG_PATH", self.lib / "pkgconfig")]:
            environment[name] = os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
        return environment

    def flags(self, *options: str) -> list[str]:
        return shlex.split(run("pkg-config", "--cflags", "--libs", *options, "relive",
                               env=self.environment()))


@functools.cache
def installation() -> Installation:
    """Builds as a user would, with no sanitizer, and installs into a scratch prefix.

    The build is kept between runs. Meson runs the tests that share it one at a time."""
    build = Path(os.environ.get("RELIVE_PLAIN_BUILD", ROOT / ".build" / "plain"))
    prefix = tempfile.TemporaryDirectory(prefix="relive-prefix-")
    atexit.register(prefix.cleanup)
    again = ["--reconfigure"] if (build / "build.ninja").exists() else []
    run("meson", "setup", *again, build, ROOT, "--buildtype=release", "--werror",
        f"--prefix={prefix.name}", "--libdir=lib")
    run("meson", "install", "-C", build, "--destdir=/")
    return Installation(build, Path(prefix.name))


def unsanitized_build() -> Path:
    """The build under test if it has no sanitizer, else that of the installation."""
    if os.environ.get("RELIVE_SANITIZERS") == "none":
        return BUILD
    # Meson puts the build under test there, whose library would take the plain one's place.
    folders = os.environ.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
    others = [folder for folder in folders if folder and not Path(folder).is_relative_to(BUILD)]
    if others:
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(others)
    return installation().build
