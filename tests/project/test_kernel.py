"""The error-kernel example stores each job's result once, through failures and kills."""

import functools
import json
import re
import subprocess
import unittest
from pathlib import Path

from project import BUILD, run, scratch

KERNEL = BUILD / "examples/kernel/kernel"
JOBS, NUMBERS_PER_JOB = 200, 10_000


@functools.cache
def primes_of_each_job() -> list[tuple[int, int]]:
    """By a sieve, where the example divides."""
    end = JOBS * NUMBERS_PER_JOB
    sieve = bytearray([0, 0]) + bytearray([1]) * (end - 2)
    for number in range(2, int(end ** 0.5) + 1):
        if sieve[number]:
            sieve[number * number::number] = bytes(len(range(number * number, end, number)))
    return [(job, sieve.count(1, job * NUMBERS_PER_JOB, (job + 1) * NUMBERS_PER_JOB))
            for job in range(JOBS)]


def stored_results(store: Path) -> list[tuple[int, int]]:
    events = map(json.loads, run(BUILD / "cli/relive", "events", store, "--json").splitlines())
    return [(event["data"].get("job", 0), event["data"]["primes"]) for event in events]


def progress(line: str) -> tuple[int, int]:
    """The jobs that are done, and the attempts that were lost."""
    jobs, _, lost = map(int, re.findall(r"\d+", line))
    return jobs, lost


def kill_after_progress(store: Path) -> int:
    """Returns how many jobs it had said were on disk."""
    with subprocess.Popen([KERNEL, store], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        line = child.stdout.readline()
        child.kill()
    return progress(line)[0]


class Kernel(unittest.TestCase):
    def finish(self, store: Path, *seed: str) -> list[tuple[int, int]]:
        *steps, last = run(KERNEL, store, *seed).splitlines()
        total = sum(primes for _, primes in primes_of_each_job())
        self.assertEqual(last, f"There are {total} primes below {JOBS * NUMBERS_PER_JOB}.")
        self.assertEqual(sorted(stored_results(store)), primes_of_each_job())
        return list(map(progress, steps))

    def test_lost_jobs_are_handed_out_again_and_a_seed_repeats_its_failures(self) -> None:
        lost = [self.finish(scratch(self) / "store", seed)[-1][1] for seed in ("7", "7", "8")]
        self.assertGreater(lost[0], JOBS / 10)
        self.assertEqual(lost[0], lost[1])
        self.assertNotEqual(lost[0], lost[2])

    def test_a_finished_survey_does_nothing_more(self) -> None:
        store = scratch(self) / "store"
        self.finish(store)
        self.assertEqual(self.finish(store), [(JOBS, 0)])

    def test_after_a_kill_it_goes_on_from_what_it_had_stored(self) -> None:
        for _ in range(10):  # on a busy machine the kill may come too late
            store = scratch(self) / "store"
            reported = kill_after_progress(store)
            kept = stored_results(store)
            if len(kept) < JOBS:
                break
        self.assertTrue(0 < reported <= len(kept) < JOBS, (reported, len(kept)))
        self.assertGreaterEqual(self.finish(store)[0][0], len(kept))
        self.assertEqual(stored_results(store)[:len(kept)], kept)

    def test_a_seed_that_is_no_number_is_refused(self) -> None:
        with self.assertRaisesRegex(AssertionError, "(?s)exit 2.*usage"):
            run(KERNEL, scratch(self) / "store", "seven")
