"""A durable message or timer that kills the process is parked, and its neighbours are not."""

import os
import signal

from command import Running, StoreTest, column, command, json_lines, relive

POISON = os.environ["RELIVE_POISON_PLUGIN"]
KILLED = -signal.SIGKILL
ATTEMPTS = 5
COUNT = 90
KILLER = 40


class Poison(StoreTest):
    def start(self, *rows: dict[str, object], code: int | tuple[int, ...]) -> int:
        return relive("send", self.store, "--plugin", POISON, stdin=json_lines(rows),
                      code=code).code

    def data(self, actor: str, type_name: str = "number") -> list[int]:
        return column(self.rows("events", actor, "--type", type_name), "data")

    def test_a_message_is_parked_after_its_starts_and_those_around_it_are_handled(self) -> None:
        self.start(command("box/source", "fan", [COUNT, KILLER, 3]), code=KILLED)
        # The first death is blamed on nobody, since many messages were under way.
        for _ in range(ATTEMPTS):
            self.assertEqual(self.rows("dead-letters"), [])
            self.assertIn(KILLER, column(self.rows("dead-letters", "--pending"), "data"))
            self.start(code=KILLED)
        result = relive("send", self.store, "--plugin", POISON)
        self.assertIn("is parked after 5 attempts", result.err)

        parked = self.row("dead-letters")
        self.assertEqual(
            [parked[key] for key in ("actor", "from", "type", "data", "attempts")],
            ["box/1", "box/source", "deadly", KILLER, ATTEMPTS])
        self.assertIn("the process died", parked["last_error"])
        self.assertRegex(relive("dead-letters", self.store).out, r"box/1 +box/source")
        self.assertEqual(self.rows("dead-letters", "--pending"), [])
        for box in range(3):
            self.assertEqual(self.data(f"box/{box}"),
                             [each for each in range(box, COUNT, 3) if each != KILLER])
        self.assertEqual(self.data("box/source", "relive.Parked"), [KILLER])

        relive("compact", self.store)
        self.assertEqual(self.row("dead-letters"), parked)
        self.assertTrue(self.row("verify")["ok"])

    def test_a_deploy_that_cures_it_in_time_leaves_nothing_parked(self) -> None:
        self.start(command("box/source", "fan", [COUNT, KILLER, 1]), code=KILLED)
        for _ in range(ATTEMPTS - 1):
            self.start(code=KILLED)
        self.send([], plugin=POISON, env={"POISON_CURED": "1"})
        self.assertEqual(self.data("box/0"), list(range(COUNT)))
        self.assertEqual(self.rows("dead-letters"), [])

    def test_a_timer_is_parked_in_the_same_way(self) -> None:
        for start in range(1 + ATTEMPTS):
            running = self.start_send(plugin=POISON)
            if start == 0:
                running.write(json_lines([command("box/0", "arm", [COUNT, KILLER, 1])]))
            running.wait(KILLED)
        follower = Running(self, "events", self.store, "--follow", "--json")
        running = self.start_send(plugin=POISON)
        seen = [follower.read() for _ in range(COUNT)]
        running.finish()

        self.assertEqual([row["data"] for row in seen if row["type"] == "number"],
                         [each for each in range(COUNT) if each != KILLER])
        parked = self.row("dead-letters")
        self.assertEqual((parked["timer"], parked["attempts"]), (str(KILLER), ATTEMPTS))
        self.assertEqual(self.rows("timers"), [])
