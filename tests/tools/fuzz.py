"""Runs each fuzz target under libFuzzer, in a clang build that `./dev soak fuzz` has set up."""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

KEPT = Path(__file__).resolve().parents[1] / "fuzz" / "kept"
INPUT_MAX_BYTES = 8192  # as in tests/fuzz/fuzz.h
INPUT_PATIENCE_SECONDS = 20


def targets_of(driver: Path) -> list[str]:
    usage = subprocess.run([driver], capture_output=True, text=True, check=False).stderr
    return usage.partition(":")[2].split()


def last_figure(pattern: str, log: str) -> int:
    return int(([0] + re.findall(pattern, log))[-1])


def fuzz(programs: Path, target: str, seed: int, seconds: int) -> bool:
    """Starts from the seeds and the kept inputs alone, so that a run depends on no earlier one."""
    work = programs / "runs" / target
    corpus = work / "corpus"
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True)
    subprocess.run([programs / "fuzz_driver", target, "--seeds", corpus], check=True)
    for kept in KEPT.glob(f"{target}/*"):
        shutil.copy(kept, corpus)
    # libFuzzer ends without exit handlers at a fault, which would leave the sample store behind.
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=in_memory) as scratch:
        run = subprocess.run(
            [programs / "fuzzer", corpus, f"-seed={seed}", f"-max_total_time={seconds}",
             f"-max_len={INPUT_MAX_BYTES}", f"-timeout={INPUT_PATIENCE_SECONDS}",
             f"-artifact_prefix={work}/", "-print_final_stats=1"],
            env={**os.environ, "RELIVE_FUZZ_TARGET": target, "TMPDIR": scratch,
                 "UBSAN_OPTIONS": "print_stacktrace=1"},
            capture_output=True, text=True, errors="replace", check=False)
    log = run.stderr
    (work / "log").write_text(log)
    executions = last_figure(r"number_of_executed_units: (\d+)", log)
    edges = last_figure(r" cov: (\d+)", log)
    verdict = "FAILED" if run.returncode else "ok"
    print(f"{verdict:6} {target:10} {executions:10,} executions {edges:6,} edges", flush=True)
    if run.returncode:
        print(re.split(r"(?m)^#\d+\t.*\n", log)[-1])
        for found in re.findall(r"Test unit written to (\S+)", log):
            print(f"replay: RELIVE_FUZZ_TARGET={target} {programs / 'fuzzer'} {found}")
            print(f"to keep it as a test, copy it into {KEPT / target}, named after the fault")
    return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak fuzz", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("targets", nargs="*", help="all, unless some are named")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 2**31))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_intermixed_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    built = subprocess.run(
        ["ninja", "-C", options.build, "tests/fuzz/fuzzer", "tests/fuzz/fuzz_driver"],
        stdout=subprocess.PIPE, text=True, check=False)
    if built.returncode:
        print(built.stdout)
        return 1
    programs = options.build / "tests" / "fuzz"
    known = targets_of(programs / "fuzz_driver")
    if not set(options.targets) <= set(known):
        parser.error(f"the targets are {', '.join(known)}")
    # libFuzzer takes 32 bits, and for 0 it would pick a seed of its own.
    seed = options.seed % 2**32 or 1
    print(f"libFuzzer, {options.seconds} s for each target, with --seed {seed}", flush=True)
    passed = [fuzz(programs, target, seed, options.seconds) for target in options.targets or known]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
