"""Whole flows: links, groups and order, validation, and input that comes in pieces."""

import random

from command import column, json_lines, relive
from flows import (START, TIMED, FlowTest, batch, flow_of, logged, node, readings, sliding, starts,
                   stats, threshold, values, window, zscore)
from model import BATCH_FUNCTIONS, Json


def random_state(dice: random.Random, least: int) -> Json:
    size = least + dice.randrange(8)
    update = dice.choice([{"event-count": size}, sliding(size, dice.randint(0, size)),
                          {"duration": {"seconds": size}},
                          sliding(size, dice.randint(0, size), "seconds")])
    functions = dice.sample(BATCH_FUNCTIONS, dice.randrange(3))
    return batch(update, *functions, rolls=not functions or dice.random() < 0.5)


def random_flow(seed: int, size: int) -> Json:
    """Two paths may deliver one row in either order, so a window takes only events that are
    rows unchanged: those are alike whichever comes first."""
    dice = random.Random(seed)
    actors, links, plain, emitters = [], [], [], []
    table = {s: {g: dice.choice("xyz") for g in ("a", "b")} for s in "xyz"}
    for name in (f"n{n}" for n in range(size)):
        by = dice.choice(("", "g"))
        copies = dice.choice([{}, {}, {"copies": 2, "routing": "round-robin"}])
        rule = starts(dice.choice(("include", "exclude")), "g", dice.choice(("a", "ab", "b")))
        actor = dice.choice([
            threshold(name, dice.choice(("<", ">=")), dice.randint(40, 60), by=by, **copies),
            node(name, "filter", {"filters": [rule]}, **copies),
            stats(name, by=by, state=random_state(dice, 1)),
            zscore(name, dice.choice((0.5, 2)), by=by, state=random_state(dice, 21)),
            window(name, "count", dice.randint(3, 5), dice.randrange(4), by=by),
            window(name, "time", 3000, dice.choice((0, 1000, 2000)), by=by),
            node(name, "fsm", {"key": "g", "table": table, "s0": "x"})])
        pool = emitters if actor["type"] == "stats" else plain
        links += [f"{feeder}>{name}" for feeder in dice.sample(pool, min(len(pool),
                                                                         dice.randrange(3)))]
        actors.append(actor)
        if actor["type"] in ("threshold", "filter"):
            plain.append(name)
        if actor["type"] not in ("stats", "fsm"):
            emitters.append(name)
            actors.append(node(f"{name}-log", "log"))
            links += [f"{feeder}>{name}-log" for feeder in sorted({name, dice.choice(emitters)})]
    dice.shuffle(actors)
    return flow_of(actors, *links)


class Graphs(FlowTest):
    def test_a_diamond_with_a_long_side_delivers_in_the_order_of_the_rows(self) -> None:
        flow = flow_of([threshold("top", ">", 0), threshold("short", "<", 55),
                        *(threshold(f"long{n}", ">", 45, by="g") for n in range(3)),
                        window("pairs", "count", 2), node("out", "log"), node("pairs-log", "log")],
                       "top>short", "top>long0", "long0>long1", "long1>long2", "long2>out",
                       "short>out", "long2>pairs", "short>pairs", "pairs>pairs-log")
        self.check(flow, readings(5, 3000))
        order = column(self.log("out"), "n")
        self.assertEqual(order, sorted(order))
        self.assertLess(len(set(order)), len(order), "no row took both sides")

    def test_files_are_read_in_argument_order_and_give_their_names(self) -> None:
        (self.folder / "deep.er").mkdir()
        paths = [self.file("deep.er/z.csv", b"v\n1\n2\n"), self.file("a.b.jsonl", values([3]))]
        self.run_flow(flow_of([stats("s", by="sensor"), node("out", "log")]), *paths,
                      "--filename-field", "sensor")
        self.assertEqual(self.log("out"), values("12", sensor="z") + values([3], sensor="a.b"))
        self.assert_state(self.row("state", "f/s/z")["state"], count=2)

    def test_any_value_names_a_group_and_a_row_without_one_is_counted(self) -> None:
        names = ["a", "A", "a/b", "a#0", "a b", "é", "..", "", 7]
        rows = [{"g": name, "v": n} for n, name in enumerate(names)] + values([1, 2, 3])
        states = self.check(flow_of([stats("s", by="g")]), rows)
        self.assertEqual(sum(state.get("count") or 0 for state in states.values()), len(names))
        self.assert_state(states["f/s"], skipped=3)

    def test_seeded_random_flows_do_as_the_model_does(self) -> None:
        for seed in range(4):
            with self.subTest(seed=seed):
                self.use_store(f"store{seed}")
                self.check(random_flow(seed, 20), readings(seed, 300, seed % 2 * 0.05), *TIMED)

    def test_the_result_is_the_same_however_the_input_is_split(self) -> None:
        flow, rows = random_flow(10, 24), readings(10, 300, 0.03)
        logs = [actor["name"] for actor in flow["actors"] if actor["type"] == "log"]
        whole = self.check(flow, rows, *TIMED), [self.log_bytes(name) for name in logs]
        pieces = [rows[:1], rows[1:97], rows[97:210], rows[210:]]
        paths = [self.file(f"piece{9 - n}", piece) for n, piece in enumerate(pieces)]
        for way in ("files", "runs", "growing", "pipes"):
            with self.subTest(way):
                self.use_store(way)
                for n, path in enumerate(paths):
                    if way == "runs":
                        self.run_flow(flow, path, *TIMED)
                    elif way == "growing":
                        self.run_flow(flow, self.file("grows", sum(pieces[:n + 1], [])), *TIMED)
                    elif way == "pipes":
                        self.run_flow(flow, "-", *TIMED, stdin=json_lines(pieces[n]))
                if way == "files":
                    self.run_flow(flow, *paths, *TIMED)
                self.assertEqual(self.states(), whole[0])
                self.assertTrue([self.log_bytes(name) for name in logs] == whole[1])

    def test_a_second_run_adds_nothing(self) -> None:
        flow = flow_of([stats("s", state=batch(None, "spark-batch")), node("kept", "log"),
                        {**node("out", "log"), "params": {}}])
        path = self.file("rows", values(range(5)))
        self.assertEqual(self.run_flow(flow, path).rows, values(range(5)))
        before = self.rows("state"), self.log_bytes("kept")
        self.assertEqual(self.run_flow(flow, path).out, "")
        self.assertEqual((self.rows("state"), self.log_bytes("kept")), before)


