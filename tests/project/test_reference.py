"""docs/api/ is what the public headers give, and they describe every name."""

import sys
import unittest

import pages
from project import ROOT, scratch

sys.path.append(str(ROOT / "tests" / "tools"))
from api_reference import Reference  # noqa: E402 (it needs the path above)

SAMPLE = """\
/* Doors. Room: base.
 *
 *     relive_door_open(door); */
#ifndef RELIVE_DOOR_H
#define RELIVE_DOOR_H

#include <relive/api.h>

#define RELIVE_MAX_DOORS 3 /* in a house */

/* ---- Using ---- */

/* Where <it> swings, for relive_door_open. */
typedef enum relive_door {
    RELIVE_IN = 1, /* not RELIVE_OUT; */

    RELIVE_OUT = 2,
} relive_door;

/* Makes one. */
#define RELIVE_DOOR(side) \\
    (side)

/* These two move it. */
void relive_door_open(relive_door door,
                      int (*then)(void));
static inline void relive_door_shut(void)
{
    relive_door_open(RELIVE_IN, 0);
}
MORE
#endif
"""


class Headers(unittest.TestCase):
    def test_every_name_has_a_description_and_every_mention_a_name(self) -> None:
        self.assertEqual(Reference(ROOT / "include" / "relive").problems(), [])

    def test_the_reference_is_up_to_date(self) -> None:
        stale = Reference(ROOT / "include" / "relive").stale_pages(ROOT / "docs" / "api")
        self.assertEqual(stale, [], "run ./dev reference")


class TheChecksCanFail(unittest.TestCase):
    def sample(self, more: str = "") -> Reference:
        folder = scratch(self)
        (folder / "door.h").write_text(SAMPLE.replace("MORE", more))
        return Reference(folder)

    def test_each_sort_of_name_is_found_and_linked(self) -> None:
        reference, folder = self.sample(), scratch(self)
        self.assertEqual(reference.problems(), [])
        self.assertEqual({text: name.sort for text, name in reference.names.items()}, {
            "RELIVE_MAX_DOORS": "macro", "RELIVE_DOOR": "macro", "relive_door": "type",
            "RELIVE_IN": "constant", "RELIVE_OUT": "constant", "relive_door_open": "function",
            "relive_door_shut": "function"})
        self.assertEqual(reference.places["RELIVE_DOOR"], "door.md#relive_door-1")
        reference.write(folder)
        self.assertIn("## Using\n\n### relive_door\n\nWhere \\<it> swings, for [`relive_door_open`]"
                      "(door.md#relive_door_open-relive_door_shut).\n\n```c\ntypedef enum",
                      (folder / "door.md").read_text())
        self.assertEqual(pages.broken_links(folder / "README.md"), ["api.md"])

    def test_a_name_without_a_description_is_caught(self) -> None:
        for before in ["\n", "\n/* Of something else. */\n\n", "\n/* ---- Locks ---- */\n"]:
            (problem,) = self.sample(before + "void relive_lock(void);").problems()
            self.assertRegex(problem, r"door.h:3\d: relive_lock has no description")

    def test_a_mention_of_no_name_and_a_misread_declaration_are_caught(self) -> None:
        for more in ["/* See relive_lock. */", "/* Two. */\nextern int relive_lock, relive_key;"]:
            (problem,) = self.sample(more).problems()
            self.assertRegex(problem, "relive_lock is .* no declaration")

    def test_a_page_that_differs_is_missing_or_is_left_over_is_stale(self) -> None:
        folder = scratch(self)
        self.sample().write(folder)
        changed = self.sample("/* Mind the step. */")
        self.assertEqual(changed.stale_pages(folder), ["door.md"])
        (folder / "README.md").rename(folder / "window.md")
        self.assertEqual(changed.stale_pages(folder), ["README.md", "door.md", "window.md"])
        changed.write(folder)
        self.assertEqual(changed.stale_pages(folder), [])
