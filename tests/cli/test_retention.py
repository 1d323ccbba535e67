"""How the verbs show actors that are finished, and those that are gone."""

from command import NOTES, StoreTest, column, command, relive

FORGETFUL = {"NOTES_FAULT": "forget finished notes"}


class Finished(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        replies = self.send([command("note/1", "text"), command("note/1", "snapshot"),
                             command("note/1", "finish", command_id="end"),
                             command("note/1", "text"), command("note/2", "text")], plugin=NOTES)
        self.assertEqual(column(replies, "status"), ["ok", "ok", "ok", "rejected", "ok"])

    def test_a_finished_actor_is_marked_and_keeps_its_state(self) -> None:
        self.assertEqual([row.get("finished") for row in self.rows("actors")], [True, None])
        self.assertEqual(self.row("state", "note/1", "--plugin", NOTES)["state"], 1)

    def test_an_actor_that_goes_without_any_event_is_not_listed_and_stays_finished(self) -> None:
        self.send([command("note/3", "finish", command_id="end")], plugin=NOTES)
        self.send([], plugin=NOTES, env=FORGETFUL)
        for verb in ("compact", "recover"):
            self.row(verb)
            self.assertTrue(self.row("verify", "--plugin", NOTES)["ok"])
            self.assertEqual(column(self.rows("actors"), "actor"), ["note/1", "note/2"])
        replies = self.send([command("note/3", "text")], plugin=NOTES)
        self.assertEqual(column(replies, "status"), ["rejected"])

    def test_a_gone_actor_is_no_damage_before_or_after_compacting(self) -> None:
        self.send([], plugin=NOTES, env=FORGETFUL)
        for _ in range(2):
            self.assertEqual(self.rows("actors")[0],
                             {"actor": "note/1", "seq": 1, "events": 0, "finished": True})
            self.assertEqual(self.rows("snapshots"), [])
            self.assertEqual(column(self.rows("state", "--plugin", NOTES), "actor"), ["note/2"])
            for plugin in ([], ["--plugin", NOTES]):
                self.assertTrue(self.row("verify", *plugin)["ok"])
                self.assertEqual(self.rows("actors", "--refusing", *plugin), [])
                self.assertIn("finished",
                              relive("state", self.store, "note/1", *plugin, code=1).err)
            replies = self.send([command("note/1", "finish", command_id="end"),
                                 command("note/1", "text")], plugin=NOTES)
            self.assertEqual(column(replies, "status"), ["ok", "rejected"])
            self.row("compact")
            self.row("recover")
