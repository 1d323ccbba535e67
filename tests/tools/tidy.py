"""Runs clang-tidy over files, in parallel: tidy.py BUILD FILE..."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def first_commands(build: Path) -> dict[Path, dict[str, str]]:
    """One command a file: clang-tidy would check a file again for each target that has it."""
    commands: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(Path(entry["directory"], entry["file"]).resolve(), entry)
    return commands


def compiler_arguments() -> list[str]:
    """RELIVE_ANALYSER_STEPS bounds how far the static analyser follows each function."""
    steps = os.environ.get("RELIVE_ANALYSER_STEPS")
    bound = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={steps}"] if steps else []
    return [f"--extra-arg={word}" for word in ["-Wno-unknown-warning-option", *bound]]


def is_clean(database: str, file: Path) -> bool:
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", database, *compiler_arguments(), file],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main(build: str, *names: str) -> int:
    commands = first_commands(Path(build))
    files = {Path(name).resolve() for name in names}
    unbuilt = files - commands.keys()
    for file in sorted(unbuilt):
        print(f"{file}: no meson.build lists it, so it is neither compiled nor checked")

    # The largest go first, so that no core is left with a long one at the end.
    queue = sorted(files - unbuilt, key=lambda file: -file.stat().st_size)
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = list(pool.map(lambda file: is_clean(database, file), queue))
    return 0 if all(clean) and not unbuilt else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
