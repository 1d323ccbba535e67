"""Each built-in type on cases that can be checked by hand, and the care taken over numbers."""

import math

from command import Running, column, json_lines
from flows import (START, TIMED, FlowTest, batch, flow_of, logged, node, starts, stats, threshold,
                   values, window, zscore)
from model import OPERATORS


class Types(FlowTest):
    def windows(self, name: str) -> list[str]:
        return ["".join(str(event["v"]) for event in line["data"]) for line in self.log(name)]

    def test_a_threshold_passes_from_its_bound_up_or_as_its_op_says(self) -> None:
        flow = logged(node("plain", "threshold", {"key": "v", "threshold": 10.5}),
                      *(threshold(f"op{n}", op, 10.5) for n, op in enumerate(OPERATORS)))
        self.check(flow, [{"other": 11}, *values([10.5, 10.7, 10.4, "10.5", "", "x", None, True])])
        self.assertEqual(self.log("plain-log"), values([10.5, 10.7, "10.5"]))
        self.assertEqual(self.log("op5-log"), values([10.7, 10.4]))
        self.assertEqual(self.result.out, "")

    def test_a_missing_field_fails_include_and_passes_exclude(self) -> None:
        keep, drop = starts("include", "a", "ab"), starts("exclude", "b", "é")
        flow = logged(*(node(name, "filter", {"filters": rules}) for name, rules in
                        [("in", [keep]), ("out", [drop]), ("both", [keep, drop])]))
        rows = [{"a": "abc"}, {"a": "ab", "b": "éa"}, {"a": "a", "b": "aé"}, {"a": "cab"}, {"c": 1}]
        self.check(flow, [{"n": n, **row} for n, row in enumerate(rows)])
        self.assertEqual([column(self.log(f"{name}-log"), "n") for name in ("in", "out", "both")],
                         [[0, 1], [0, 2, 3, 4], [0]])

    def test_stats_give_the_population_variance_and_emit_nothing(self) -> None:
        states = self.check(logged(stats("s", by="g"),
                                   stats("b", by="g", state=batch(None, "collect-local"))),
                            values([2, 6, 1], g="odd") + values([2, 6, 1, 9], g="even"))
        self.assert_state(states["f/s/odd"], count=3, sum=9.0, avg=3.0, sd=math.sqrt(14 / 3),
                          min=1.0, max=6.0, skipped=0, median=None, source=None)
        self.assert_state(states["f/b/odd"], median=2.0, source="collect-local")
        self.assert_state(states["f/b/even"], median=4.0)

    def test_empty_stats_have_a_count_of_0_and_the_rest_null(self) -> None:
        flow = flow_of([stats("blank"), threshold("none", ">", 0), stats("idle")], "none>idle")
        for rows in ([], values([""])):
            states = self.check(flow, rows)
            for name in ("f/blank", "f/idle"):
                self.assertEqual([states[name][key] for key in "count sum avg sd min max".split()],
                                 [0, None, None, None, None, None])

    def test_windows_by_count_are_oldest_first_and_never_partial(self) -> None:
        shapes = {"a": (3, 1), "b": (3, 3), "c": (3, 0), "d": (5, 2), "e": (2, 3), "f": (10, 1)}
        self.check(logged(*(window(name, "count", *shape) for name, shape in shapes.items())),
                   values(range(1, 10)))
        self.assertEqual(self.windows("a-log")[:3], ["123", "234", "345"])
        self.assertEqual([self.windows(f"{name}-log") for name in "bcdef"],
                         [["123", "456", "789"], ["123", "456", "789"],
                          ["12345", "34567", "56789"], ["12", "45", "78"], []])

    def test_windows_in_event_time_are_half_open_aligned_and_closed_by_events_only(self) -> None:
        times = [400, 999, 1000, 999, 1999, 1500, 5000, 4999, 5001]
        states = self.check(logged(window("w", "time", 1000), window("s", "time", 2000, 1000)),
                            [{"v": n, "t": START + time} for n, time in enumerate(times)], *TIMED)
        self.assertEqual(self.windows("w-log")[0], "01")
        self.assertEqual([sorted(data) for data in self.windows("w-log")[1:]], [list("245")])
        self.assert_state(states["f/w"], late=2)

    def test_zscore_needs_over_20_earlier_values_and_scores_against_those_alone(self) -> None:
        usual = [1, 5] * 10
        rows = (values(usual + [50], g="at20") + values(usual + [3, 50], g="at21")
                + values(usual + ["", 50], g="blank") + values(usual + [3, -50], g="low")
                + values([0.1] * 30, g="flat") + values(usual + [1, 5, 15.1], g="within"))
        self.check(logged(zscore("z", 6.1, by="g")), rows)
        self.assertEqual(self.log("z-log"), [{"v": 50, "g": "at21", "outlier": True}])

    def test_an_outlier_of_an_outlier_has_the_key_once(self) -> None:
        flow = logged(zscore("z", 2))
        self.check(flow, values([1, 5] * 11 + [50], outlier=False))
        self.assertEqual(self.log_bytes("z-log").count(b"outlier"), 1)

    def test_an_unknown_input_keeps_the_state_of_a_machine(self) -> None:
        table = {"off": {"push": "on"}, "on": {"push": "off", "kick": "broken"}, "broken": {}}
        inputs = {"a": ["kick"], "b": ["push", "what"], "c": ["push", "kick", "push"]}
        machine = node("m", "fsm", {"key": "v", "table": table, "s0": "off"}, by="g")
        states = self.check(logged(machine),
                            [row for g in inputs for row in values(inputs[g], g=g)] + [{"g": "b"}])
        self.assertEqual([states[f"f/m/{g}"]["s"] for g in inputs], ["off", "on", "broken"])

    def test_a_log_journals_each_event_and_is_all_that_run_prints(self) -> None:
        rows = [{"v": 1, "text": 'a "line"\nbreak \x1b é 😀', "deep": {"list": [1, None]}}, {"v": 2}]
        flow = flow_of([{**node("out", "log"), "params": {}}, stats("s")])
        result = self.run_flow(flow, "-", stdin=json_lines(rows))
        self.assertEqual(result.rows, rows)
        self.assertNotIn("\x1b", result.out)
        journaled = str(column(self.rows("events", "f/out"), "data"))
        self.assertIn(str(rows[0]["deep"]), journaled)


