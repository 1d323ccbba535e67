"""Each room uses only those below it, and the check that says so can fail."""

import shutil
import unittest

from project import ROOT, scratch
from rooms import ROOMS, violations


class Rooms(unittest.TestCase):
    def assert_caught(self, planted: dict[str, str], rule: str) -> None:
        """Plants files in a copy of the tree. The first of them must be blamed."""
        root = scratch(self)
        for folder in [*ROOMS, "include"]:
            shutil.copytree(ROOT / folder, root / folder)
        for name, text in planted.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        blamed = [line for line in violations(root) if line.startswith(next(iter(planted)))]
        self.assertIn(rule, "\n".join(blamed))

    def test_the_tree_keeps_the_rules(self) -> None:
        found = violations(ROOT)
        self.assertFalse(found, "\n".join(["", *found]))

    def test_an_upward_include_is_caught_however_it_is_spelled(self) -> None:
        for name in ['"journal/record.h"', "<journal/record.h>", '"../journal/record.h"',
                     "<relive/journal.h>", '"include/relive/system.h"']:
            self.assert_caught({"base/planted.c": f"#  include {name}\n"}, "upward")

    def test_an_upward_include_in_a_public_header_is_caught(self) -> None:
        self.assert_caught(
            {"include/relive/planted.h": "/* Room: base. */\n#include <relive/send.h>"}, "upward")

    def test_the_library_including_a_test_is_caught(self) -> None:
        self.assert_caught({"runtime/planted.c": '#include "tests/a.h"', "tests/a.h": ""}, "upward")

    def test_the_command_including_an_internal_header_is_caught(self) -> None:
        self.assert_caught({"cli/planted.c": '#include "journal/record.h"'}, "tool headers")

    def test_the_command_reaching_internals_through_a_tool_header_is_caught(self) -> None:
        self.assert_caught({"cli/planted.c": '#include "base/planted.h"',
                            "base/planted.h": '/* A tool header. */\n#include "base/host.h"'},
                           "reaches base/host.h")

    def test_the_runtime_reaching_lmdb_or_zstd_is_caught(self) -> None:
        for name in ["lmdb.h", "zstd.h"]:
            self.assert_caught({"runtime/planted.c": '#include "journal/planted.h"',
                                "journal/planted.h": f"#include <{name}>"}, "LMDB or zstd")

    def test_the_library_including_the_umbrella_is_caught(self) -> None:
        self.assert_caught({"runtime/planted.c": "#include <relive/relive.h>"}, "umbrella")

    def test_an_include_from_the_same_or_a_higher_floor_of_the_runtime_is_caught(self) -> None:
        for folder, header in [("core", "durable/actor.h"), ("durable", "sleep/sleep.h"),
                               ("stages", "routers/router.h")]:
            self.assert_caught({f"runtime/{folder}/planted.c": f'#include "runtime/{header}"'},
                               "lower floors")

    def test_a_folder_of_the_runtime_without_a_floor_is_caught(self) -> None:
        self.assert_caught({"runtime/planted/planted.c": ""}, "needs a floor")

    def test_a_public_header_without_a_room_is_caught(self) -> None:
        self.assert_caught({"include/relive/planted.h": "/* First. */\n/* Room: base. */"},
                           "state its room")

    def test_a_public_header_including_an_internal_one_is_caught(self) -> None:
        self.assert_caught(
            {"include/relive/planted.h": '/* Room: base. */\n#include "base/host.h"'},
            "only public headers")

    def test_an_example_including_an_internal_header_is_caught(self) -> None:
        self.assert_caught({"examples/planted.c": '#include "base/buffer.h"'}, "public API")
