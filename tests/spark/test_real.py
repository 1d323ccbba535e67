"""Apache Spark itself, from RELIVE_TEST_SPARK. A JVM is slow to start, so each case does much."""

import csv
import os
import random
import unittest
from datetime import datetime, timedelta, timezone
from pathlib import Path

from command import json_lines, relive
from submitting import SparkTest, lines_in, node, summary

SPARK = os.environ.get("RELIVE_TEST_SPARK", "")
HERE = Path(__file__).resolve().parent
FUNCTIONS = ["spark-batch", "log-batch", "collect-local"]
DAY = 24 * 60 * 60
UPDATES = {
    "all": None,
    "count": {"event-count": 100},
    "duration": {"duration": {"hours": 24}},
    "events": {"sliding-window": {"size": 10, "slide": 2, "units": "events"}},
    "seconds": {"sliding-window": {"size": 2 * DAY, "slide": DAY, "units": "seconds"}},
}

# Passes the job on, and keeps a copy of its folder.
PASS_ON = f"""
    import shutil, subprocess
    os.environ["PATH"] = {str(Path(SPARK).parent)!r} + ":" + os.environ["PATH"]
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    del os.environ["SPARK_HOME"]
    code = subprocess.call([{SPARK!r}, *sys.argv[1:]])
    shutil.copytree(job, here / "kept")
    sys.exit(code)
"""


def last_batch(mode: str, path: Path) -> list[float]:
    with path.open() as file:
        rows = list(csv.DictReader(file))
    values = [float(row["value"]) for row in rows]
    if mode in ("duration", "seconds"):
        days = [datetime.fromisoformat(row["timestamp"]).replace(tzinfo=timezone.utc).timestamp()
                // DAY for row in rows]
        first = days[-1] - (1 if mode == "duration" else 2)
        return [value for value, day in zip(values, days) if first <= day < days[-1]]
    size, slide = {"all": (len(values), 1), "count": (100, 100), "events": (10, 2)}[mode]
    return values[:len(values) - (len(values) - size) % slide][-size:]


@unittest.skipUnless(SPARK, "no Spark was found or installed")
class Real(SparkTest):
    def generated(self, name: str, base: float, count: int) -> Path:
        chance, path = random.Random(name), self.folder / f"{name}.csv"
        path.write_text("timestamp,value\n" + "".join(
            f"{datetime(2015, 9, 1) + timedelta(minutes=10 * i)},"
            f"{base + chance.randrange(3) + chance.random()!r}\n" for i in range(count)))
        return path

    def check_every_mode(self, master: str) -> None:
        data = Path(os.environ.get("RELIVE_TEST_DATA", self.folder)) / "data" / "traffic"
        files = sorted(data.glob("*.csv")) or [self.generated("speed", 60, 2500)]
        files.append(self.generated("large", 1e9, 555))
        self.write_submit(PASS_ON)
        self.write_flow([node(f"{mode}-{function}", function, update, group={"by": "sensor"})
                         for mode, update in UPDATES.items() for function in FUNCTIONS])
        words = self.run_words(*files, "--time", "timestamp", "--filename-field", "sensor",
                               "--spark", master, "--no-fallback")
        relive(*words, env=self.environment)

        states = self.states()
        for mode in UPDATES:
            for path in files:
                expected = summary(last_batch(mode, path))
                spark = states[f"f/{mode}-spark-batch/{path.stem}"]
                for function in FUNCTIONS:
                    name = f"f/{mode}-{function}/{path.stem}"
                    self.assertEqual(states[name]["source"], function, name)
                    self.assert_agrees(states[name], expected, name)
                    self.assert_agrees(states[name], {key: spark[key] for key in expected}, name)
                for key in ("min", "max", "median"):
                    self.assertEqual(spark[key], expected[key], "doubles cross exactly")

        self.check_each_batch(self.folder / "kept")
        relive(*words, env=self.environment)
        self.assertEqual(len(self.starts()), 1, "neither windows nor replay start more jobs")
        self.assert_cleaned_up()

    def check_each_batch(self, job: Path) -> None:
        """A state shows only its last batch."""
        values = [row["item"] for row in lines_in(job / "items")]
        results = {row["batch"]: row["result"] for row in lines_in(job / "results")}
        batches = lines_in(job / "batches")
        self.assertGreater(len(batches), 1000)
        for batch in batches:
            self.assert_agrees(results[batch["batch"]],
                               summary(values[batch["start"]:batch["stop"]]), batch)

    def test_one_job_serves_every_update_mode_and_agrees_with_the_other_functions(self) -> None:
        self.check_every_mode("local[2]")

    @unittest.skipUnless(os.environ.get("RELIVE_TEST_SPARK_CLUSTER"), "./dev test-spark runs it")
    def test_a_cluster_gives_the_same_answers(self) -> None:
        self.check_every_mode("local-cluster[2,1,1024]")

    def test_the_job_that_the_manual_shows_serves_a_users_type(self) -> None:
        self.assertIn((HERE / "spread_spark.py").read_text(),
                      (HERE.parents[1] / "docs" / "spark.md").read_text())
        self.write_submit(PASS_ON)
        self.write_flow([node(function, function, {"event-count": 3}, type="spread")
                         for function in FUNCTIONS])
        relive(*self.run_words("--plugin", os.environ["RELIVE_SPREAD_PLUGIN"], "--spark",
                               "local[2]", "--no-fallback"),
               stdin=json_lines({"value": value} for value in [1, 2, 3, 10, "2.5", 4, 99]),
               env=self.environment, cwd=HERE)
        states = self.states("--plugin", os.environ["RELIVE_SPREAD_PLUGIN"])
        for function in FUNCTIONS:
            state = states[f"f/{function}"]
            self.assertEqual((state["spread"], state["events"], state["source"]),
                             (7.5, 3, function))