class Validation(FlowTest):
    def test_an_invalid_flow_lists_all_its_errors_and_stores_nothing(self) -> None:
        count, other = {"update": {"event-count": 2}}, {"update": {"event-count": 3}}
        flow = flow_of([
            node("a", "nonsense"), node("b", "stats", {"field": 7}), stats("b"),
            stats("d", colour="red"), threshold("e", "=>", 1), threshold("f", "<", 1),
            stats("g", state={"calc-local": count}),
            stats("h", state={"log-batch": {"update": {"event-count": 2, **sliding(2, 1)}}}),
            stats("i", state={"log-batch": count, "collect-local": other}),
            window("j", "count", 0), stats("k", copies=2, routing="random"),
        ], "e>f", "f>e", "d>nowhere")
        result = self.run_flow(flow, self.file("rows", values([1])), code=1)
        for place in ("actors[0].type", "actors[1].params.field", "actors[2].name",
                      "actors[3].colour", "actors[4].params.op", "actors[6].state.calc-local",
                      "actors[7].state.log-batch.update", "actors[8].state",
                      "actors[9].params.number", "actors[10].routing", "links[2].to", "cycle"):
            self.assertIn(place, result.err)
        self.assertEqual((result.out, self.store.exists()), ("", False))

    def test_a_log_may_not_write_to_an_input(self) -> None:
        rows = self.file("rows", values([1]))
        for name in ("rows", "flow.json"):
            flow = flow_of([node("out", "log", {"file": f"{self.folder}/./{name}"})])
            self.assertIn("also an input", self.run_flow(flow, rows, code=1).err)
        self.assertEqual((rows.read_bytes(), self.store.exists()), (json_lines(values([1])), False))

    def test_rows_that_could_close_very_many_windows_go_in_parts_and_keep_their_order(self) -> None:
        flow = flow_of([window("w", "time", 2000, 1, by="g"), node("out", "log")], "w>out")
        # Each group has one row, but for the last row, which closes two windows of the first.
        rows = [{"t": START + at * 2000, "g": str(at)} for at in range(600)]
        rows += [{"t": START + 599 * 2000 + 1, "g": "599"}, {"t": START + 2, "g": "0"}]
        self.run_flow(flow, self.file("rows", rows), *TIMED)
        self.assertEqual(self.log("out"), [{"data": [rows[at]]} for at in (599, 0, 0)])
        self.assertEqual(sum(state["count"] for state in self.states().values()), len(rows) + 3)

    def test_check_and_dot_store_nothing(self) -> None:
        path = self.flow_file(logged(threshold("slow", "<", 40)))
        relive("run", self.store, path, "--check")
        self.assertRegex(relive("run", self.store, path, "--dot").out, r"(?s)digraph.*slow.*->")
        self.assertFalse(self.store.exists() or self.log_path("slow-log").exists())

    def test_a_changed_flow_works_or_says_what_no_longer_fits(self) -> None:
        self.check(flow_of([stats("speed")]), values([1, 2]))
        more = self.file("more", values([6]))
        refused = self.run_flow(flow_of([window("speed", "count", 2)]), more, code=1)
        self.assertRegex(refused.err, "speed.*type|type.*speed")
        self.run_flow(flow_of([stats("new"), stats("speed")]), more)
        states = self.states()
        self.assertEqual((states["f/speed"]["sum"], states["f/new"]["sum"]), (9, 6))
