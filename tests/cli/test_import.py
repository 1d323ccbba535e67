"""relive import: what it stores, what it refuses, and that each row is stored once."""

import csv
import os
import pty
import random
import resource
import signal
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from command import (PATIENCE_SECONDS, Result, Running, StoreTest, Word, column, contents,
                     deposit, json_lines, relive)


def numbered(first: int, end: int, actors: int = 7) -> str:
    return "".join(f"{n % actors},{n}\n" for n in range(first, end))


class ImportTest(StoreTest):
    def file(self, text: str | bytes, name: str = "rows.csv") -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def run_import(self, *words: Word, **options: Any) -> Result:
        return relive("import", self.store, "--json", "--actor", "who", *words, **options)

    def counts(self, *words: Word, **options: Any) -> tuple[int, int, int]:
        row = self.run_import(*words, **options).row
        return row["imported"], row["skipped"], row["bad"]

    def refusal(self, *words: Word, **options: Any) -> str:
        return self.run_import(*words, code=1, **options).err

    def stored(self) -> list[int]:
        return [int(row["data"]["n"]) for row in self.rows("events")]

    def event_count(self) -> int:
        result = relive("status", self.store, "--json", code=(0, 1))
        return 0 if result.code else result.row["events"]

    def await_events(self, count: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.event_count() < count:
            self.assertLess(time.monotonic(), deadline)


class Rows(ImportTest):
    def test_a_row_becomes_an_event_with_the_type_time_and_id_of_its_fields(self) -> None:
        path = self.file("who,what,when,n\nb,paid,2020-01-02 03:04:05,007\na,sent,2020-07-01,NA\n"
                         "b,sent,2020-07-01T00:00:00Z,null\n")
        self.assertEqual(self.counts(path, "--kind", "order", "--type", "what", "--time", "when",
                                     "--id", "n", "--timezone", "Europe/Prague"), (3, 0, 0))
        events = self.rows("events")
        self.assertEqual([(row["actor"], row["seq"], row["type"], row["time"]) for row in events],
                         [("order/b", 1, "paid", "2020-01-02T02:04:05.000000Z"),
                          ("order/a", 1, "sent", "2020-06-30T22:00:00.000000Z"),
                          ("order/b", 2, "sent", "2020-07-01T00:00:00.000000Z")])
        self.assertEqual(events[0]["data"],
                         {"who": "b", "what": "paid", "when": "2020-01-02 03:04:05", "n": "007"})
        self.assertEqual(column(self.rows("events", "order/b", "--id", "null"), "seq"), [2])

    def test_json_fields_are_found_by_path_and_rows_that_look_alike_are_all_kept(self) -> None:
        row = {"user": {"id": 12}, "n": 1.5}
        self.row("import", self.file(json_lines([row] * 3), "a.jsonl"), "--actor", "user.id")
        self.assertEqual([(each["actor"], each["type"], each["data"])
                          for each in self.rows("events")], [("item/12", "row", row)] * 3)

    def test_an_actor_can_be_named_after_its_file(self) -> None:
        paths = [self.file("n\n1\n2\n", name) for name in ("in/a.b.csv", "c")]
        self.row("import", *paths, "--actor-from-filename")
        self.assertEqual(column(self.rows("events"), "actor"), ["item/a.b"] * 2 + ["item/c"] * 2)
        self.assertIn("--source", relive("import", self.store, "-", "--actor-from-filename",
                                         stdin=b"n\n1\n", code=1).err)

    def test_numbers_run_on_across_commits_runs_and_deletions(self) -> None:
        self.counts(self.file("who,n\n" + numbered(0, 10), "first.csv"))
        self.fixture("delete", "item/1", 2)
        self.counts(self.file("who,n\n" + numbered(0, 7) + numbered(0, 9000, 1) + numbered(0, 7)))
        self.assertEqual(column(self.rows("actors"), "seq"), [9004, 4, 4, 3, 3, 3, 3])
        self.assertTrue(self.row("verify")["ok"])

    def test_a_later_date_settles_earlier_ones_and_none_is_guessed(self) -> None:
        words: list[Word] = ["--time", "when", "--skip-bad"]
        text = "who,when\na,03/04/2020\n"
        self.assertIn("--time-format", self.refusal(self.file(text), *words))
        self.assertFalse(self.store.exists())
        self.counts(self.file(text + "a,25/04/2020\n"), *words)
        self.assertEqual([time[:10] for time in column(self.rows("events"), "time")],
                         ["2020-04-03", "2020-04-25"])

    def test_wrong_usage_exits_2(self) -> None:
        path = self.file("who\na\n")
        cases: list[tuple[list[Word], str]] = [
            (["--actor", "who"], "needs a FILE"),
            ([path], "--actor-from-filename"),
            ([path, "--actor", "who", "--kind", "a/b"], "without a slash"),
            ([path, path, "--actor", "who", "--source", "s"], "one FILE"),
            ([path, "--actor", "who", "--time", "who", "--time-format", "%Q"], "format")]
        for words, message in cases:
            self.assertIn(message, relive("import", self.store, *words, code=2).err)
        self.assertFalse(self.store.exists())


class Again(ImportTest):
    def test_a_second_run_adds_only_what_the_file_has_gained(self) -> None:
        text = "who,n\n" + numbered(0, 5).rstrip()
        self.assertEqual(self.counts(self.file(text)), (5, 0, 0))
        self.assertEqual(self.counts(self.file(text, "moved/rows.csv")), (0, 5, 0))
        grown = (text + "\n" + numbered(5, 8)).replace(",", ";").replace("\n", "\r\n")
        self.assertEqual(self.counts(self.file(grown)), (3, 5, 0))
        self.assertEqual(self.stored(), list(range(8)))
        self.assertEqual(self.counts(self.file(grown), "--kind", "other"), (8, 0, 0))

    def test_a_header_in_another_case_is_the_same_source_but_such_a_cell_is_not(self) -> None:
        self.counts(self.file('who,n,the_note\na,1,"x""y"\n'))
        header = " WHO ,n,The Note\n"
        self.assertEqual(self.counts(self.file(header + 'a,1,"x""y"\nb,2,z\n')), (1, 1, 0))
        self.assertIn("--source", self.refusal(self.file(header + 'a,1,"x""Y"\nb,2,z\n')))

    def test_the_header_of_one_column_is_no_title_though_its_cells_hold_commas(self) -> None:
        path = self.file("name\nSmith, Ann\nDoe, Jo\n")
        result = relive("import", self.store, path, "--actor-from-filename", code=1)
        self.assertIn("line 2, column 2", result.err)

    def test_changed_or_missing_rows_are_refused_before_any_file_is_stored(self) -> None:
        self.counts(self.file("who,n\na,1\na,2"))
        other = self.file("who,n\nb,9\n", "other.csv")
        before = contents(self.store)
        for text in ["who,n\na,1\na,23\na,4\n", "who,n\na,2\na,1\n", "who,n\na,1\n", "who,n\n"]:
            self.assertIn("--source", self.refusal(other, self.file(text)))
        self.assertEqual(contents(self.store), before)
        self.assertEqual(self.counts(self.file("who,n\na,5\n"), "--source", "new"), (1, 0, 0))

    def test_two_files_of_one_name_are_refused_unless_ids_tell_their_rows_apart(self) -> None:
        paths = [self.file(f"who,n\na,0\na,{n}\n", f"{n}/rows.csv") for n in (1, 2)]
        self.assertIn("--source", self.refusal(*paths))
        self.assertEqual(self.counts(*paths, "--id", "n"), (3, 1, 0))
        self.assertEqual(self.counts(*paths, "--id", "n"), (0, 4, 0))

    def test_ids_are_skipped_within_a_commit_across_commits_and_across_runs(self) -> None:
        path = self.file("who,n\n" + "0,0\n" + numbered(0, 9000) + numbered(0, 9000))
        self.assertEqual(self.counts(path, "--id", "n", "--dry-run"), (9000, 9001, 0))
        self.assertEqual(self.counts(path, "--id", "n"), (9000, 9001, 0))
        self.assertEqual(self.counts(path), (0, 18001, 0))
        window = "who,n\n" + numbered(8990, 9010)
        self.assertEqual(self.counts(self.file(window), "--id", "n"), (10, 10, 0))
        self.assertEqual(self.counts("-", "--id", "n", "--source", "rows.csv",
                                     stdin=("who,n\n" + numbered(9005, 9011)).encode()), (1, 5, 0))
        self.assertEqual(self.stored(), list(range(9011)))

    def test_ids_cannot_vouch_for_a_changed_file_that_was_stored_without_them(self) -> None:
        self.counts(self.file("who,n\na,1\n"))
        self.assertEqual(self.counts(self.file("who,n\na,1\na,2\n"), "--id", "n"), (1, 1, 0))
        self.assertIn("--source", self.refusal(self.file("who,n\na,2\na,1\n"), "--id", "n"))

    def test_nothing_comes_back_after_a_trim_even_when_ids_would_have_expired(self) -> None:
        plain = self.file("who,n\na,1\n", "plain.csv")
        self.counts(plain)
        self.counts("-", "--id", "n", stdin=b"who,n\na,2\n")
        self.fixture("delete", "item/a", 2)
        self.fixture("expire", "ids")
        self.assertEqual(self.counts(plain), (0, 1, 0))
        self.assertEqual(self.counts("-", "--id", "n", stdin=b"who,n\na,2\n"), (0, 1, 0))
        self.assertEqual(self.rows("events", "item/a"), [])

    def test_nobody_comes_back_after_an_erasure_or_in_a_restored_export(self) -> None:
        plain = self.file("who,n\na,1\nb,2\n")
        self.counts(plain)
        self.counts("-", "--id", "n", stdin=b"who,n\na,3\n")
        self.row("erase", "item/a", "--yes")
        self.fixture("expire", "ids")
        copy = self.file(relive("export", self.store).out, "export.jsonl")
        relive("restore", copy, self.folder / "restored")
        for self.store in (self.store, self.folder / "restored"):
            self.assertEqual(self.counts(plain), (0, 2, 0))
            self.assertEqual(self.counts("-", "--id", "n", stdin=b"who,n\na,3\n"), (0, 1, 0))
            self.assertEqual(self.stored(), [2])

    def test_a_store_restored_to_the_middle_of_a_commit_gets_just_the_rest(self) -> None:
        path = self.file("who,n\n" + numbered(0, 10))
        self.counts(path)
        position = self.rows("events")[3]["position"]
        relive("backup", self.store, self.folder / "backup")
        self.store = self.folder / "restored"
        relive("restore", self.folder / "backup", self.store, "--to-position", position)
        self.fixture("append", "other/1", "tick", 1)
        self.assertEqual(self.counts(path), (6, 4, 0))
        self.assertEqual(self.counts(path), (0, 10, 0))
        self.assertEqual([row["data"]["n"] for row in self.rows("events", "--type", "row")],
                         list(map(str, range(10))))

    def test_a_dry_run_counts_and_changes_nothing(self) -> None:
        self.assertEqual(self.counts(self.file("who,n\na,1\n"), "--dry-run"), (1, 0, 0))
        self.assertFalse(self.store.exists())
        self.counts(self.file("who,n\na,1\n"))
        before = contents(self.store)
        self.assertEqual(self.counts(self.file("who,n\na,1\n,2\na,3\n"), "--dry-run", "--skip-bad"),
                         (1, 1, 1))
        self.assertEqual(contents(self.store), before)


class Bad(ImportTest):
    def test_a_bad_row_in_any_file_makes_no_store_and_is_named_by_line_and_column(self) -> None:
        good = self.file("who,when\na,2020-01-01\n", "good.csv")
        for text, place in [("who,when\na,2020-01-01\n,2020-01-01\n", "line 3, column 'who'"),
                            ("who,when\na,soon\n", "line 2, column 'when'"),
                            ('{"who":{},"when":"2020-01-01"}\n', "line 1, column 'who'"),
                            ('{"who":"a\\u0000","when":"2020-01-01"}\n', "NUL"),
                            (f"who,when\n{'x' * 4092},2020-01-01\n", "at most 4091"),
                            ("whom,when\na,2020-01-01\n", "'whom'")]:
            message = self.refusal(good, self.file(text), "--time", "when")
            self.assertRegex(message, f"(?s)rows.csv: .*{place}.*nothing was stored")
        self.assertIn("absent.csv", self.refusal(good, self.folder / "absent.csv"))
        self.assertFalse(self.store.exists())

    def test_rows_left_out_are_listed_each_time_and_a_last_one_may_yet_be_completed(self) -> None:
        text = '{"who":"a","n":1}\n{"n":2}\n{"who":"a","n":3}\n{"who":"a","n'
        result = self.run_import(self.file(text), "--skip-bad")
        self.assertEqual(result.row, {"imported": 2, "skipped": 0, "bad": 2})
        self.assertRegex(result.err, "^[^\n]*line 2[^\n]*\n[^\n]*line 4[^\n]*\n$")
        self.assertEqual(self.counts(self.file(text + '":4}\n'), "--skip-bad"), (1, 2, 1))
        self.assertIn("--skip-bad", self.refusal(self.file(text + '":4}\n')))
        self.assertEqual(self.stored(), [1, 3, 4])

    def test_a_kind_that_actors_own_is_refused_and_is_recorded_once(self) -> None:
        self.send([])
        path = self.file("who,n\n1,1\n")
        self.assertIn("actors own the kind 'account'", self.refusal(path, "--kind", "account"))
        self.row("compact")
        self.assertIn("actors own", self.refusal(path, "--kind", "account", "--dry-run"))
        for cents in range(3):
            self.send([deposit(1, cents)])
        first, second, third = column(self.rows("events"), "position")
        self.assertEqual(second - first, third - second)
        self.assertEqual(self.counts(path), (1, 0, 0))

    def test_actors_that_take_over_an_imported_kind_refuse_rows_they_do_not_know(self) -> None:
        path = self.file("who,n\n1,1\n")
        self.counts(path, "--kind", "account")
        old, new = self.send([deposit(1, 5), deposit(2, 5)], code=(1, 3))
        self.assertEqual(new["status"], "ok")
        self.assertIn("'row'", old["error"])
        self.assertIn("actors own", self.refusal(path, "--kind", "account"))

    def test_a_store_with_an_owner_exits_4(self) -> None:
        self.start_send().ask(deposit(1, 1))
        self.run_import(self.file("who,n\n1,1\n"), code=4)

    def check_goes_on(self, result: Result, path: Path, total: int) -> None:
        kept = self.event_count()
        self.assertTrue(0 < result.row["imported"] <= kept < total)
        self.assertIn(f"{result.row['imported']} rows were stored", result.err)
        self.assertEqual(self.counts(path), (total - kept, kept, 0))
        self.assertEqual(self.event_count(), total)

    def wide_file(self, rows: int) -> Path:
        noise = random.Random(1)
        return self.file("who,n\n" + "".join(f"{n % 9},{noise.randbytes(2000).hex()}\n"
                                             for n in range(rows)))

    def test_a_full_budget_is_named_and_the_import_goes_on_once_there_is_room(self) -> None:
        self.fixture("budget", 2 << 20)
        path = self.wide_file(1000)
        result = self.run_import(path, code=1)
        self.assertIn("max_bytes", result.err)
        self.fixture("budget", 2**64 - 1)
        self.check_goes_on(result, path, 1000)

    def test_a_full_disk_is_named_and_the_import_goes_on_once_there_is_room(self) -> None:
        path = self.wide_file(12000)
        limit = (17 << 20, 17 << 20)
        result = self.run_import(
            path, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
        self.assertRegex(result.err, "too large|space|full")
        self.check_goes_on(result, path, 12000)


class Pipes(ImportTest):
    def test_a_pipe_is_known_only_by_its_source(self) -> None:
        text = b"who,n\na,1\n"
        for words, counts in [([], (1, 0, 0)), ([], (1, 0, 0)), (["--source", "s"], (1, 0, 0)),
                              (["--source", "s"], (0, 1, 0))]:
            self.assertEqual(self.counts("-", *words, stdin=text), counts)
        self.assertIn("--source", self.refusal("-", "--source", "s", stdin=b"who,n\na,2\na,3\n"))
        self.assertEqual(self.stored(), [1, 1, 1])

    def test_a_bad_row_keeps_those_before_it_and_says_so(self) -> None:
        self.assertIn("nothing was stored", self.refusal("-", stdin=b"who,n\n,1\n"))
        self.assertFalse(self.store.exists())
        self.assertRegex(self.refusal("-", stdin=b"who,n\na,1\na,2\n,3\na,4\n"),
                         "(?s)line 4.*2 rows were stored.*twice")
        self.assertEqual(self.stored(), [1, 2])

    def test_rows_are_committed_as_they_come_and_an_interrupt_stops_cleanly(self) -> None:
        running = Running(self, "import", self.store, "-", "--actor", "who", "--json")
        for count, text in enumerate([b"who,n\na,1\n", b"a,2\na,"], 1):
            running.write(text)
            self.await_events(count)
        running.process.send_signal(signal.SIGINT)
        result = running.wait(1)
        self.assertEqual(result.row["imported"], 2)
        self.assertIn("interrupted", result.err)
        self.assertEqual(self.stored(), [1, 2])

    def test_progress_is_drawn_only_on_a_terminal(self) -> None:
        path = self.file("who,n\n" + numbered(0, 5000))
        self.assertEqual(self.run_import(path).err, "")
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        self.run_import(path, preexec_fn=lambda: os.dup2(theirs, 2))
        os.write(theirs, b"end")
        self.assertRegex(os.read(ours, 4096), rb"\rChecking: 4096 rows, \d+%")


class Kills(ImportTest):
    def test_kills_at_seeded_moments_and_a_rerun_store_each_row_once_and_in_order(self) -> None:
        total = 24_000
        text = ("who,n,pad\n" + numbered(0, total, 1000).replace("\n", f",{'x' * 99}\n")).encode()
        path = self.file(text)
        for seed, words in enumerate([[], ["--id", "n"]]):
            self.store = self.folder / f"store-{seed}"
            seen = set()
            # Through a pipe, which takes no more than the import reads: that sets the moment.
            for size in sorted(random.Random(seed).sample(range(len(text)), 8)):
                running = Running(self, "import", self.store, "-", "--source", path.name,
                                  "--actor", "who", *words)
                running.write(text[:size])
                running.kill()
                seen.add(self.event_count())
            self.assertTrue(seen - {0, total}, "no kill came in the middle")
            self.assertEqual(self.counts(path, *words), (total - max(seen), max(seen), 0))
            self.assertEqual(self.stored(), list(range(total)))
            self.assertTrue(self.row("verify")["ok"])


class RealData(ImportTest):
    def data(self, name: str) -> Path:
        if "RELIVE_TEST_DATA" not in os.environ:
            self.skipTest("RELIVE_TEST_DATA is not set")
        return Path(os.environ["RELIVE_TEST_DATA"], "data", name)

    def test_permit_applications_give_the_published_figures(self) -> None:
        self.row("import", self.data("receipt.csv"), "--actor", "case:concept:name",
                 "--type", "concept:name", "--time", "time:timestamp")
        events = self.rows("events")
        cases: dict[str, list[str]] = {}
        for event in events:
            cases.setdefault(event["actor"], []).append(event["type"])
        self.assertEqual((len(events), len(cases), max(map(len, cases.values())),
                          len(set(column(events, "type"))), len(set(map(tuple, cases.values())))),
                         (8577, 1434, 25, 27, 116))
        self.assertEqual(events[0]["time"], "2011-10-11T11:45:40.276000Z")

    def test_bank_transactions_give_each_accounts_balance(self) -> None:
        self.row("import", self.data("bank.csv"), "--actor", "account_id", "--type", "type",
                 "--id", "trans_id", "--time", "date", "--time-format", "%y%m%d")
        events = self.rows("events")
        cents: Counter[str] = Counter()
        for event in events:
            sign = 1 if event["type"] == "credit" else -1
            cents[event["actor"]] += sign * int(Decimal(event["data"]["amount"]) * 100)
        with self.data("bank-balances.csv").open() as file:
            known = {f"item/{row['account_id']}": int(row["cents"]) for row in csv.DictReader(file)}
        self.assertEqual(dict(cents), known)
        self.assertEqual((len(events), len(cents), cents.total()), (30_200, 354, 1_501_284_620))
        self.assertEqual(events[0]["time"], "1996-07-28T00:00:00.000000Z")
