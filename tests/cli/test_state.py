"""relive state."""

from command import BANK, NOTES, StoreTest, column, command, deposit, relive


class State(StoreTest):
    def test_it_replays_from_a_snapshot_or_from_the_start(self) -> None:
        self.send([deposit(1, 2)] * 100)
        self.send([deposit(1, 2)] * 30)
        for words, seq, replayed in [([], 130, 30), (["--no-snapshot"], 130, 130),
                                     (["--at-seq", "110"], 110, 10), (["--at-seq", "99"], 99, 99),
                                     (["--at-seq", "0"], 0, 0)]:
            row = self.row("state", "account/1", "--plugin", BANK, *words)
            self.assertEqual((row["actor"], row["seq"], row["replayed"], row["state"]),
                             ("account/1", seq, replayed, {"cents": str(2 * seq)}))

    def test_it_stops_at_a_time_which_is_inclusive(self) -> None:
        self.fixture("append", "note/1", "text", 10, 20, 30)
        for time, count in [("00:00:19", 1), ("00:00:20", 2), ("09:00:00", 3)]:
            self.assertEqual(
                self.row("state", "--plugin", NOTES, "--at", f"1970-01-01T{time}")["state"], count)
        self.assertEqual(self.row("state", "--plugin", NOTES, "--at", "1970-01-01T01:00:20",
                                  "--timezone", "+01:00")["state"], 2)

    def test_an_unknown_actor_or_number_exits_1(self) -> None:
        self.send([deposit(1, 1)])
        for plugin in ([], ["--plugin", BANK]):
            for words in (["account/2"], ["acount/1"], ["account/1", "--at-seq", "2"]):
                result = relive("state", self.store, *words, *plugin, code=1)
                self.assertIn(words[0], result.err)
                self.assertEqual(result.out, "")

    def test_without_a_plug_in_only_a_snapshot_at_that_very_event_is_printed(self) -> None:
        self.send([deposit(1, 1)] * 100)
        row = self.row("state", "account/1")
        self.assertEqual((row["seq"], row["replayed"], row["state"]), (100, 0, {"cents": "100"}))
        self.assertIn("--plugin", relive("state", self.store, "--no-snapshot", code=1).err)
        self.assertIn("--plugin", relive("state", self.store, "--at", "1999-01-01", code=1).err)
        self.send([deposit(1, 1)])
        self.assertIn("--plugin", relive("state", self.store, "account/1", code=1).err)
        self.assertEqual(self.row("state", "--at-seq", 100), row)

    def test_history_that_is_gone_is_a_refusal_and_never_a_partial_state(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.fixture("delete", "account/1", 100)
        self.assertEqual(self.balances(), {"account/1": 100})
        for words in (["--no-snapshot"], ["--at-seq", "50"], ["--at", "1999-01-01"]):
            self.assertEqual(self.rows("state", "--plugin", BANK, *words, code=1), [])

    def test_one_actor_that_refuses_does_not_stop_the_others(self) -> None:
        self.send([deposit(1, 1)])
        self.send([command(name, "text") for name in ("note/a", "note/b", "note/c", "scrap/1")],
                  plugin=NOTES)
        self.fixture("delete", "note/b", 1)
        result = relive("state", self.store, "--plugin", NOTES, "--json", code=1)
        self.assertEqual(column(result.rows, "actor"), ["note/a", "note/c"])
        self.assertRegex(result.err, r"account/1.*unknown kind.*\n.*note/b.*\n.*scrap/1.*`save`")

    def test_imported_events_count_by_their_own_times_and_need_code(self) -> None:
        rows = self.folder / "rows.csv"
        rows.write_text("who,what,when\na,text,2011-01-01\na,text,2011-03-01\n"
                        "a,text,2011-02-01\nb,text,2012-01-01\n")
        relive("import", self.store, rows, "--kind", "note", "--actor", "who", "--type", "what",
               "--time", "when")
        # The third row is dated earlier than the second, and no history skips an event.
        for time, seq in [("2010-12-31", 0), ("2011-01-01", 1), ("2011-02-15", 1),
                          ("2011-03-01", 3)]:
            row = self.row("state", "note/a", "--plugin", NOTES, "--at", time)
            self.assertEqual((row["seq"], row["replayed"]), (seq, seq))
        self.assertRegex(relive("state", self.store, code=1).err,
                         r"^.*note/a.*--plugin.*relive events.*\n.*1 more\n$")
