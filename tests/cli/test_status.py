"""relive status and budget, and the suggestion of actors, which samples a store in the same way."""

import random
import subprocess

from command import BANK, NOTES, STEADY_BANK, StoreTest, column, command, deposit, relive


class Small(StoreTest):
    def test_it_ranks_actors_exactly_and_accounts_for_every_byte(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.send([deposit(1, 1)] * 5 + [deposit(i, 1) for i in range(2, 9) for _ in range(10 * i)])
        row = self.row("status")
        self.assertFalse(row["estimated"])
        self.assertEqual(row["largest"][0], {"actor": "account/1", "events": 105, "to_replay": 5})
        self.assertEqual(column(row["largest"], "events"), [105, 80, 70, 60, 50])
        self.assertEqual(column(row["slowest"], "to_replay"), [80, 70, 60, 50, 40])
        self.assertEqual(sum(row["space"].values()), row["bytes"])
        self.assertGreater(min(row["space"][key] for key in ("log", "snapshots", "index")), 0)
        self.assertEqual(row["trim_events"], 100)
        self.assertEqual(row, self.row("status", "--exact"))
        self.fixture("delete", "account/1", 30)
        self.assertEqual(self.row("status")["trim_events"], 70)

    def test_work_is_counted_up_to_a_bound_unless_all_is_asked_for(self) -> None:
        self.send([command("note/0", "remind")], plugin=NOTES)
        row = self.row("status")
        self.assertEqual({key: n for key, n in row["work"].items() if n}, {"timers": 2})
        self.send([command(f"note/{i}", "remind") for i in range(600)], plugin=NOTES)
        self.assertIn("timers 1000 or more", relive("status", self.store).out)
        self.assertTrue(self.row("status")["estimated"])
        self.assertEqual(self.row("status", "--exact")["work"]["timers"], 1200)

    def test_what_compact_frees_is_near_the_estimate(self) -> None:
        subprocess.run([STEADY_BANK, self.store, "10000"], check=True)
        before = self.row("status")
        self.row("compact")
        after = self.row("status")
        freed = before["bytes"] - after["bytes"]
        self.assertAlmostEqual(before["compact_gain_bytes"] / freed, 1, delta=0.35)
        self.assertLess(after["compact_gain_bytes"], freed / 5)

    def test_a_mistyped_actor_gets_a_suggestion(self) -> None:
        self.send([deposit("alice", 1), deposit(25, 1)])
        for typed, meant in [("account/alise", "alice"), ("acount/25", "25"), ("25", "25"),
                             ("account/ALICE", "alice")]:
            for result in (relive("events", self.store, typed), relive("timers", self.store, typed),
                           relive("snapshots", self.store, typed),
                           relive("state", self.store, typed, "--plugin", BANK, code=1)):
                self.assertIn(f"did you mean 'account/{meant}'", result.err)
                self.assertEqual(result.out, "")
        for verb in ("trim", "erase"):
            result = relive(verb, self.store, "account/alise", "--dry-run", code=(0, 1))
            self.assertIn("did you mean 'account/alice'", result.err)
        for actor in ("account/25", "account/99", "something/else/altogether"):
            self.assertEqual(relive("events", self.store, actor).err, "")


class Large(StoreTest):
    def test_a_sample_finds_the_largest_actor_and_a_slip_finds_a_rare_one(self) -> None:
        noise = random.Random(1)
        self.send([command("note/" + ("big" if i % 4 == 0 else f"n{i}"), "text",
                           noise.randbytes(6000).hex()) for i in range(3000)], plugin=NOTES)
        for compacted in (False, True):
            row = self.row("status")
            self.assertEqual((row["estimated"], row["space"]["compacted"] > 0), (True, compacted))
            self.assertEqual(row["largest"][0],
                             {"actor": "note/big", "events": 750, "to_replay": 750})
            self.assertIn("--exact", relive("status", self.store).out)
            exact = self.row("status", "--exact")
            self.assertFalse(exact["estimated"])
            self.assertEqual(exact["largest"][1]["actor"], "note/n1")
            self.assertIn("'note/n2999'", relive("events", self.store, "ntoe/n2999").err)
            if not compacted:
                self.row("compact")


class Budget(StoreTest):
    def test_it_is_set_remembered_and_lifted(self) -> None:
        self.send([deposit(1, 1)])
        self.assertIsNone(self.row("budget")["max_bytes"])
        for size, value in [("50MB", 50 * 10**6), ("1gib", 1 << 30), ("40000000", 4 * 10**7),
                            ("none", None)]:
            self.assertEqual(self.row("budget", size)["max_bytes"], value)
            self.send([deposit(1, 1)])
            self.assertEqual(self.row("status")["max_bytes"], value)

    def test_a_bad_size_or_an_owner_changes_nothing(self) -> None:
        self.send([deposit(1, 1)])
        for size in ("0", "MB", "1.5GB", "5 parsecs", "9" * 30, "99999999TB"):
            self.assertIn("no size", relive("budget", self.store, size, code=2).err)
        self.assertIn("at least", relive("budget", self.store, "1KB", code=1).err)
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        self.assertIn("stop that", relive("budget", self.store, "1GB", code=4).err)
        self.assertIsNone(self.row("budget")["max_bytes"])
