"""What each release stored opens whole, verifies, and goes on working: see fixtures.py."""

import re
import tempfile
import unittest
from pathlib import Path

from census import ROOT, all_parts, parts_of
from fixtures import (DUMP, FORMS, HAS_SERVER, READS_FOLDERS, Fixture, Place, all_fixtures, dump,
                      empty_database, replay)


class Stores(unittest.TestCase):
    def scratch(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="relive-test-")))

    def unpack(self, fixture: Fixture) -> Place:
        if obstacle := fixture.obstacle():
            self.skipTest(obstacle)
        return fixture.unpack(self.scratch())

    def named(self, name: str) -> list[Fixture]:
        fixtures = [fixture for fixture in all_fixtures() if fixture.name == name]
        self.assertTrue(fixtures)
        return fixtures

    def test_a_missing_event_or_another_value_is_noticed(self) -> None:
        fixture = self.named("export")[0]
        place, transcript = self.unpack(fixture), fixture.transcript()
        step = next(step for step in transcript["steps"] if step["words"][0] == "events")
        rows = step["rows"]
        for other in rows[:-1], [*rows, rows[0]], [{**rows[0], "data": {}}, *rows[1:]]:
            with self.assertRaisesRegex(AssertionError, "step 1, events"):
                replay(place, {"files": {}, "steps": [{**step, "rows": other}]})

    def test_the_killed_store_has_turns_in_its_ring(self) -> None:
        for fixture in self.named("killed"):
            report = self.unpack(fixture).run("recover", "--json").row
            self.assertGreater(report["turns_taken_over"], 0)

    @unittest.skipUnless(HAS_SERVER and READS_FOLDERS, "not every fixture can be opened here")
    def test_they_hold_every_part_of_the_format(self) -> None:
        held = set().union(*(parts_of(self.unpack(fixture)) for fixture in all_fixtures()))
        self.assertEqual(sorted(all_parts() - held), [])

    def test_the_present_format_has_fixtures_in_every_form(self) -> None:
        place = Place(self.scratch())
        place.run("host")
        present = place.run("status", "--json").row["format"]
        self.assertEqual({fixture.form for fixture in all_fixtures()
                          if fixture.transcript()["steps"][0]["rows"][0]["format"] == present},
                         set(FORMS))

    def test_the_dumps_have_rows_in_every_table_that_lasts(self) -> None:
        sql = "".join(path.read_text() for path in (ROOT / "journal").rglob("*.sql"))
        dumps = "".join(fixture.content().decode() for fixture in all_fixtures()
                        if fixture.form == DUMP)
        filled = set(re.findall(r"(?m)^COPY \w+\.(\w+) .*\n(?!\\\.)", dumps))
        tables = set(re.findall(r"CREATE TABLE (\w+)", sql))
        self.assertIn("records", tables)
        self.assertEqual(tables - filled, set())

    @unittest.skipUnless(HAS_SERVER, "it is built without PostgreSQL")
    def test_the_sql_changes_only_with_its_version(self) -> None:
        """Opening changes no table or procedure, so old stores would go on with their own."""
        def definitions(place: Place) -> tuple[int, list[str]]:
            lines = map(str.split, re.sub(r"--.*", "", dump("--schema-only")).splitlines())
            return (place.run("status", "--json").row["format"],
                    [" ".join(words) for words in lines if words])

        frozen = dict(definitions(self.unpack(fixture))
                      for fixture in all_fixtures() if fixture.form == DUMP)
        fresh = Place(self.scratch(), empty_database())
        fresh.run("host")
        version, lines = definitions(fresh)
        self.assertEqual(lines, frozen[version])


def add_case(fixture: Fixture) -> None:
    release = fixture.path.parent.name.replace(".", "_")
    setattr(Stores, f"test_{fixture.name}_of_{release}_opens_and_goes_on",
            lambda self: replay(self.unpack(fixture), fixture.transcript()))


for each in all_fixtures():
    add_case(each)
