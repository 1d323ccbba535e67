"""The flows of examples/flows run as they are, and so does its plug-in's type."""

import json
import os
from pathlib import Path

from command import StoreTest, column, relive

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "flows"
PEAK = ("--plugin", os.environ["RELIVE_PEAK_PLUGIN"])


class Examples(StoreTest):
    def run_flow(self, flow, *words, **options):
        return relive("run", self.store, EXAMPLES / flow, *words, cwd=self.folder, **options)

    def state(self, actor, *words):
        return self.row("state", actor, *words)["state"]

    def peak_flow(self, **changes):
        flow = json.loads((EXAMPLES / "records.json").read_text())
        flow["actors"][0].update(changes)
        path = self.folder / "flow.json"
        path.write_text(json.dumps(flow))
        return path

    def test_road_logs_slow_traffic_and_keeps_each_sensors_last_four(self) -> None:
        result = self.run_flow("road.json", EXAMPLES / "north.csv", EXAMPLES / "south.csv",
                               "--filename-field", "sensor")
        self.assertEqual(column(result.rows, "speed"), ["38", "35.5"])
        north = self.state("road/speed/north")
        self.assertEqual([north[key] for key in ("count", "avg", "median", "skipped", "source")],
                         [4, 62, 66, 1, "log-batch"])

    def test_boiler_reads_decimal_commas_and_logs_its_spike(self) -> None:
        self.run_flow("boiler.json", EXAMPLES / "boiler.csv", "--time", "time")
        self.assertEqual(json.loads((self.folder / "alarms.jsonl").read_text()),
                         {"time": "2024-05-06T09:50:00Z", "bar": "2,9", "outlier": True})
        hourly = self.state("boiler/hourly")
        self.assertEqual([hourly[key] for key in ("count", "median", "max")], [12, 1.5, 2.9])

    def test_doors_follows_each_real_door(self) -> None:
        result = self.run_flow("doors.json", EXAMPLES / "doors.jsonl")
        self.assertEqual([column(row["data"], "door") for row in result.rows],
                         [["front", "back"], ["back", "front"]])
        self.assertEqual([self.state(f"doors/door/{door}")["s"] for door in ("front", "back")],
                         ["ajar", "locked"])

    def test_records_runs_a_users_type_and_adds_nothing_the_second_time(self) -> None:
        for expected in (["1,6", "2,9"], []):
            result = self.run_flow("records.json", EXAMPLES / "boiler.csv", *PEAK)
            self.assertEqual(column(result.rows, "bar"), expected)
            top = self.state("records/top", *PEAK)
            self.assertEqual((top["seen"], top["highest"]), (16, 2.9))

    def test_a_users_trigger_sees_what_its_batch_and_update_left(self) -> None:
        rows = b"bar\n9\n1\n2\nnone\n3\n5\n"
        pairs = {"update": {"event-count": 2}}
        for name, state, emitted, seen, highest in [
            ("rolling", {}, [], 5, 9),
            ("kept", {"collect-local": pairs}, ["5"], 3, 5),
            ("journal", {"log-batch": pairs}, ["5"], 3, 5),
            ("batch-only", {"calc-local": False, "log-batch": pairs}, ["5"], 2, 3),
            ("all", {"calc-local": False, "log-batch": True}, [], 5, 9),
        ]:
            with self.subTest(name):
                self.store = self.folder / name
                result = self.run_flow(self.peak_flow(state=state), *PEAK, stdin=rows)
                self.assertEqual(column(result.rows, "bar"), emitted)
                top = self.state("records/top", *PEAK)
                self.assertEqual((top["seen"], top["highest"], top["skipped"]), (seen, highest, 1))

    def test_a_users_type_checks_its_params_and_needs_its_plugin(self) -> None:
        flow = self.peak_flow(params={"field": "bar", "margin": -1})
        self.assertIn("actors[0].params: 'margin' must be", self.run_flow(flow, *PEAK, code=1).err)
        self.assertIn("unknown type 'peak'", self.run_flow("records.json", code=1).err)
        self.assertFalse(self.store.exists())
