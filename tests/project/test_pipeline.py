"""The pipeline example accounts for every request, and stores just what it says is done."""

import json
import subprocess
import unittest
from pathlib import Path

from project import BUILD, run, scratch

PIPELINE = BUILD / "examples/pipeline/pipeline"


def signature(request: str) -> int:
    """As the device makes it."""
    value = 0x5ec2e7
    for byte in request.encode():
        value = (value ^ byte) * 0x100000001b3 % 2 ** 64
    return value


def stored(store: Path) -> list[tuple[str, int]]:
    """Each payment as a request, with its signature."""
    lines = run(BUILD / "cli/relive", "events", store, "--json").splitlines()
    return [("{number} {payee} {cents}".format_map({"number": 0} | entry["payment"]),
             int(entry["signature"])) for entry in (json.loads(line)["data"] for line in lines)]


class Pipeline(unittest.TestCase):
    def output(self, *arguments: str | Path) -> list[str]:
        """A device that is used or closed on the wrong thread shows in the log."""
        result = subprocess.run([PIPELINE, *arguments], capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout.splitlines()

    def test_the_last_stage_answers_with_the_signature_that_it_stored(self) -> None:
        store, requests = scratch(self) / "store", ["1 bakery 450", "2 mill 100000000"]
        for seq, request in enumerate(requests, 1):
            self.assertEqual(
                self.output(store, request),
                [f"{request}: on disk as entry {seq}, signed {signature(request):016x}"])
        self.assertEqual(stored(store), [(request, signature(request)) for request in requests])

    def test_a_stage_that_rejects_answers_the_caller_and_nothing_is_stored(self) -> None:
        store = scratch(self) / "store"
        malformed = ["", "1 bakery", "x bakery 4", "1 bakery 4.5", "1 a 2 3", "1 a " + "9" * 20]
        reasons = {request: "a request is NUMBER PAYEE CENTS" for request in malformed}
        reasons["1 " + "a" * 125 + " 2"] = "a request is text of up to 128 bytes"
        for cents in (-1, 0, 100_000_001):
            reasons[f"1 bakery {cents}"] = "a payment is from 1 to 100000000 cents"
        self.assertEqual(self.output(store, *reasons),
                         [f"{request}: rejected: {why}" for request, why in reasons.items()])
        self.assertEqual(stored(store), [])

    def test_under_overload_every_request_is_done_refused_or_dropped(self) -> None:
        store = scratch(self) / "store"
        rows = {(load, bounds): list(map(int, figures))
                for load, bounds, *figures in map(str.split, self.output(store)[2:])}
        self.assertEqual(list(rows), [("1x", "on"), ("2x", "on"), ("10x", "on"), ("10x", "lifted")])
        for offered, done, refused, dropped, kept, _, retry_ms, _ in rows.values():
            self.assertEqual((offered, kept), (done + refused + dropped, done))
            self.assertEqual(retry_ms > 0, refused > 0)
        self.assertEqual(rows["10x", "lifted"][2], 0)

        payments = stored(store)
        self.assertGreater(len(payments), sum(done for _, done, *_ in rows.values()))
        self.assertEqual([each for each in payments if each[1] != signature(each[0])], [])
