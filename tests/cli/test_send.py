"""relive send: replies, bad lines, flow control and stopping."""

import base64
import json
import os
import random
import re
import resource
import signal
from pathlib import Path

from command import (BANK, NOTES, StoreTest, column, command, deposit, json_lines, relive, withdraw)

MEGABYTE = 1024 * 1024


class Replies(StoreTest):
    def test_a_reply_has_its_documented_shape(self) -> None:
        result = relive("send", self.store, "--plugin", BANK,
                        stdin=json_lines([deposit(25, 90000, "6145")]))
        self.assertEqual(result.out, '{"line":1,"id":"6145","actor":"account/25","status":"ok",'
                                     '"seq":1,"reply":{"cents":"90000"}}\n')
        self.assertEqual(result.err, "")

    def test_replies_come_in_input_order_whatever_is_in_flight(self) -> None:
        chance = random.Random(1)
        totals: dict[int, int] = {}
        for in_flight, count in [(1, 50), (7, 300), (1024, 5000), (10**15, 1000)]:
            accounts = [chance.randrange(40) for _ in range(count)]
            replies = self.send((deposit(each, 3) for each in accounts), "--in-flight", in_flight)
            self.assertEqual(column(replies, "line"), list(range(1, count + 1)))
            for account, reply in zip(accounts, replies):
                totals[account] = totals.get(account, 0) + 1
                self.assertEqual((reply["actor"], reply["seq"], reply["reply"]["cents"]),
                                 (f"account/{account}", totals[account], str(3 * totals[account])))

    def test_a_reply_does_not_wait_for_more_input(self) -> None:
        owner = self.start_send()
        self.assertEqual(owner.ask({"actor": 1})["status"], "invalid")
        line = json_lines([deposit(1, 5)])
        owner.write(line + line[:20])
        self.assertEqual(owner.read()["seq"], 1)
        owner.write(line[20:])
        self.assertEqual(owner.read()["seq"], 2)
        self.assertEqual(owner.finish(1).out, "")

    def test_a_rejection_has_its_number_and_exits_0(self) -> None:
        _, reply = self.send([deposit(1, 5), withdraw(1, 10**9)])
        self.assertEqual((reply["status"], reply["seq"], reply["id"]), ("rejected", 1, None))
        self.assertTrue(reply["error"])
        self.assertNotIn("reply", reply)

    def test_a_failed_actor_comes_back_and_the_exit_is_1(self) -> None:
        failures = [command("account/1", "bank.Fail")] * 100
        result = relive("send", self.store, "--plugin", BANK, code=1,
                        stdin=json_lines([deposit(1, 5), *failures, deposit(1, 5)]))
        self.assertEqual(column(result.rows, "status"), ["ok"] + ["failed"] * 100 + ["ok"])
        self.assertEqual(column(result.rows, "seq"), [1] * 101 + [2])
        self.assertEqual(result.rows[-1]["reply"], {"cents": "10"})
        self.assertRegex(result.err, r"^relive: standard input, line 2: 100 of 102 .*\n$")

    def test_a_repeat_gets_the_first_answer_and_has_no_effect(self) -> None:
        commands = [deposit(1, 5, "a"), withdraw(1, 10**9, "b"), deposit(1, 10**10, 7)]
        first = self.send(commands)
        self.assertEqual(column(first, "id"), ["a", "b", 7])
        self.assertEqual([reply for reply in first if "duplicate" in reply], [])
        self.assertEqual(self.send(commands), [{**reply, "duplicate": True} for reply in first])
        self.assertTrue(self.send([deposit(1, 10**10, "7")])[0]["duplicate"])
        self.assertEqual(self.send([deposit(1, 6, "a")], code=1)[0]["status"], "invalid")
        self.assertEqual(self.row("status")["events"], 2)

    def test_a_full_mailbox_is_waited_for(self) -> None:
        replies = self.send([command("scrap/1", "text", n) for n in range(2000)], plugin=NOTES)
        self.assertEqual(column(replies, "seq"), list(range(1, 2001)))
        self.assertEqual(column(self.rows("events"), "data"), list(range(2000)))

    def test_due_snapshots_are_stored_before_it_exits(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.assertEqual(self.row("snapshots")["seq"], 100)

    def test_an_actor_that_cannot_start_fails_alone(self) -> None:
        self.send([deposit(1, 1)] * 3)
        self.fixture("delete", "account/1", 2)
        refused, served = self.send([deposit(1, 1), deposit(2, 1)], code=1)
        self.assertEqual((refused["status"], refused["cause"]), ("failed", "history_gone"))
        self.assertEqual(served["status"], "ok")

    def test_a_commit_that_fails_gives_no_number_and_can_be_sent_again(self) -> None:
        commands = [command("note/1", "text", "x" * MEGABYTE * (number == 1), number)
                    for number in range(2)]
        self.send(commands[:1], plugin=NOTES)
        _, reply = self.send(commands, "--in-flight", 1, plugin=NOTES, code=1, preexec_fn=lambda:
                             resource.setrlimit(resource.RLIMIT_FSIZE, (MEGABYTE, MEGABYTE)))
        self.assertIn(reply["status"], ("not_stored", "unknown"))
        self.assertNotIn("seq", reply)
        self.assertEqual(column(self.send(commands, plugin=NOTES), "seq"), [1, 2])


class Payloads(StoreTest):
    def test_json_data_reaches_the_actor_as_it_was_typed(self) -> None:
        values = ['{ "a" : [1.10, 1e400, 123456789012345678901234567890], "}": "\\"," }',
                  '"\\u00e9\\\\"', "-0", "null", "[]"]
        shapes = ['{"data": %s ,"actor":"note/1","type":"bytes_of"}',
                  '{"actor":"note/:,}","type":"bytes_of", "d\\u0061ta":%s}']
        lines = "\n".join(shape % value for shape in shapes for value in values)
        replies = self.send(lines.encode(), plugin=NOTES)
        self.assertEqual([base64.b64decode(reply["reply"]).decode() for reply in replies],
                         values * 2)

    def test_missing_data_is_an_empty_message(self) -> None:
        self.assertEqual(self.send([command("account/1", "bank.GetBalance")])[0]["reply"],
                         {"cents": "0"})
        replies = self.send([command("note/1", "text"), command("note/1", "blob")], plugin=NOTES)
        self.assertEqual(column(replies, "reply"), [None, None])
        self.assertEqual(column(self.rows("events"), "data"), [{}, ""])

    def test_events_of_16_megabytes_come_back_whole(self) -> None:
        blob = base64.b64encode(random.Random(2).randbytes(16 * MEGABYTE)).decode()
        text = "x" * (16 * MEGABYTE)
        self.send([command("note/1", "blob", blob), command("note/1", "text", text)], plugin=NOTES)
        self.assertTrue(column(self.rows("events"), "data") == [blob, text])

    def test_every_json_text_that_a_parser_must_accept_comes_back_equal(self) -> None:
        if "RELIVE_TEST_DATA" not in os.environ:
            self.skipTest("RELIVE_TEST_DATA is not set")
        files = Path(os.environ["RELIVE_TEST_DATA"], "formats/JSONTestSuite/test_parsing")
        texts = [path.read_bytes().replace(b"\n", b" ") for path in sorted(files.glob("y_*.json"))]
        self.assertEqual(len(texts), 95)
        self.send(b"".join(b'{"actor":"note/1","data":%s,"type":"text"}\n' % text
                           for text in texts), plugin=NOTES)
        self.assertEqual(column(self.rows("events"), "data"), list(map(json.loads, texts)))


class Input(StoreTest):
    def test_a_file_is_read_with_its_mark_blank_lines_and_any_line_ends(self) -> None:
        line = json.dumps(deposit(1, 1)).encode()
        path = self.folder / "commands.jsonl"
        path.write_bytes(b"\xef\xbb\xbf" + line + b"\r\n\r\n \t\n" + line + b"\n\n" + line)
        self.assertEqual(column(self.send(b"", path), "line"), [1, 4, 6])

    def test_an_input_that_cannot_be_read_makes_no_store(self) -> None:
        for path in (self.folder / "absent.jsonl", self.folder):
            self.assertIn(f"cannot read {path}",
                          relive("send", self.store, "--plugin", BANK, path, code=1).err)
            self.assertFalse(self.store.exists())

    def test_each_bad_line_is_refused_with_its_cause_and_the_others_go_on(self) -> None:
        start = b'{"actor":"account/1","type":"bank.Deposit",'
        cases = [(json.dumps(line).encode() if not isinstance(line, bytes) else line, cause)
                 for line, cause in [
            (b"{", "column"),
            (b'{"actor":"\xff"}', "UTF-8"),
            (b"\x00", "column"),
            (start + b'"id":1} x', "column"),
            (b"[" * 100000, "nest"),
            ([1], "an array"),
            ({"type": "bank.Deposit"}, '"actor" is missing'),
            ({"actor": "account/1"}, '"type" is missing'),
            ({"actor": 5, "type": "t"}, '"actor" is a number'),
            (start + b'"dta":{}}', "unknown key 'dta'"),
            (start + b'"data":{},"data":{}}', "repeated key 'data'"),
            (command("acount/1", "bank.Deposit"), "unknown kind; the plug-in has account"),
            (command("account", "bank.Deposit"), "kind/id"),
            (command("account/1", "bank.Deposited"), "unknown type.*it takes .*bank.Withdraw"),
            (command("account/1", "bank.Deposit", {"cent": 1}), "cent"),
            (command("account/1", "bank.Deposit", {"cents": "many"}), "cents"),
            (command("account/1", "bank.Deposit", {"cents": 1.5}), "cents"),
            (command("account/1", "bank.Deposit", [1]), "data"),
            (deposit(1, 2**63), "cents"),
            (deposit("1\0", 1), "NUL"),
            (deposit("x" * 5000, 1), "1 to 4096"),
            (deposit(1, 1, "x" * 5000), "1 to 4096"),
            (deposit(1, 1, ""), "1 to 4096"),
            (deposit(1, 1, 1.5), "a string or an integer"),
            (deposit(1, 1, True), "a string or an integer"),
        ]]
        good = json_lines([deposit(1, 1)])
        replies = self.send(b"".join(line + b"\n" + good for line, _ in cases), code=1)
        self.assertEqual(column(replies, "line"), list(range(1, 2 * len(cases) + 1)))
        self.assertEqual(column(replies, "status"), ["invalid", "ok"] * len(cases))
        for reply, (_, cause) in zip(replies[::2], cases):
            self.assertRegex(reply["error"], cause)
            self.assertNotIn("seq", reply)
        self.assertEqual(self.balances(), {"account/1": len(cases)})

    def test_a_file_that_was_saved_in_another_form_is_told_how_to_convert(self) -> None:
        commands = [deposit(1, 1), deposit(2, 1)]
        text = json_lines(commands).decode()
        for data, advice in [
            (text.encode("utf-16"), "iconv"),
            (text.encode("utf-16-le"), "iconv"),
            (text.encode("utf-16-be"), "iconv"),
            (text.replace("\n", "\r").encode(), "CR alone"),
            (text.replace("\n", ",\r\n").encode(), "no comma after it"),
            (json.dumps(commands).encode(), "array of commands"),
            (json.dumps(commands, indent=2).encode(), "array of commands"),
            (json.dumps(commands[0], indent=2).encode(), "whole on one line"),
        ]:
            replies = self.send(data, code=1)
            self.assertEqual(set(column(replies, "status")), {"invalid"})
            self.assertIn(advice, replies[0]["error"])

    def test_a_refusal_carries_the_id_and_the_actor_where_they_can_be_read(self) -> None:
        replies = self.send(b'{"x":1,"id":7,"actor":"a/b"}\n{"id":7', code=1)
        self.assertEqual([(reply["id"], reply["actor"]) for reply in replies],
                         [(7, "a/b"), (None, None)])

    def test_bad_base64_and_an_unhandled_type_are_invalid(self) -> None:
        replies = self.send([command("note/1", "blob", "*"), command("note/1", "blob", 5),
                             command("note/1", "ignored")], plugin=NOTES, code=1)
        self.assertEqual(column(replies, "status"), ["invalid"] * 3)
        self.assertEqual(replies[2]["seq"], 0)

    def test_data_may_nest_100_deep_and_no_deeper(self) -> None:
        lines = [b'{"actor":"note/1","type":"echo","data":%s}\n' % (b"[" * depth + b"]" * depth)
                 for depth in (100, 101)]
        self.assertEqual(column(self.send(b"".join(lines), plugin=NOTES, code=1), "status"),
                         ["ok", "invalid"])

    def test_an_endless_line_is_refused_at_once_in_bounded_memory(self) -> None:
        owner = self.start_send()

        def peak_after(megabytes: int) -> int:
            for _ in range(megabytes):
                owner.write(b"x" * MEGABYTE)
            status = Path(f"/proc/{owner.process.pid}/status").read_text()
            return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

        peak = peak_after(130)
        self.assertIn("longer than the limit", owner.read()["error"])
        self.assertLess(peak_after(300) - peak, 32 * MEGABYTE)
        owner.write(b"\n")
        reply = owner.ask(deposit(1, 1))
        self.assertEqual((reply["line"], reply["status"]), (2, "ok"))
        owner.finish(1)


class Stopping(StoreTest):
    def test_a_signal_while_idle_closes_the_store_and_exits_0(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            owner = self.start_send()
            owner.ask(deposit(1, 1))
            owner.process.send_signal(number)
            self.assertEqual(owner.wait().err, "")
            self.assertFalse(self.row("status")["unclean"])

    def test_a_signal_in_mid_file_answers_all_that_was_sent_and_says_where_it_stopped(self) -> None:
        path = self.folder / "commands.jsonl"
        path.write_bytes(json_lines([deposit(1, 1)] * 50000))
        owner = self.start_send(path)
        owner.read()
        owner.process.terminate()
        result = owner.wait(1)
        answered = 1 + len(result.rows)
        self.assertIn(f"nothing after line {answered} was sent", result.err)
        self.assertEqual(self.balances(), {"account/1": answered})

    def test_it_stops_sending_when_nobody_reads_the_replies(self) -> None:
        owner = self.start_send()
        owner.feed(json_lines([deposit(1, 1)] * 50000))
        owner.read()
        owner.output.close()
        sent = re.findall(r"nothing after line (\d+) was sent", owner.wait(1).err)
        self.assertEqual(self.balances(), {"account/1": int(sent[0])})

    def test_the_store_is_free_as_soon_as_its_owner_is_killed(self) -> None:
        for seq in range(1, 6):
            owner = self.start_send()
            self.assertEqual(owner.ask(deposit(1, 1))["seq"], seq)
            owner.kill()
