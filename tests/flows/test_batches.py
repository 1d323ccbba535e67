"""State functions, their update modes and copies. Spark is absent here, and so falls back."""

import csv
import itertools
import os
from datetime import UTC, datetime
from pathlib import Path

from flows import (START, TIMED, FlowTest, batch, flow_of, logged, node, readings, sliding, stats,
                   threshold, values, zscore)
from model import BATCH_FUNCTIONS, Json

UPDATES = {"all": None, "count": {"event-count": 7}, "duration": {"duration": {"seconds": 5}},
           "events": sliding(10, 3), "seconds": sliding(6, 2, "seconds")}


def prefixes(numbers: list[int]) -> list[Json]:
    """Group N gets the first N, so one run shows the state after each event."""
    return [row for n in range(1, len(numbers) + 1) for row in values(numbers[:n], g=str(n))]


class Batches(FlowTest):
    def test_all_combinations_agree_in_each_update_mode(self) -> None:
        actors = []
        for (mode, update), switches in itertools.product(
                UPDATES.items(), itertools.product((False, True), repeat=4)):
            if any(switches):
                functions = itertools.compress(BATCH_FUNCTIONS, switches)
                actors.append(stats(mode + "-" + "".join(str(int(on)) for on in switches), by="g",
                                    state=batch(update, *functions, rolls=switches[3])))
        self.check(flow_of(actors), readings(1, 150, disorder=0.05), *TIMED)
        self.assertRegex(self.result.err, "(?i)spark")
        self.assertLess(self.result.err.count("\n"), 100, "a warning for each batch is a flood")

    def test_all_off_is_an_error(self) -> None:
        off = dict.fromkeys(("calc-local", *BATCH_FUNCTIONS), False)
        result = self.run_flow(flow_of([stats("s", state=off)]), "-", code=1)
        self.assertIn("actors[0].state", result.err)

    def test_no_fallback_makes_a_missing_spark_an_error_and_loses_nothing(self) -> None:
        flow = flow_of([stats("s", state=batch({"event-count": 2}, "spark-batch", "log-batch"))])
        rows = values(range(5))
        result = self.run_flow(flow, self.file("rows.jsonl", rows), "--no-fallback", code=1)
        self.assertRegex(result.err, "(?i)spark")
        self.check(flow, rows)

    def test_a_batch_replaces_the_state_and_the_rolling_update_carries_on(self) -> None:
        off = {"enabled": False, "update": {"event-count": 3}}
        states = self.check(flow_of([
            stats("ten", by="g", state={"log-batch": {"update": {"sliding-window": {
                "size": 10, "slide": 2}}}}),
            stats("five", by="g", state=batch(sliding(5, 2), "collect-local", rolls=False)),
            stats("zero", by="g", state=batch(sliding(4, 0), "log-batch", rolls=False)),
            stats("off", by="g", state={"log-batch": off, "calc-local": {"enabled": True}}),
        ]), prefixes([1 << n for n in range(12)]))

        def after(name: str, key: str, *events: int) -> list[object]:
            return [states[f"f/{name}/{n}"].get(key) for n in events]

        self.assertEqual(after("ten", "count", 9, 10, 11, 12), [9, 10, 11, 10])
        self.assertEqual(after("ten", "median", 9, 10, 11, 12), [None, 24, 24, 96])
        self.assertEqual(after("five", "sum", 4, 5, 6, 7, 9), [None, 31, 31, 31 << 2, 31 << 4])
        self.assertEqual(after("zero", "sum", 4, 7, 8), [15, 15, 15 << 4])

    def test_a_late_event_only_raises_late(self) -> None:
        update = {"duration": {"hours": 1, "minutes": 29, "seconds": 60}}
        start, span = START - START % 5_400_000, 5_400_000
        rows = [{"v": v, "t": start + time}
                for v, time in [(1, 5), (2, span - 1), (4, span), (8, span - 1), (16, span + 1)]]
        states = self.check(flow_of([stats("held", state=batch(update, "log-batch", rolls=False)),
                                     stats("rolls", state=batch(update, "collect-local"))]),
                            rows, *TIMED)
        self.assert_state(states["f/held"], sum=3.0, late=1, skipped=0)
        self.assert_state(states["f/rolls"], sum=23.0, late=1, median=1.5)

    def test_a_trigger_waits_for_the_batch_that_it_reads(self) -> None:
        self.check(logged(*(zscore(f"{name}-{rolls}", 1, state=batch(sliding(22, 5), name,
                                                                     rolls=rolls))
                            for name in BATCH_FUNCTIONS for rolls in (False, True))),
                   readings(2, 200))
        self.assertGreater(len(self.log("spark-batch-False-log")), 5)


