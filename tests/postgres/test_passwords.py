"""No password shows, whatever the verb, wherever the URL stands and however it is mistyped."""

import re
from pathlib import Path
from urllib.parse import quote

from command import BANK, NOTES, Running, Word, command, deposit, json_lines, relive
from postgres import GUARDED, PASSWORD, PORT
from verbs import UrlTest

SECRET = "zq8xk3vw"
ANY = (0, 1, 2, 3, 4)
MORE: dict[str, list[Word]] = {
    "send": ["--plugin", BANK], "import": ["rows.csv", "--actor", "name"],
    "run": ["flow.json", "rows.csv"], "top": ["--limit", 1, "--interval-ms", 1], "trim": ["--yes"],
    "erase": ["account/1", "--yes"], "backup": ["copy"], "restore": ["restored"]}


class Passwords(UrlTest):
    def setUp(self) -> None:
        super().setUp()
        Path("rows.csv").write_text("name\na\n")
        Path("flow.json").write_text('{"name":"f","actors":[{"name":"out","type":"log"}]}')
        self.verbs = re.findall(r"^  (\w[\w-]*) +[A-Z]", relive("--help").out, re.M)
        self.where = f"host={quote(str(self.server.folder))}&port={PORT}"

    def check(self, *words: Word, code: int | tuple[int, ...] = ANY, stdin: bytes = b"") -> str:
        result = relive(*words, code=code, stdin=stdin)
        for part in (SECRET[:4], SECRET[4:], PASSWORD):
            self.assertNotIn(part, result.out + result.err, words)
        return result.err

    def test_every_verb_keeps_a_right_one_and_a_wrong_one_to_itself(self) -> None:
        right = f"{self.server.password_url}&relive_schema=guarded_store"
        wrong = self.server.url_as(f"{GUARDED}:{SECRET}")
        absent = f"postgresql://me@/bank?host={self.folder}&password={SECRET}"
        self.check("status", right, code=1)
        self.check("send", right, "--plugin", BANK, stdin=json_lines([deposit(1, 1)]), code=0)
        for verb in self.verbs:
            self.check(verb, right, *MORE.get(verb, []))
            self.assertTrue(self.check(verb, wrong, *MORE.get(verb, []), code=1))
            self.assertTrue(self.check(verb, absent, *MORE.get(verb, []), code=1))

    def test_a_mistyped_address_is_refused_and_makes_no_folder(self) -> None:
        before = sorted(self.folder.iterdir())
        half, rest = SECRET[:4], SECRET[4:]
        starts = ["postgress://", "postgresql:/", "postgresql//", "pg://", " postgresql://",
                  "jdbc:postgresql://", "POSTGRESQL://", "postgresql:", ""]
        words = [f"{start}{GUARDED}:{SECRET}@/postgres?{self.where}" for start in starts]
        words += [f"postgresql://{GUARDED}:{half}{odd}{rest}@/postgres?{self.where}"
                  for odd in ("/", "@", "%", "?", "#", " ", ":", "%00", "\n", "é", "x" * 300)]
        words += [f"postgresql://{GUARDED}@/postgres?{self.where}&{pair}" for pair in (
            f"password={half}&{rest}", f"pasword={SECRET}", f"pass%77ord={SECRET}",
            f"password={half}={rest}", f"password:{SECRET}", f"password={SECRET}%")]
        words += [f"postgresql://{GUARDED}:{SECRET}/postgres?{self.where}",
                  f"host={self.server.folder} password = '{half} {rest}'"]
        for word in words:
            self.assertTrue(self.check("send", word, "--plugin", BANK, code=1))
            self.assertIn("***", self.check(word, code=2))
        self.assertEqual(sorted(self.folder.iterdir()), before)

    def test_a_url_in_the_wrong_place_is_hidden_and_stores_nothing(self) -> None:
        relive("send", "store", "--plugin", BANK, stdin=json_lines([deposit(1, 1)]))
        before = sorted(self.folder.iterdir())
        for url in (self.server.url_as(f"me:{SECRET}"), f"{self.server.url}&password={SECRET}"):
            cases: list[list[Word]] = [
                ["status", "store", url], ["status", f"--{url}"], ["status", f"-{url}"],
                ["status", f"--store={url}"], ["help", url], ["events", "store", url],
                ["events", "store", f"--limit={url}"], ["events", "store", "--since", url],
                ["events", "store", "--since", "2020-01-01", "--timezone", url],
                ["send", "store", f"--plugin={url}"], ["send", "store", url, "--plugin", BANK],
                ["import", "store", url, "--actor-from-filename"], ["run", "store", url],
                ["import", "store", "rows.csv", "--actor", "name", "--source", url],
                ["trim", "store", "--yes", "--archive", url], ["erase", "store", url, "--yes"],
                ["recover", "store", "--salvage", url], ["budget", "store", url],
                ["projections", "store", "--reset", url]]
            for words in cases:
                self.check(*words, code=2)
            self.check("run", url, "--check", code=(1, 2))
        self.assertEqual(sorted(self.folder.iterdir()), before)

    def test_what_only_resembles_one_is_left_alone(self) -> None:
        actor, key = "note/https://me:x@example.org/", "a:b@c"
        relive("send", "./a:b@c", "--plugin", NOTES,
               stdin=json_lines([command(actor, "text", 1, key)]))
        self.assertEqual(relive("events", "./a:b@c", actor, "--id", key, "--json").row["actor"],
                         actor)

    def test_neither_the_list_of_processes_nor_a_crash_shows_it(self) -> None:
        schema = "relive_schema=listed_store"
        for url in (f"{self.server.password_url}&{schema}",
                    f"{self.server.url_as(GUARDED)}&{schema}&password={PASSWORD}"):
            node = Running(self, "send", url, "--plugin", NOTES)
            self.assertEqual(node.ask(command("note/a", "text", 1))["status"], "ok")
            listed = Path(f"/proc/{node.process.pid}/cmdline").read_text()
            self.assertIn(schema, listed)
            self.assertNotIn(PASSWORD, listed)
            self.check("status", url, code=0)
            self.check("import", url, *MORE["import"], code=4)
            node.write(json_lines([command("note/a", "abort")]))
            self.assertNotIn(PASSWORD, node.wait(1).err)
