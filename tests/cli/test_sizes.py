"""Plug-ins that were built against an older or a newer version."""

import json
import os
import shutil

from command import StoreTest, command, json_lines, relive

PLUGIN = os.environ["RELIVE_SIZES_PLUGIN"]
STRUCTS = ["relive_plugin", "relive_kind", "relive_flow_plugin", "relive_flow_type"]


def aged(struct: str, age: str) -> dict[str, str]:
    return {"SIZES_STRUCT": struct, "SIZES_AGE": age}


class Sizes(StoreTest):
    def test_an_older_and_a_newer_kind_work(self) -> None:
        cases = [("relive_kind", "older"), ("relive_kind", "newer"), ("relive_plugin", "newer")]
        for seq, case in enumerate(cases, 1):
            with self.subTest(case):
                env = aged(*case)
                replies = self.send([command("note/1", "seen", {}), command("note/1", "other", {})],
                                    plugin=PLUGIN, env=env, code=1)
                self.assertEqual([reply["status"] for reply in replies], ["ok", "invalid"])
                self.assertEqual(self.rows("events")[-1]["seq"], seq)
                relive("verify", self.store, "--plugin", PLUGIN, env=env)

    def test_an_older_and_a_newer_type_for_flows_work(self) -> None:
        flow = self.folder / "flow.json"
        flow.write_text(json.dumps({"name": "f", "actors": [{"name": "all", "type": "tally"}]}))
        for case in [("relive_flow_type", "older"), ("relive_flow_type", "newer"),
                     ("relive_flow_plugin", "newer")]:
            with self.subTest(case):
                env = aged(*case)
                relive("run", self.store, flow, "--plugin", PLUGIN, stdin=json_lines([{"v": 1}]),
                       env=env)
                row = self.row("state", "f/all", "--plugin", PLUGIN, env=env)
                self.assertEqual(row["state"]["seen"], 1)
                shutil.rmtree(self.store)

    def test_an_unknown_field_and_an_unset_size_are_refused_by_name(self) -> None:
        for struct in STRUCTS:
            for age, words in [("newer and set", " sets a field"), ("unset", ": its size is not")]:
                with self.subTest(struct, age=age):
                    result = relive("send", self.store, "--plugin", PLUGIN, code=1,
                                    env=aged(struct, age))
                    self.assertIn(struct + words, result.err)
                    self.assertFalse(self.store.exists())