class RecordedTime(FlowTest):
    def start(self, milliseconds: int) -> list[str]:
        flow = flow_of([window("w", "time", milliseconds), {**node("out", "log"), "params": {}}],
                       "w>out")
        return ["run", str(self.store), str(self.flow_file(flow)), "-"]

    def test_a_timer_closes_a_window_while_the_pipe_stays_open(self) -> None:
        running = Running(self, *self.start(100))
        for row in values([1, 2]):
            self.assertEqual(running.ask(row), {"data": [row]})
        self.assertEqual(running.finish().out, "")

    def test_the_timer_outlives_the_run_that_set_it(self) -> None:
        words = self.start(1500)
        first = Running(self, *words)
        first.write(json_lines(values([1])))
        closed = first.finish().rows or [Running(self, *words).read()]
        self.assertEqual(closed, [{"data": values([1])}])

    def test_the_end_of_input_closes_nothing(self) -> None:
        running = Running(self, *self.start(365 * 86_400_000))
        running.write(json_lines(values([1, 2])))
        self.assertEqual(running.finish().out, "")

    def test_a_timer_closes_a_batch(self) -> None:
        second = {"duration": {"seconds": 1}}
        flow = flow_of(stats(name, state=batch(second, name, rolls=False))
                       for name in ("collect-local", "log-batch"))
        flow["actors"].append({**node("out", "log"), "params": {}})
        running = Running(self, "run", self.store, self.flow_file(flow), "-")
        running.ask({"v": 7})
        while not all(self.states().get(f"f/{name}", {}).get("source") == name
                      for name in ("collect-local", "log-batch")):
            self.assertIsNone(running.process.poll())
        running.finish()


class Numbers(FlowTest):
    FLOW = flow_of([stats("rolling", by="g"),
                    *(stats(name, by="g", state=batch({"event-count": 3}, name))
                      for name in ("collect-local", "log-batch")),
                    stats("all", by="g", state=batch(None, "log-batch"))])

    def test_the_variance_is_stable_far_from_zero(self) -> None:
        states = self.check(self.FLOW, values([1e9 + n % 3 for n in range(300)], g="a")
                            + values([-1e9 - n for n in range(7)], g="b")
                            + values([1e15, 1, -1e15], g="c"))
        self.assert_state(states["f/rolling/a"], avg=1e9 + 1, sd=math.sqrt(2 / 3))

    def test_what_is_no_number_is_skipped_and_fills_no_slot(self) -> None:
        junk = ["", " ", "NaN", "nan", "inf", "-Infinity", "1e999", "0x10", "12abc", "-", None,
                True, [1], {"v": 1}]
        rows = values(["4", *junk, "-2.5e1"], g="a") + [{"g": "a"}] + values([6], g="a")
        self.assert_state(self.check(self.FLOW, rows)["f/log-batch/a"], count=3, sum=-15.0,
                          median=4.0, skipped=len(junk) + 1)

    def test_sums_that_overflow_leave_valid_json(self) -> None:
        self.run_flow(self.FLOW, self.file("huge", values([1.7e308] * 4 + [-1.7e308] * 2, g="a")))
        self.assert_state(self.states()["f/all/a"], count=6, max=1.7e308, median=1.7e308)

    def test_a_decimal_comma_is_read_rightly_or_refused_by_name(self) -> None:
        path = self.file("prices.csv", b"g;v\na;1.234,5\na;2,5\n")
        result = self.run_flow(self.FLOW, path, code=(0, 1))
        if result.code:
            self.assertIn("1.234,5", result.err)
        else:
            self.assert_state(self.states()["f/rolling/a"], count=2, sum=1237.0)
