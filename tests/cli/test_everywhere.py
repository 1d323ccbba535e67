"""The rules that hold for every verb: usage, exit codes, plug-ins, output and hostile text."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from command import (BANK, NOTES, RELIVE, Running, StoreTest, Word, column, command, contents,
                     deposit, json_lines, relive)

READING: list[list[Word]] = [
    ["projections"],
    ["effects"], ["export"],
    ["timers"],
    ["dead-letters"], ["dead-letters", "--pending"],
    ["budget"], ["status", "--exact"],
    ["status"], ["actors"], ["actors", "--refusing"], ["events"], ["state", "--plugin", BANK],
    ["snapshots"], ["snapshots", "--drop", "--dry-run"], ["verify", "--plugin", BANK]]
WRITING: list[list[Word]] = [["trim", "--yes"], ["erase", "account/1", "--yes"],
                             ["compact"], ["recover"], ["snapshots", "--drop", "--yes"]]
SEND: list[Word] = ["send", "--plugin", BANK]
LIVE: list[list[Word]] = [["top", "--limit", 1], ["metrics"]]
VERBS = sorted({"backup", "new", "restore", "run"}
               | {"import"} | {str(words[0]) for words in LIVE + READING + WRITING + [SEND]})

HOSTILE = "\x1b[2J\x07\r\n\x7f\x9b\u202e\u2028"
CONTROL_CODE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2028]")


class Usage(StoreTest):
    def test_the_help_lists_every_verb_and_each_has_an_example(self) -> None:
        listed = re.findall(r"^  (\w[\w-]*) +[A-Z]", relive("--help").out, re.M)
        self.assertEqual(sorted(listed), VERBS)
        for verb in VERBS:
            page = relive(verb, "--help").out
            self.assertRegex(page, rf"(?s)Example:\n.*relive {verb} ")
            self.assertEqual(relive("help", verb).out, page)
            self.assertEqual(relive("-h", verb, "--nonsense").out, page)

    def test_the_manual_names_every_flag(self) -> None:
        manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
        for verb in VERBS:
            section = manual.split(f"\n## {verb}\n")[1].split("\n## ")[0]
            flags = set(re.findall(r"^  (--[\w-]+)", relive(verb, "--help").out, re.M))
            self.assertEqual([flag for flag in flags - {"--json", "--help"}
                              if flag not in section], [], verb)

    def test_the_version_is_printed(self) -> None:
        self.assertRegex(relive("--version").out, r"^relive \d+\.\d+\.\d+\n$")

    def test_wrong_usage_exits_2_says_why_and_makes_no_store(self) -> None:
        store = self.store
        cases: list[tuple[list[Word], str]] = [
            ([], "relive VERB STORE"),
            (["evnets", store], "did you mean 'events'"),
            (["snap", store], "did you mean 'snapshots'"),
            (["x" * 5000], "no verb"),
            (["status"], "needs a STORE"),
            (["send", "-", "--plugin", BANK], "needs a STORE"),
            (["restore"], "restore needs BACKUP"),
            (["status", store, "extra"], "'extra' is one argument too many"),
            (["events", store, "--limt", 3], "did you mean '--limit'"),
            (["events", store, "-json"], "did you mean '--json'"),
            (["status", store, "--limit", 3], "status has no flag '--limit'"),
            (["events", store, "--limit"], "--limit needs a value"),
            (["events", store, "--type", "--json"], "--type needs a value"),
            (["events", store, "--json=1"], "takes no value"),
            (["events", store, "--limit=1", "--limit=2"], "given twice"),
            (["events", store, "--limit", -1], "whole number"),
            (["events", store, "--limit", "1e3"], "whole number"),
            (["events", store, "--after", 2**64], "whole number"),
            (["events", store, "--since", "yesterday"], "--since"),
            (["events", store, "--timezone", "Mars/Olympus"], "--timezone"),
            (["state", store, "--at-seq", 1, "--at", "2020-01-01"], "not both"),
            (["snapshots", store, "--yes"], "--yes needs --drop"),
            (["send", store], "needs --plugin"),
            (["send", store, "--plugin", BANK, "--in-flight", 0], "from 1"),
        ]
        for words, message in cases:
            with self.subTest(words):
                result = relive(*words, code=2)
                self.assertIn(message, result.err)
                self.assertEqual(result.out, "")
        self.assertFalse(store.exists())

    def test_flags_may_come_anywhere_and_two_dashes_end_them(self) -> None:
        relive("--plugin", BANK, "send", "--", "--store", "-",
               stdin=json_lines([deposit(1, 5), deposit(1, 6)]), cwd=self.folder)
        store = self.folder / "--store"
        cases: list[list[Word]] = [["--json", "--limit", 1, "events", store],
                                   ["events", "--limit=1", store, "--json"],
                                   ["events", store, "--json", "--limit", 1, "account/1"]]
        for words in cases:
            self.assertEqual(relive(*words).row["seq"], 1)


class Stores(StoreTest):
    def test_only_send_makes_a_store(self) -> None:
        for verb, *words in READING + WRITING:
            self.assertIn(str(self.store), relive(verb, self.store, *words, code=1).err)
            self.assertFalse(self.store.exists())
        self.assertEqual(self.send([]), [])
        self.assertEqual(self.row("status")["events"], 0)

    def test_a_path_that_is_no_store_is_refused_and_left_alone(self) -> None:
        self.store.mkdir()
        (self.store / "letter.txt").write_text("mine")
        before = contents(self.folder)
        for verb, *words in READING + WRITING + [SEND]:
            for path in (self.store, self.store / "letter.txt"):
                result = relive(verb, path, *words, code=1)
                self.assertIn("store", result.err.replace(str(path), ""))
        self.assertEqual(contents(self.folder), before)

    def test_an_unreachable_database_is_refused_without_showing_its_password(self) -> None:
        url = f"postgresql://me:secret@/bank?host={self.folder}"
        result = relive(*SEND, url, code=1, cwd=self.folder)
        self.assertRegex(result.err, "(?i)PostgreSQL")
        self.assertNotIn("secret", result.err)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_reading_verbs_change_nothing_even_after_a_kill(self) -> None:
        self.send([deposit(1, 1)] * 120)
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        owner.kill()
        before = contents(self.store)
        for words in READING:
            relive(*words, self.store)
        self.assertEqual(contents(self.store), before)

    def test_readers_see_all_that_a_live_owner_has_acknowledged(self) -> None:
        owner = self.start_send()
        for seq in (1, 2):
            owner.ask(deposit(1, 10))
            self.assertEqual(self.row("status")["owner"], owner.process.pid)
            self.assertEqual(len(self.rows("events")), seq)
            self.assertEqual(self.balances(), {"account/1": 10 * seq})
        for words in READING:
            relive(*words, self.store)
        owner.finish()
        self.assertIsNone(self.row("status")["owner"])

    def test_a_second_owner_gets_exit_4_and_the_first_carries_on(self) -> None:
        owner = self.start_send("--no-socket")
        owner.ask(deposit(1, 10))
        for verb, *words in WRITING + [SEND]:
            result = relive(verb, self.store, *words, stdin=json_lines([deposit(1, 5)]), code=4)
            self.assertIn(str(owner.process.pid), result.err)
        self.assertEqual(owner.ask(deposit(1, 10))["reply"], {"cents": "20"})
        owner.finish()


class Plugins(StoreTest):
    def test_a_plug_in_that_does_not_load_is_named_and_makes_no_store(self) -> None:
        (self.folder / "text.so").write_text("no shared object" * 10)
        (self.folder / "short.so").write_bytes(Path(NOTES).read_bytes()[:5000])
        for path, fault, message in [
            (self.folder / "absent.so", "", "No such file"),
            (self.folder, "", "not a file"),
            (self.folder / "text.so", "", "give a shared object"),
            (self.folder / "short.so", "", "plug-in"),
            (os.environ["RELIVE_LIBRARY"], "", "RELIVE_PLUGIN"),
            (NOTES, "no kinds", "no kinds"),
            (NOTES, "one name twice", "two kinds are named 'note'"),
            (NOTES, "crash on load", "crashed"),
        ]:
            with self.subTest(message):
                result = relive("send", self.store, "--plugin", path, code=1,
                                env={"NOTES_FAULT": fault})
                self.assertIn(message, result.err)
                self.assertIn(str(path), result.err)
                self.assertFalse(self.store.exists())

    def test_a_kind_that_the_library_refuses_makes_no_store(self) -> None:
        result = relive("send", self.store, "--plugin", NOTES, code=1,
                        env={"NOTES_FAULT": "half a kind"})
        self.assertIn("undecided", result.err)
        self.assertFalse(self.store.exists())

    def test_a_bare_name_is_a_file_and_is_never_searched_for(self) -> None:
        shutil.copy(BANK, self.folder / "mine.so")
        self.assertEqual(len(self.send([deposit(1, 1)], plugin="mine.so", cwd=self.folder)), 1)
        result = relive("state", self.store, "--plugin", "mine.so", code=1,
                        env={"LD_LIBRARY_PATH": str(self.folder)})
        self.assertIn("No such file", result.err)

    def test_a_crash_in_an_actor_blames_the_plug_in_and_loses_nothing(self) -> None:
        for seq, (type_name, cause) in enumerate([("crash", "SIGSEGV"), ("abort", "SIGABRT")], 1):
            owner = self.start_send(plugin=NOTES)
            self.assertEqual(owner.ask(command("note/1", "text"))["seq"], seq)
            owner.write(json_lines([command("note/1", type_name)]))
            self.assertIn(f"the plug-in '{NOTES}' crashed ({cause})", owner.wait(1).err)
        self.assertEqual(len(self.rows("events")), 2)

    def test_what_was_found_before_a_crash_is_still_printed(self) -> None:
        self.send([command("note/a", "text"), command("note/b", "blob")], plugin=NOTES)
        words: list[Word] = ["state", self.store, "--plugin", NOTES]
        fault = {"NOTES_FAULT": "crash on blobs"}
        self.assertEqual(relive(*words, "--json", code=1, env=fault).row["actor"], "note/a")
        self.assertRegex(relive(*words, code=1, env=fault).out, r"^ACTOR.*\nnote/a .*1\n$")

    def test_what_a_plug_in_prints_stays_out_of_the_replies(self) -> None:
        result = relive("send", self.store, "--plugin", NOTES,
                        stdin=json_lines([command("note/1", "chatter")]))
        self.assertEqual(result.row["status"], "ok")
        self.assertIn("chatter from the plug-in", result.err)


class Output(StoreTest):
    def test_a_reader_that_leaves_ends_the_listing_quietly(self) -> None:
        self.send(deposit(account, 1) for account in range(3000))
        cases: list[list[Word]] = [["events"], ["actors"], ["state", "--plugin", BANK],
                                   ["events", "--follow"], ["events", "--follow", "--last", 1]]
        for words in cases:
            running = Running(self, *words, self.store, "--json")
            running.read()
            running.output.close()
            self.assertEqual(running.wait().err, "")

    def test_a_full_disk_is_an_error(self) -> None:
        cases: list[list[Word]] = [SEND, ["status"], ["events"], ["verify"], ["send", "--help"]]
        with open("/dev/full", "wb") as full:
            for words in cases:
                result = relive(*words, self.store, stdin=json_lines([deposit(1, 1)]), code=1,
                                stdout=full)
                self.assertIn("No space left", result.err)

    def test_closed_standard_streams_never_become_files_of_the_store(self) -> None:
        self.send([deposit(1, 1)])
        ended = subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", RELIVE, "send", self.store,
                                "--plugin", BANK], input=json_lines([deposit(1, 1)]) + b"bad\n")
        self.assertEqual(ended.returncode, 1)
        self.assertTrue(self.row("verify")["ok"])

    def test_hostile_text_is_kept_whole_and_never_printed_as_control_codes(self) -> None:
        actor = f"note/{HOSTILE}"
        sent = relive("send", self.store, "--plugin", NOTES, code=1, stdin=json_lines([
            command(actor, "text", {HOSTILE: HOSTILE}, HOSTILE), command(actor, "snapshot"),
            command(actor, "refuse"), command(actor, HOSTILE), command(HOSTILE, "text")]))
        self.fixture("append", actor + "2", HOSTILE, 1)
        results = [sent, relive("events", self.folder / HOSTILE, code=1), relive(HOSTILE, code=2)]
        cases: list[tuple[list[Word], int]] = [
            (["events"], 0), (["actors"], 0), (["snapshots"], 0), (["state"], 1),
            (["actors", "--refusing", "--plugin", NOTES], 0), (["verify", "--plugin", NOTES], 3)]
        for words, code in cases:
            results += [relive(*words, self.store, *more, code=code) for more in ([], ["--json"])]
        for result in results:
            self.assertRegex(result.out + result.err, r"\\(x|u00)1b")
            self.assertNotRegex(result.out + result.err, CONTROL_CODE)
        event = self.row("events", actor)
        self.assertEqual([event["actor"], event["id"], event["data"]],
                         [actor, HOSTILE, {HOSTILE: HOSTILE}])

    def test_tables_align_by_the_width_of_the_letters(self) -> None:
        self.send([deposit("口座", 1), deposit("é", 1)] + [deposit("abcde", 1)] * 1000)
        self.assertEqual(relive("actors", self.store).out,
                         "ACTOR           SEQ  EVENTS\n"
                         "account/abcde  1000    1000\n"
                         "account/é         1       1\n"
                         "account/口座      1       1\n")

    def test_names_of_1000_bytes_work_in_any_script(self) -> None:
        names = sorted(f"account/{letter * (1000 // len(letter.encode()))}" for letter in "aж口😀")
        self.send(command(name, "bank.Deposit", {"cents": 7}, name) for name in names * 2)
        self.assertEqual(column(self.rows("actors"), "actor"), names)
        self.assertEqual(self.balances(), dict.fromkeys(names, 7))
        self.assertEqual(self.row("events", names[2])["id"], names[2])
        self.assertIn(names[3], relive("actors", self.store).out)