class Copies(FlowTest):
    def test_round_robin_copies_drift_with_local_state_and_validation_warns(self) -> None:
        states = self.check(flow_of([
            stats("rolling", copies=2, routing="round-robin"),
            stats("own", copies=2, routing="round-robin",
                  state=batch({"event-count": 2}, "collect-local", rolls=False)),
        ]), values([1, 100] * 3))
        self.assertEqual([states[f"f/{name}#{n}"]["sum"] for name in ("rolling", "own")
                          for n in (0, 1)], [3, 300, 2, 200])
        self.assertIn("drift", self.result.err)

    def test_with_a_batch_from_the_log_they_agree_at_the_end_of_each(self) -> None:
        flow = flow_of(stats(name, copies=3, routing="round-robin",
                             state=batch(sliding(5, 2), name))
                       for name in ("log-batch", "spark-batch"))
        rows = values(n * n for n in range(9))
        for count in range(5, 10):
            states = self.check(flow, rows[:count])
            for name in ("log-batch", "spark-batch"):
                sums = {states[f"f/{name}#{n}"]["sum"] for n in range(3)}
                self.assertEqual(len(sums), 1 if count % 2 else 2)
        self.assertNotIn("drift", self.result.err)

    def test_both_routings_in_each_update_mode(self) -> None:
        self.check(flow_of(
            stats(f"{mode}-{function}-{routing}{by}", by=by, copies=3, routing=routing,
                  state=batch(update, function))
            for mode, update in UPDATES.items() for function in ("collect-local", "log-batch")
            for routing in ("round-robin", "broadcast") for by in ("", "g")),
            readings(3, 120), *TIMED)

    def test_stateless_copies_keep_the_order_of_the_rows(self) -> None:
        self.check(flow_of([threshold("one", ">", 50), node("one-log", "log"),
                            threshold("many", ">", 50, copies=4, routing="round-robin"),
                            node("many-log", "log"), node("each-log", "log"),
                            threshold("each", ">", 50, copies=2, routing="broadcast")],
                           "one>one-log", "many>many-log", "each>each-log"), readings(4, 500))
        self.assertEqual(self.log_bytes("many-log"), self.log_bytes("one-log"))


class Traffic(FlowTest):
    def test_road_speeds_give_the_known_answers_by_every_function(self) -> None:
        if "RELIVE_TEST_DATA" not in os.environ:
            self.skipTest("RELIVE_TEST_DATA is not set")
        paths = sorted(Path(os.environ["RELIVE_TEST_DATA"], "data", "traffic").glob("*.csv"))
        updates = {"all": None, "count": {"event-count": 500}, "last": sliding(12, 1),
                   "day": {"duration": {"hours": 24}}, "hours": sliding(21_600, 7200, "seconds")}
        flow = flow_of([
            node("speed", "stats", {"field": "value"}, "sensor"),
            *(node(f"{mode}-{name}", "stats", {"field": "value"}, "sensor",
                   state=batch(update, name, rolls=False))
              for mode, update in updates.items() for name in BATCH_FUNCTIONS)])
        self.run_flow(flow, *paths, "--filename-field", "sensor", "--time", "timestamp")

        def milliseconds(text: str) -> int:
            return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 1000

        states = self.assert_as_modelled(flow, [
            {**row, "sensor": path.stem, "t": milliseconds(row["timestamp"])}
            for path in paths for row in csv.DictReader(path.read_text().splitlines())])
        known = {"count": 2500, "avg": 81.9068, "sd": 8.744856417346}
        self.assert_state(states["f/speed/speed_6005"], **known)
        for name in BATCH_FUNCTIONS:
            self.assert_state(states[f"f/all-{name}/speed_6005"], **known, median=82.0)
            self.assertAlmostEqual(states[f"f/last-{name}/speed_6005"]["avg"], 83.083333, places=6)
