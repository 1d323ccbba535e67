"""Every verb on a URL: with no node, and beside two."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from unittest import mock

from command import (BANK, NOTES, PATIENCE_SECONDS, Running, column, command, deposit,
                     json_lines, relive)
from verbs import UrlTest, until

PROJECTOR = os.environ["RELIVE_PROJECTOR"]
POISON = os.environ["RELIVE_POISON_PLUGIN"]
ACCOUNTS = sorted(f"account/{number}" for number in range(20))
DEPOSITS = [deposit(number, 5, f"d{turn}") for turn in range(3) for number in range(20)]
FLOW = '{"name":"f","actors":[{"name":"out","type":"log"}]}'


class Verbs(UrlTest):
    def setUp(self) -> None:
        super().setUp()
        Path("rows.csv").write_text("name\na\nb\n")
        Path("flow.json").write_text(FLOW)

    def read_everything(self) -> None:
        self.assertEqual(self.row("status")["events"], len(DEPOSITS))
        self.assertEqual(column(self.rows("actors"), "actor"), ACCOUNTS)
        self.assertEqual(self.rows("actors", "--refusing"), [])
        self.assertEqual(len(self.rows("events")), len(DEPOSITS))
        self.assertEqual(column(self.rows("events", "account/7", "--last", 2), "seq"), [2, 3])
        self.assertEqual(self.balances(), dict.fromkeys(ACCOUNTS, 15))
        for verb in ("snapshots", "timers", "effects", "projections", "dead-letters"):
            self.assertEqual(self.rows(verb), [])
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
        self.assertIn("did you mean", relive("events", self.url, "acount/7").err)
        self.assertEqual(self.row("import", "rows.csv", "--actor", "name", "--dry-run")["imported"],
                         2)
        self.assertIn("makes no sense", relive("budget", self.url, code=1).err)
        self.assertIn("makes no sense", relive("budget", self.url, "1GB", code=1).err)
        self.assertIn("makes no sense", relive("recover", self.url, "--salvage", "new", code=1).err)

    def copy_out_and_back(self) -> None:
        events = self.rows("events")
        copies = [self.server.store_url() for _ in range(4)]
        self.row("backup", "backup")
        relive("restore", "backup", copies[0])
        relive("restore", "-", "exported", stdin=relive("export", self.url).out.encode())
        relive("restore", "-", copies[1], stdin=relive("export", "exported").out.encode())
        relive("restore", self.url, copies[2])
        relive("backup", "backup", copies[3])
        for copy in ("backup", "exported", *copies):
            self.assertEqual(relive("events", copy, "--json").rows, events)
        relive("restore", "backup", self.url, code=1)
        self.assertEqual(self.rows("events"), events)

    def change_everything(self) -> None:
        kept = self.row("trim", "--yes")["kept_for"]
        self.assertEqual(column(kept, "actor"), ACCOUNTS)
        self.assertEqual(self.row("trim", "--yes", "--plugin", BANK, "--to-seq", 0)["deleted"], 0)
        self.assertEqual(self.row("trim", "account/3", "--yes", "--plugin", BANK)["deleted"], 3)
        self.rows("trim", "account/none", "--yes", code=1)
        self.rows("trim", "--yes", "--plugin", BANK, "--archive", "no/such/folder", code=1)
        self.assertEqual(self.row("status")["events"], 57)
        self.assertEqual(column(self.rows("snapshots", "--drop", "--yes"), "actor")[:1],
                         ACCOUNTS[:1])
        self.assertEqual(column(self.rows("snapshots"), "actor"), ["account/3"])

        events = self.rows("events")
        self.assertEqual(self.row("trim", "--yes", "--plugin", BANK, "--to-seq", 1, "--archive",
                                  "archive")["deleted"], 19)
        archived = [json.loads(line) for line in Path("archive").read_text().splitlines()]
        self.assertCountEqual(archived, [event for event in events if event["seq"] == 1])

        gone = ACCOUNTS[:10]
        self.rows("erase", *gone, "account/none", "--yes", code=1)
        self.assertEqual(self.row("status")["events"], 38)
        erased = self.row("erase", *gone, "--yes")
        self.assertEqual((erased["actors"], erased["deleted"]), (10, 20))
        self.row("compact")
        self.assertEqual(self.balances(), {name: 0 if name in gone else 15 for name in ACCOUNTS})
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_only_some_verbs_make_a_store(self) -> None:
        schemas = self.server.sql("SELECT nspname FROM pg_namespace")
        for words in ("status", "actors", "events", "state", "snapshots", "snapshots --drop --yes",
                      "timers", "projections", "projections --reset p", "dead-letters",
                      "dead-letters --retry all", "effects", "top", "metrics", "verify", "compact",
                      "trim --yes", "erase a/b --yes", "backup copy", "export", "recover",
                      "recover --accept-loss all", "restore copy"):
            verb, *more = words.split()
            self.assertTrue(relive(verb, self.url, *more, code=1).err, words)
        relive("send", self.url, code=2)
        self.assertEqual(self.server.sql("SELECT nspname FROM pg_namespace"), schemas)
        self.assertFalse(Path("copy").exists())

    def test_with_no_node(self) -> None:
        self.send(DEPOSITS)
        self.read_everything()
        status = self.row("status")
        self.assertEqual((status["nodes"], status["owner"]), ([], None))
        self.assertEqual(column(status["shards"], "node"), [None] * 64)
        self.assertIn("Free shards: 0-63", relive("status", self.url).out)
        for verb in ("top", "metrics"):
            self.assertIn("no live node", relive(verb, self.url, code=1).err)
        self.copy_out_and_back()
        self.change_everything()
        self.assertEqual(self.row("recover")["lost"], [])
        self.assertEqual(self.row("import", "rows.csv", "--actor", "name")["imported"], 2)
        self.assertEqual(len(self.rows("run", "flow.json", "rows.csv")), 2)

    def test_beside_two_nodes(self) -> None:
        nodes = self.start_nodes()
        for node, half in zip(nodes, (DEPOSITS[:30], DEPOSITS[30:])):
            node.write(json_lines(half))
            self.assertEqual({node.read()["status"] for _ in half}, {"ok"})
        self.read_everything()
        self.copy_out_and_back()
        self.change_everything()
        for words in (["import", "rows.csv", "--actor", "name"], ["run", "flow.json", "rows.csv"],
                      ["recover"]):
            relive(words[0], self.url, *words[1:], code=4)
        # The actors that were in memory are erased too.
        replies = [nodes[0].ask(deposit(name.removeprefix("account/"), 1)) for name in ACCOUNTS]
        self.assertEqual([row["reply"]["cents"] for row in replies], ["1"] * 10 + ["16"] * 10)
        for node in nodes:
            self.assertEqual(node.finish().err, "")

    def test_status_metrics_and_top_cover_every_node(self) -> None:
        nodes = self.start_nodes()
        status = self.row("status")
        self.assertCountEqual(column(status["nodes"], "pid"), [node.process.pid for node in nodes])
        self.assertEqual(column(status["nodes"], "state"), ["live"] * 2)
        self.assertEqual(column(status["shards"], "shard"), list(range(64)))
        ids = column(status["nodes"], "node")
        self.assertEqual(sorted(column(status["shards"], "node")), [ids[0]] * 32 + [ids[1]] * 32)
        self.assertRegex(relive("status", self.url).out,
                         r"NODE +HOST +PID +STATE.*\n(.* live +\d+ +32  [\d,-]+\n){2}"
                         "Free shards: none")

        for row in DEPOSITS[:20]:
            nodes[0].ask(row)
        rows = self.rows("metrics")
        self.assertEqual(column(rows, "node"), ids)
        self.assertTrue(all(column(rows, "awake")))
        text = relive("metrics", self.url).out
        awake = re.findall(r'^relive_\w*awake_actors\{node="(\d+)"\} (\d+)$', text, re.M)
        self.assertEqual(awake, [(str(row["node"]), str(row["awake"])) for row in rows])
        self.assertRegex(text, r'\nrelive_kind_handled_total\{node="\d+",kind="account",')
        headings = re.findall(r"^# .*", text, re.M)
        self.assertEqual(len(headings), len(set(headings)))
        sample = self.row("top", "--limit", 1, "--interval-ms", 1)
        self.assertEqual((sample["nodes"], sample["awake"]), (2, 20))
        self.assertEqual(column(sample["kinds"], "name"), ["account"])

    def test_parked_letters_are_changed_with_nodes_and_without(self) -> None:
        for parked in range(3):
            self.send([command("box/source", "fan", [1, 0, 1])], plugin=POISON,
                      code=-signal.SIGKILL)
            while len(self.rows("dead-letters")) == parked:
                self.send([], plugin=POISON, code=(0, -signal.SIGKILL))
        ids = column(self.rows("dead-letters"), "id")
        with mock.patch.dict(os.environ, POISON_CURED="1"):
            self.assertEqual(self.row("dead-letters", "--retry", ids[0])["id"], ids[0])
            self.start_nodes(POISON)
        self.assertEqual(self.row("dead-letters", "--discard", ids[1], "--yes")["id"], ids[1])
        self.rows("dead-letters", "--retry", ids[1], code=1)
        self.assertEqual(self.row("dead-letters", "--retry", "all")["id"], ids[2])
        until(lambda: len(self.rows("events", "box/0", "--type", "number")) == 2)
        until(lambda: self.rows("events", "box/source", "--type", "relive.Returned"))

    def test_projections_are_changed_with_nodes_and_without(self) -> None:
        self.send(DEPOSITS[:3])
        subprocess.run([PROJECTOR, self.url, "run"], check=True, capture_output=True,
                       timeout=PATIENCE_SECONDS)
        alone = self.row("projections", "--reset", "printer")
        self.assertEqual(alone["position"], 0)
        self.start_nodes()
        self.assertGreater(self.row("projections", "--reset", "printer")["generation"],
                           alone["generation"])
        self.rows("projections", "--reset", "none", code=1)
        self.rows("projections", "--forget", "sender", "--yes")
        self.assertEqual(column(self.rows("projections"), "projection"), ["printer"])

    def test_a_sole_owner_takes_operations_if_it_is_a_system(self) -> None:
        flow = Running(self, "run", self.url, "flow.json")
        flow.ask({"name": "a"})
        self.assertEqual(column(self.row("status")["nodes"], "state"), ["sole"])
        self.assertEqual(len(self.rows("metrics")), 1)
        self.row("trim", "--yes")
        self.send([], code=4)
        flow.finish()

        importer = Running(self, "import", self.url, "-", "--actor", "name")
        importer.write(json_lines([{"name": "a"}]))
        until(lambda: self.rows("events", "item/a"))
        self.assertIn("takes no operations", relive("trim", self.url, "--yes", code=4).err)

    def test_a_node_may_refuse_operations(self) -> None:
        self.start_send("--no-socket").ask(deposit(1, 1))
        self.assertIn("no_socket", relive("trim", self.url, "--yes", code=4).err)

    def start_node_with_blobs(self, fault: str) -> Running:
        self.send([command(f"note/{number}", "blob", "AA==") for number in range(20)], plugin=NOTES)
        with mock.patch.dict(os.environ, NOTES_FAULT=fault):
            node = self.start_send(plugin=NOTES)
        self.await_shares(64)
        return node

    def test_a_node_that_dies_at_work_leaves_the_outcome_unknown(self) -> None:
        self.start_node_with_blobs("crash on blobs")
        self.assertIn("may or may not be done",
                      relive("trim", self.url, "--yes", "--plugin", NOTES, code=1).err)
        self.assertEqual(self.row("trim", "--yes", "--plugin", NOTES)["deleted"], 20)

    def test_shards_that_move_meanwhile_are_owned_up_to(self) -> None:
        os.mkfifo("gate")
        self.start_node_with_blobs("wait on blobs")
        trim = Running(self, "trim", self.url, "--yes", "--plugin", NOTES)
        with open("gate", "wb"):
            self.start_send(plugin=NOTES)
            self.await_shares(32, 32)
            self.assertEqual(len(self.rows("metrics")), 2)
            os.remove("gate")
        self.assertRegex(trim.wait(1).err, "shard.* again")
        self.row("trim", "--yes", "--plugin", NOTES)
        self.assertEqual(self.rows("events"), [])

    def test_rows_that_fill_many_parts_all_arrive(self) -> None:
        self.send([command(f"note/{number}", "text", "x" * 100_000) for number in range(20)],
                  plugin=NOTES)
        self.start_nodes(NOTES)
        events = self.rows("events")
        self.row("trim", "--yes", "--plugin", NOTES, "--archive", "archive")
        self.assertCountEqual(map(json.loads, Path("archive").read_text().splitlines()), events)

    def test_follow_sees_every_node_and_outlives_a_restart(self) -> None:
        nodes = self.start_nodes()
        follower = Running(self, "events", self.url, "--follow", "--json")
        seen = []
        for turn in range(2):
            for number in range(8):
                row = deposit(number, 1, f"t{turn}")
                until(lambda: nodes[number % 2].ask(row)["status"] == "ok")
                seen.append(follower.read())
            if turn == 0:
                self.server.stop()
                until(lambda: os.fstat(follower.errors.fileno()).st_size)
                self.server.start()
        self.assertEqual(seen, self.rows("events"))
        follower.process.terminate()
        result = follower.wait()
        self.assertEqual(result.out, "")
        self.assertIn("waiting for the server", result.err)
