"""relive timers, and durable timers in processes that die."""

import signal
from datetime import datetime, timedelta, timezone

from command import NOTES, StoreTest, column, command, json_lines, relive


class Timers(StoreTest):
    def test_they_are_listed_by_actor_and_then_by_time(self) -> None:
        names = [f"note/{letter}" for letter in "dbeac"]
        self.send([command(name, "remind", {"for": name}) for name in names], plugin=NOTES)
        rows = self.rows("timers")
        self.assertEqual([(row["actor"], row["key"]) for row in rows],
                         [(name, key) for name in sorted(names)
                          for key in ("hourly\x1b", "century")])
        self.assertEqual(self.rows("timers", "note/b"), rows[2:4])
        self.assertEqual(self.rows("timers", "note/nobody"), [])

        hourly, century = rows[:2]
        self.assertEqual(
            [century[key] for key in ("due", "period_ms", "relative", "type", "data")],
            ["2100-01-01T00:00:00.000000Z", None, False, "text", {"for": "note/a"}])
        self.assertEqual((hourly["period_ms"], hourly["relative"]), (3600000, True))
        due = datetime.strptime(hourly["due"], "%Y-%m-%dT%H:%M:%S.%f%z")
        self.assertAlmostEqual(due, datetime.now(timezone.utc) + timedelta(hours=1),
                               delta=timedelta(minutes=10))

    def test_people_get_a_table_without_control_codes(self) -> None:
        self.send([command("note/a", "remind", "tea")], plugin=NOTES)
        out = relive("timers", self.store).out
        self.assertRegex(out, r"^ACTOR +KEY +DUE +PERIOD MS +TYPE +DATA\nnote/a +hourly")
        self.assertNotIn("\x1b", out)

    def test_they_show_beside_a_live_owner_and_outlast_a_kill_and_a_rebuild(self) -> None:
        owner = self.start_send(plugin=NOTES)
        owner.ask(command("note/a", "remind", "tea"))
        rows = self.rows("timers")
        self.assertEqual(len(rows), 2)
        owner.kill()
        self.assertEqual(self.rows("timers"), rows)
        for verb in ("recover", "compact"):
            relive(verb, self.store)
            self.assertEqual(self.rows("timers"), rows)

    def test_a_timer_that_kills_the_process_is_parked(self) -> None:
        self.send([command("note/a", "remind", "tea")], plugin=NOTES)
        for start in range(6):
            owner = self.start_send(plugin=NOTES)
            if start == 0:
                owner.write(json_lines([command("note/a", "remind", "fatal")]))
            self.assertIn(owner.process.wait(), (1, 3, -signal.SIGABRT))
            self.assertIn("fatal", column(self.rows("timers"), "key"))
        owner = self.start_send(plugin=NOTES)
        while not self.rows("dead-letters"):
            self.assertIsNone(owner.process.poll())
        owner.finish()
        self.assertEqual(self.row("dead-letters")["timer"], "fatal")
        self.assertEqual(column(self.rows("timers"), "key"), ["hourly\x1b", "century"])
