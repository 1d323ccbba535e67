"""--csv, read back as a spreadsheet would."""

import csv
import io
import json

from command import BANK, NOTES, StoreTest, Word, column, command, deposit, relive


class Csv(StoreTest):
    def table(self, verb: str, *words: Word) -> list[dict[str, str]]:
        out = relive(verb, self.store, "--csv", *words).out
        self.assertNotRegex(out, "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2028]")
        rows = list(csv.reader(io.StringIO(out), strict=True))
        self.assertEqual(len(rows), out.count("\n"))
        return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]

    def test_it_holds_what_json_does(self) -> None:
        self.send([deposit(1, 5, "a"), deposit('x,"y"', 7)])
        self.fixture("append", "note/1", "text", 10)
        cases: list[list[Word]] = [["events"], ["actors"], ["state", "account/1", "--plugin", BANK]]
        for verb, *words in cases:
            for cells, row in zip(self.table(str(verb), *words), self.rows(str(verb), *words),
                                  strict=True):
                self.assertEqual({key: cell if isinstance(row[key], str) else json.loads(cell)
                                  for key, cell in cells.items() if cell}, row)

    def test_the_columns_are_there_without_a_row(self) -> None:
        self.send([])
        for verb, header in [
            ("events", "position,actor,seq,type,time,recorded,id,data,correlation,cause,tags,"),
            ("actors", "actor,seq,events,"), ("state", "actor,seq,replayed,snapshot_seq,state,"),
        ]:
            self.assertRegex(relive(verb, self.store, "--csv").out, f"^{header}.*\n$")
            self.assertIn("not both", relive(verb, self.store, "--csv", "--json", code=2).err)

    def test_no_cell_is_a_formula_or_holds_a_control_code(self) -> None:
        guarded = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1", "'x", '=HYPERLINK("a","b")']
        escaped = {"\t=1": "\\t=1", "\r=1": "\\r=1", "a\n=1": "a\\n=1", "a;b": "a;b"}
        self.send([command("note/1", "text", "=1\x1b", key) for key in [*guarded, *escaped]],
                  plugin=NOTES)
        rows = self.table("events")
        self.assertEqual(column(rows, "id"), ["'" + key for key in guarded] + [*escaped.values()])
        self.assertEqual(json.loads(rows[0]["data"]), "=1\x1b")
