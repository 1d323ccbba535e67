"""The benchmark works, at a tiny scale. No figure is judged here."""

import functools
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from project import BUILD, ROOT, run, scratch

sys.path.append(str(ROOT / "tests" / "bench"))
import growth  # noqa: E402 (it needs the path above)
import loads  # noqa: E402 (the same)
from candidate import is_in_memory  # noqa: E402 (the same)
from rows import all_rows  # noqa: E402 (the same)

BENCH = [sys.executable, str(ROOT / "tests/bench/bench.py"), "--build", str(BUILD),
         "--scale=0.001", "--seconds=0.02", "--quick"]
on_disk = unittest.skipIf(is_in_memory(BUILD), "the build folder is not on a real disk")


@functools.cache
def every_row() -> dict[str, dict]:
    long = [row.name for row in all_rows(BUILD, 1) if row.is_long]
    lines = (run(*BENCH, "--json") + run(*BENCH, "--json", *long)).splitlines()
    return {row["row"]: row for row in map(json.loads, lines)}


class Bench(unittest.TestCase):
    @on_disk
    def test_every_row_gives_the_ratio_to_its_better_peer(self) -> None:
        rows = every_row()
        self.assertLessEqual({f"durable-{name}" for name in ["1024", "64", "1", "hot", "ids"]},
                             set(rows))
        single = rows["durable-1"]["candidates"]
        best = max(single["sqlite"]["median"], single["rocksdb"]["median"])
        self.assertAlmostEqual(rows["durable-1"]["ratio"], single["relive"]["median"] / best, 2)
        self.assertLessEqual(single["relive"]["p50_us"], single["relive"]["p99_us"])

    @on_disk
    def test_a_quick_run_leaves_out_only_the_rows_that_show_a_size(self) -> None:
        names = list(every_row())
        self.assertCountEqual(names, [row.name for row in all_rows(BUILD, 1)])
        self.assertEqual(names[-4:], ["sustained", "sleep", "import-growth", "flow-growth"])

    @on_disk
    def test_no_candidate_outruns_a_slowed_sync(self) -> None:
        options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        row = json.loads(run(*BENCH, "--json", "--slow-sync=10", "durable-1",
                             env=os.environ | {"ASAN_OPTIONS": options}))
        self.assertEqual([name for name, rates in row["candidates"].items() if rates["max"] <= 100],
                         ["relive", "sqlite", "rocksdb", "floor", "relive-default"])

    @on_disk
    def test_transfers_are_set_against_deposits(self) -> None:
        row = every_row()["transfers"]
        rates = {name: figures["median"] for name, figures in row["candidates"].items()}
        self.assertAlmostEqual(row["ratio"], rates["transfers"] / rates["deposits"], 2)

    @on_disk
    def test_reading_is_set_against_sqlite(self) -> None:
        for row in map(every_row().get, ["read-one", "read-many", "read-compacted"]):
            rates = {name: figures["median"] for name, figures in row["candidates"].items()}
            self.assertAlmostEqual(row["ratio"], rates["relive"] / rates["sqlite"], 2)

    @on_disk
    def test_a_smaller_store_and_a_quicker_reopening_give_higher_ratios(self) -> None:
        for name, ours, theirs in [("size", "relive", "sqlite"), ("reopen", "large", "small")]:
            row = every_row()[name]
            costs = {name: figures["median"] for name, figures in row["candidates"].items()}
            self.assertAlmostEqual(row["ratio"], costs[theirs] / costs[ours], 2)

    def test_reopening_a_store_that_has_lost_its_events_gives_no_figure(self) -> None:
        folder = scratch(self)
        with subprocess.Popen([BUILD / "tests/bench/durable/reopen", "store", "7", "100", "5"],
                              cwd=folder, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as child:
            self.assertEqual(child.stdout.readline(), "ready\n")
            (folder / "store").rename(folder / "aside")
            output, errors = child.communicate("0\n")
        self.assertEqual((child.returncode, output), (1, ""))
        self.assertIn("is that of another", errors)

    @on_disk
    def test_a_node_is_set_against_an_insert_for_each_event(self) -> None:
        row = every_row()["postgres"]
        rates = {name: figures["median"] for name, figures in row["candidates"].items()}
        self.assertAlmostEqual(row["ratio"], rates["relive"] / rates["inserts"], 2)

    @on_disk
    def test_plain_actors_are_set_against_the_fastest_setting_of_either_peer(self) -> None:
        for row in map(every_row().get, ["ping-pong", "flood", "spawn"]):
            rates = {name: figures["median"] for name, figures in row["candidates"].items()}
            ours = rates.pop("relive")
            self.assertEqual(set(rates), {"caf", "caf-1", "erlang", "erlang-1"})
            self.assertAlmostEqual(row["ratio"], ours / max(rates.values()), 2)

    @on_disk
    def test_less_memory_gives_a_higher_ratio(self) -> None:
        row = every_row()["idle-memory"]
        sizes = {name: figures["median"] for name, figures in row["candidates"].items()}
        self.assertAlmostEqual(row["ratio"], sizes["caf"] / sizes["relive"], 2)

    @on_disk
    def test_metrics_are_set_against_a_library_without_them(self) -> None:
        for row in map(every_row().get, ["metrics", "metrics-durable"]):
            rates = {name: figures["median"] for name, figures in row["candidates"].items()}
            self.assertAlmostEqual(row["ratio"], rates["relive"] / rates["unmetered"], 2)
        with self.assertRaisesRegex(AssertionError, "built with metrics"):
            run(BUILD / "tests/bench/actors/relive", "ping-pong", "9", "unmetered", text="0\n")

    @on_disk
    def test_overload_sets_ten_times_the_load_against_capacity_and_accounts_for_all(self) -> None:
        row = every_row()["overload"]
        rates = {name: figures["median"] for name, figures in row["candidates"].items()}
        self.assertAlmostEqual(row["ratio"], rates["10x"] / rates["capacity"], 2)
        self.assertEqual(set(row["loads"]), {f"{times}x{bounds}" for times in (1, 2, 10)
                                             for bounds in ("", "-lifted")})
        for load in row["loads"].values():
            self.assertGreater(load["offered"], 0)
            self.assertEqual(load["offered"], load["done"] + load["refused"] + load["dropped"])
            self.assertEqual(load["stored"], load["done"])
        self.assertEqual(row["loads"]["10x-lifted"]["refused"], 0)

    @on_disk
    def test_the_memory_of_sleeping_actors_is_set_against_its_limit(self) -> None:
        row = every_row()["sleep"]
        self.assertEqual(row["to"], "512 MB")
        self.assertAlmostEqual(row["ratio"], 512 / row["candidates"]["relive"]["median"], 2)

    @on_disk
    def test_import_is_set_against_sqlite_and_against_itself_on_a_tenth(self) -> None:
        for name, ours, theirs in [("import", "relive", "sqlite"),
                                   ("import-growth", "large", "small")]:
            row = every_row()[name]
            rates = {name: figures["median"] for name, figures in row["candidates"].items()}
            self.assertAlmostEqual(row["ratio"], rates[ours] / rates[theirs], 2)
        self.assertEqual(set(row["conditions"]), {"memory", "status", "events"})

    @on_disk
    def test_send_is_set_against_the_api(self) -> None:
        row = every_row()["send"]
        send, api = row["candidates"]["send"], row["candidates"]["api"]
        self.assertAlmostEqual(row["ratio"], send["median"] / api["median"], 2)
        self.assertGreater(send["listed_per_second"], 0)

    def test_a_wrong_reply_or_event_from_the_command_gives_no_figure(self) -> None:
        for edit, complaint in [('3s/"cents":"/&1/', "reply 3 is not"), ("9d", "reply 9 is not"),
                                ("9p", "more lines"), ('3s/"memo":"/&a/', "other events")]:
            folder = scratch(self)
            wrapper = folder / "relive"
            wrapper.write_text(f"""#!/bin/sh\n"{BUILD}/cli/relive" "$@" | sed '{edit}'\n""")
            wrapper.chmod(0o755)
            programs = BUILD / "tests/bench/durable"
            with self.assertRaisesRegex(AssertionError, complaint):
                run(programs / "send", "4", "9", wrapper, programs / "account.so", text="0\n",
                    cwd=folder)

    @on_disk
    def test_a_sustained_load_is_set_against_a_tenth_of_it(self) -> None:
        row = every_row()["sustained"]
        rates = {name: figures["median"] for name, figures in row["candidates"].items()}
        self.assertAlmostEqual(row["ratio"], rates["large"] / rates["short"], 2)
        self.assertEqual((len(row["tenths"]), len(row["conditions"])), (10, 8))
        self.assertGreater(min(*row["tenths"], row["stall_ms"], row["sync_ms"]), 0)

    def test_a_sustained_load_names_each_condition_that_it_does_not_meet(self) -> None:
        def costs(each: float) -> dict[str, float]:
            return {"write_us": each, "wake_us": each, "read_us": each}

        load = {f"tenth_{number}": 30 for number in range(1, 10)} | {
            "tenth_10": 20, "stall_ms": 50, "sync_ms": 900}
        for large, few, unmet in [({}, {}, []), ({"tenth_10": 19}, {}, ["last tenth"]),
                                  ({"stall_ms": 51}, {}, ["longest stall"]),
                                  ({"wake_us": 10}, {}, ["wake at 10 times the events"]),
                                  ({}, {"read_us": 3}, ["read at 10 times the actors"])]:
            fields, lines = growth.describe({"large": [load | costs(9) | large],
                                             "short": [costs(6)], "few": [costs(4) | few]})
            self.assertEqual([name for name, met in fields["conditions"].items() if not met], unmet)
            self.assertEqual([line.split(":")[0] for line in lines if "not met" in line], unmet)

    def test_overload_names_each_condition_that_a_load_does_not_meet(self) -> None:
        good = {"offered": 10, "done": 3, "refused": 6, "dropped": 1, "stored": 3, "p99_ms": 400,
                "target_wait_ms": 200, "early_kb": 1000, "late_kb": 1512, "offered_per_second": 10}
        swamped = good | {"p99_ms": 9000, "late_kb": 9000}
        for change, unmet in [({}, ""), ({"refused": 5}, "offered"), ({"stored": 4}, "stored"),
                              ({"p99_ms": 401}, "p99"), ({"late_kb": 1513}, "memory")]:
            fields, lines = loads.describe(
                {"1x": [good], "10x": [good | change], "10x-lifted": [swamped]})
            broken = [condition for condition, met in fields["conditions"].items() if not met]
            self.assertEqual([unmet in condition for condition in broken], [True] * bool(unmet))
            self.assertEqual([line for line in lines if "not met" in line],
                             [f"{condition}: not met at 10x" for condition in broken])

    def test_memory_is_what_a_run_adds_and_a_failed_check_gives_no_figure(self) -> None:
        grower = ("import sys; print('ready', flush=True); input(); kept = b'x' * 50_000_000; "
                  "print('{}', flush=True); sys.stdin.read(); sys.exit(int(sys.argv[1]))")
        command = [sys.executable, ROOT / "tests/bench/resident.py", "1000",
                   sys.executable, "-c", grower]
        figure = json.loads(run(*command, "0", text="1\n").splitlines()[1])
        self.assertAlmostEqual(figure["value"], 50_000, delta=5_000)
        with self.assertRaisesRegex(AssertionError, "failed its check"):
            run(*command, "1", text="1\n")

    @unittest.skipUnless(Path("/dev/shm").is_dir() and is_in_memory(Path("/dev/shm")), "no tmpfs")
    def test_a_folder_in_memory_is_refused(self) -> None:
        result = subprocess.run([*BENCH, "--folder=/dev/shm"], capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("real disk", result.stderr)

    def test_a_store_that_holds_other_events_fails_the_check(self) -> None:
        """The store is changed for one with as many events, but of other actors."""
        program, folder = BUILD / "tests/bench/durable/sqlite", scratch(self)
        run(program, "other", "7", "100", cwd=folder)
        (folder / "place").mkdir()
        with subprocess.Popen([program, "place/other", "9", "100"], cwd=folder, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as child:
            self.assertEqual(child.stdout.readline(), "ready\n")
            (folder / "place").rename(folder / "aside")
            (folder / "place").symlink_to(folder)
            self.assertIn("other events", child.communicate()[1])
        self.assertEqual(child.returncode, 1)


class Chart(unittest.TestCase):
    def draw(self, *rows: object) -> ElementTree.Element:
        text = "".join(json.dumps(row) + "\n" for row in rows)
        return ElementTree.fromstring(run(sys.executable, ROOT / "tests/bench/chart.py", text=text))

    def test_each_ratio_stands_at_its_place_on_the_axis_and_a_shortfall_is_named(self) -> None:
        chart = self.draw({"row": "a<&", "ratio": 8, "target": 2},
                          {"row": "b", "ratio": 0.25, "target": 1},
                          {"row": "c", "ratio": 1, "target": 1, "conditions": {"stall": False}})
        texts = chart.findall("{*}text")
        axis = {text.text: text.get("x") for text in texts if text.get("text-anchor") == "middle"}
        self.assertEqual([dot.get("cx") for dot in chart.findall("{*}circle")[1:]],
                         [axis["8"], axis["0.25"], axis["1"]])
        self.assertEqual([round(float(mark.get("x")) + 1) for mark in chart.findall("{*}rect")[2:]],
                         [round(float(axis[target])) for target in "211"])
        words = " ".join(text.text for text in texts)
        self.assertIn("1 of 3 rows", words)
        self.assertIn("a<& 8.00 2 b 0.25 1 missed c 1.00 1 in part", words)

    @on_disk
    def test_it_draws_every_row_of_the_benchmark(self) -> None:
        self.assertLessEqual(set(every_row()), set(self.draw(*every_row().values()).itertext()))

    def test_other_input_is_refused_with_its_line(self) -> None:
        good = {"row": "a", "ratio": 1, "target": 1}
        for rows, complaint in [([], "no rows"), ([good, [1]], "line 2: it names no row"),
                                ([good | {"ratio": None}], "line 1: 'a' has no ratio"),
                                ([good | {"target": 0}], "has no target")]:
            with self.assertRaisesRegex(AssertionError, complaint):
                self.draw(*rows)
