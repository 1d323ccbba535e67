"""The control socket: verbs through a live owner, and clients and owners that misbehave."""

import fcntl
import os
import pty
import signal
import socket
import struct
import subprocess
import termios
from typing import Any, BinaryIO

from command import (BANK, NOTES, PATIENCE_SECONDS, RELIVE, Running, StoreTest, column, command,
                     deposit, json_lines, relive, withdraw)

MAX_CLIENTS = 32
PAGE_BYTES = 4096


def frame(kind: bytes, body: bytes = b"") -> bytes:
    return struct.pack(">I", len(body) + 1) + kind + body


def request(operation: bytes, arguments: bytes = b"", version: int = 1) -> bytes:
    return frame(b"q", bytes([version, len(operation) + 1]) + operation + b"\0" + arguments)


def read_frame(client: socket.socket) -> bytes:
    (size,) = struct.unpack(">I", client.recv(4, socket.MSG_WAITALL))
    return client.recv(size, socket.MSG_WAITALL)


def spoil_root(file: BinaryIO, table: bytes) -> None:
    """Makes the table's root a branch with nodes outside its page: see journal/lmdb/layout.h."""
    data = file.read()
    _, tables = max((transaction, root) for root, _, transaction in
                    (struct.unpack_from("3Q", data, meta + 128) for meta in (0, PAGE_BYTES)))
    (upper,) = struct.unpack_from("H", data, tables * PAGE_BYTES + 14)
    tree = data.index(table, tables * PAGE_BYTES + upper) + len(table)
    (root,) = struct.unpack_from("Q", data, tree + 40)
    file.seek(root * PAGE_BYTES + 10)
    file.write(b"\1\0\xf0\xff\xf0\xff" + b"\xf0\xff" * 8)


class Live(StoreTest):
    def start_owner(self, *words: Any) -> Running:
        owner = self.start_send(*words)
        owner.ask(deposit("owner", 1))
        return owner

    def start_application(self) -> tuple[Running, list[int]]:
        """Its projection is handling the first of these deposits, and waits for input."""
        self.send([deposit(1, 1), deposit(1, 1)])
        positions = column(self.rows("events"), "position")
        application = Running(self, self.store, "serve", program=os.environ["RELIVE_PROJECTOR"])
        self.assertEqual(application.read(), positions[0])
        return application, positions

    def connect(self) -> socket.socket:
        client = socket.socket(socket.AF_UNIX)
        self.addCleanup(client.close)
        client.connect(str(self.store / "control.sock"))
        return client


class Socket(Live):
    def test_it_is_private_under_a_long_path_and_goes_with_its_owner(self) -> None:
        self.store = self.folder / ("long" * 50)
        self.addCleanup(os.umask, os.umask(0))
        path = self.store / "control.sock"
        self.start_owner().kill()
        self.assertTrue(path.is_socket())
        self.restore(self.copy())
        self.start_owner().kill()
        self.assertIn("no live owner", relive("metrics", self.store, code=1).err)
        owner = self.start_owner()
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.send([deposit(1, 5)])[0]["status"], "ok")
        owner.finish()
        self.assertFalse(path.exists())

    def test_an_owner_that_cannot_make_it_warns_and_works(self) -> None:
        self.send([])
        (self.store / "control.sock").write_text("mine")
        owner = self.start_owner()
        self.assertIn("no control socket", relive("top", self.store, code=4).err)
        self.assertIn("warning: cannot make control.sock", owner.finish().err)
        self.assertEqual((self.store / "control.sock").read_text(), "mine")

    def test_bad_requests_are_answered_and_harm_nobody(self) -> None:
        owner = self.start_owner()
        for data, cause in [(request(b"nothing"), b"no operation"),
                            (request(b"compact", version=2), b"protocol 1"),
                            (request(b"compact", b"\1"), b"malformed"),
                            (request(b"send", b"\0"), b"malformed"),
                            (request(b"send", b"\1") + frame(b"l", b"\1"), b"malformed"),
                            (frame(b"q", b"\1"), b"no operation"),
                            (frame(b"t"), b"no proper request"),
                            (b"\xff" * 4, b"no proper request")]:
            with self.subTest(data), self.connect() as client:
                self.assertEqual(read_frame(client)[:2], b"H\1")
                client.sendall(data)
                self.assertRegex(read_frame(client), b"(?s)^E.*" + cause)
        self.assertEqual(owner.ask(deposit(1, 1))["status"], "ok")
        owner.finish()

    def test_an_owner_that_speaks_a_newer_protocol_is_named_and_asked_nothing(self) -> None:
        self.start_owner()
        (self.store / "control.sock").unlink()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(PATIENCE_SECONDS)
            listener.bind(str(self.store / "control.sock"))
            listener.listen()
            client = Running(self, "compact", self.store)
            with listener.accept()[0] as connection:
                connection.sendall(frame(b"H", b"\2\1"))
                self.assertEqual(connection.recv(1), b"")
            self.assertIn("speaks protocol 2, and this command 1", client.finish(4).err)

    def test_a_client_that_never_reads_is_held_back_and_delays_no_shutdown(self) -> None:
        owner = self.start_owner()
        client = self.connect()
        client.sendall(request(b"send", b"\x7f"))
        client.settimeout(1)
        with self.assertRaises(socket.timeout):
            for _ in range(1000):
                client.sendall(frame(b"l", b"\1\0\1x") * 1000)
        self.assertEqual(self.send([deposit(1, 5)])[0]["status"], "ok")
        owner.input.close()
        owner.process.wait(10)
        owner.wait()

    def test_clients_past_the_bound_are_told_so(self) -> None:
        owner = self.start_owner()
        for _ in range(MAX_CLIENTS):
            client = self.connect()
            client.sendall(request(b"send", b"\1"))
            read_frame(client)
        self.assertIn("serving 32 commands", relive("compact", self.store, code=4).err)
        owner.finish()


class Send(Live):
    def test_replies_are_those_of_a_store_of_its_own(self) -> None:
        data = json_lines([deposit(n % 7, n, n % 400) for n in range(500)] + [
            withdraw(1, 10**9), command("account/1", "bank.Fail"), deposit(1, 8, 8),
            command("account/1", "bank.Transfer", {"to": "account/to", "cents": 3})]) + b"\n{\n"
        alone = relive("send", self.folder / "other", "--plugin", BANK, stdin=data, code=1)
        owner = self.start_owner()
        self.assertEqual(relive("send", self.store, stdin=data, code=1).out, alone.out)
        self.assertEqual(self.balances()["account/to"], 3)
        owner.finish()

    def test_the_owners_kinds_run_and_no_socket_stays_out(self) -> None:
        owner = self.start_owner()
        rows = self.send([deposit(1, 1), command("note/1", "text")], plugin=NOTES, code=1)
        self.assertEqual(rows[0]["status"], "ok")
        self.assertIn("the store's owner has account", rows[1]["error"])
        self.assertEqual(self.send([deposit(1, 1)], "--no-socket", code=4), [])
        owner.finish()

    def test_a_lost_owner_leaves_what_was_in_flight_unknown(self) -> None:
        owner = self.start_owner()
        client = self.start_send("--in-flight", 2)
        client.ask(deposit(1, 1))
        owner.process.send_signal(signal.SIGSTOP)
        os.waitpid(owner.process.pid, os.WUNTRACED)
        client.write(json_lines(deposit(1, 1, name) for name in "abc"))
        # It has read the lines once the pipe is empty, and gives them out before it reads on.
        while struct.unpack("i", fcntl.ioctl(client.input, termios.FIONREAD, b"1234"))[0]:
            os.sched_yield()
        owner.kill()
        result = client.wait(1)
        self.assertEqual([(row["id"], row["status"]) for row in result.rows],
                         [("a", "unknown"), ("b", "unknown")])
        self.assertIn("nothing after line 3 was sent", result.err)

    def test_a_client_takes_over_from_a_send_that_has_finished(self) -> None:
        count = 5000
        owner = self.start_owner()
        client = self.start_send("--in-flight", 300)
        client.feed(json_lines(deposit(1, 1) for _ in range(count)))
        rows = [client.read() for _ in range(100)]
        owner.finish()
        rows += [client.read() for _ in range(count - 100)]
        self.assertEqual(column(rows, "seq"), list(range(1, count + 1)))
        client.finish()
        self.assertEqual(self.balances()["account/1"], count)

    def test_runs_that_overlap_all_finish_and_deliver_their_messages(self) -> None:
        self.make_steady_bank(0)
        path = self.folder / "transfers"
        path.write_bytes(json_lines(
            [command("account/1", "bank.Transfer", {"to": "account/to", "cents": 1})] * 200))
        for run in [self.start_send(path) for _ in range(4)]:
            result = run.wait()
            self.assertEqual((len(result.rows), result.err), (200, ""))
        self.assertEqual(self.balances()["account/to"], 800)

    def test_a_client_leaves_the_store_to_an_application_that_restarts(self) -> None:
        application, _ = self.start_application()
        client = self.start_send()
        self.assertIn("the store's owner has ledger", client.ask(deposit(1, 1))["error"])
        application.process.terminate()
        application.finish()
        self.assertIn("has shut down", client.wait(1).err)

    def test_a_client_does_not_take_over_from_a_send_that_was_stopped(self) -> None:
        owner = self.start_owner()
        client = self.start_send()
        client.ask(deposit(1, 1))
        owner.process.terminate()
        self.assertIn("has shut down", client.wait(1).err)

    def test_without_a_plug_in_it_ends_with_the_owner(self) -> None:
        owner = self.start_owner()
        client = Running(self, "send", self.store)
        client.ask(deposit(1, 1))
        owner.finish()
        self.assertIn("has shut down", client.wait(1).err)

    def test_a_client_that_dies_harms_nobody(self) -> None:
        owner = self.start_owner()
        client = self.start_send()
        client.feed(json_lines(deposit(1, 1) for _ in range(5000)))
        client.read()
        client.kill()
        self.assertEqual(owner.ask(deposit(2, 1))["status"], "ok")
        owner.finish()


class Changes(Live):
    def test_snapshots_are_dropped_and_the_store_compacted(self) -> None:
        self.send(deposit(1, 1) for _ in range(250))
        alone = self.rows("snapshots", "--drop", "--dry-run")
        self.assertTrue(alone)
        owner = self.start_owner()
        self.assertEqual(self.rows("snapshots", "--drop", "--dry-run"), alone)
        self.assertEqual(self.rows("snapshots", "--drop", "--yes"), alone)
        self.assertEqual(self.rows("snapshots"), [])
        self.assertGreater(self.row("compact")["bytes_after"], 0)
        self.assertEqual(owner.ask(deposit(1, 1))["reply"], {"cents": "251"})
        owner.finish()

    def test_projections_are_reset_and_forgotten_with_an_owner_or_without(self) -> None:
        self.send([deposit(1, 1), deposit(1, 1)], "--in-flight", 1)
        first = self.rows("events")[0]["position"]
        for is_live in (False, True):
            subprocess.run([os.environ["RELIVE_PROJECTOR"], self.store, "run"], check=True,
                           stdout=subprocess.DEVNULL)
            owner = self.start_owner() if is_live else None
            self.assertEqual(self.row("projections", "--reset", "printer", "--dry-run")["state"],
                             "ok")
            row = self.row("projections", "--reset", "printer", "--after", first)
            self.assertEqual((row["state"], row["position"]), ("clearing", first))
            self.assertEqual(self.row("projections", "--reset", "printer")["position"], 0)
            self.assertIn("nobody", relive("projections", self.store, "--reset", "nobody",
                                           code=1).err)
            self.rows("projections", "--forget", "printer", code=2)
            self.rows("projections", "--forget", "printer", "--yes")
            self.assertEqual(column(self.rows("projections"), "projection"), ["sender"])
            if owner:
                owner.finish()

    def test_a_running_projection_is_reset_once_its_callback_returns(self) -> None:
        application, positions = self.start_application()
        client = self.connect()
        read_frame(client)
        client.sendall(request(b"reset-projection", b"\x08printer\0\0"))
        sample = self.row("top", "--limit", 1, "--interval-ms", 1)
        self.assertEqual(column(sample["projections"], "name"), ["printer", "sender"])
        application.input.close()
        self.assertEqual(read_frame(client)[:2], b"E\0")
        while application.read() != positions[0]:
            pass
        self.assertEqual(application.read(), positions[1])
        self.assertIn("is running",
                      relive("projections", self.store, "--forget", "printer", "--yes", code=1).err)
        application.process.terminate()
        application.wait()

    def test_send_and_top_go_on_through_compactions(self) -> None:
        self.make_steady_bank(3000)
        owner = self.start_owner()
        client = self.start_send()
        top = Running(self, "top", self.store, "--json", "--interval-ms", 1)
        count = 0
        for _ in range(2):
            compact = Running(self, "compact", self.store, "--range-events", 100)
            while compact.process.poll() is None:
                count += 1
                self.assertEqual(client.ask(deposit("new", 1))["seq"], count)
                top.read()
            compact.wait()
        client.finish()
        owner.finish()
        self.assertEqual(self.balances()["account/new"], count)
        self.assertTrue(self.row("verify")["ok"])

    def test_compact_mends_pages_that_broke_under_the_owner(self) -> None:
        self.make_steady_bank(0)
        self.send(deposit(1, 1) for _ in range(250))
        original = self.copy()
        for table in (b"index", b"agenda", b"snapshots"):
            with self.subTest(table):
                self.restore(original)
                owner = self.start_owner()
                self.rows("compact")
                balances = self.balances()
                (path,) = self.store.rglob("data.mdb")
                with path.open("r+b") as file:
                    spoil_root(file, table)
                self.rows("compact")
                self.assertEqual(owner.ask(deposit("owner", 0))["status"], "ok")
                self.assertIn("copied into new files", owner.finish().err)
                self.assertEqual(self.balances(), balances)
                self.assertTrue(self.row("verify")["ok"])


class Watching(Live):
    def test_metrics_are_the_owners(self) -> None:
        owner = self.start_owner()
        self.send([deposit(1, 1), deposit(2, 1)])
        metrics = self.row("metrics")
        self.assertEqual((metrics["awake"], metrics["kinds"][0]["name"]), (3, "account"))
        self.assertRegex(relive("metrics", self.store).out, r"(?m)^# TYPE relive_\w+ counter$")
        owner.finish()

    def test_top_shows_rates_over_each_interval_and_ends_with_the_owner(self) -> None:
        owner = self.start_owner()
        top = Running(self, "top", self.store, "--json", "--interval-ms", 20)
        top.read()
        self.send([deposit(1, 1)] * 5)
        handled = 0.0
        while round(handled) < 5:
            sample = top.read()
            handled += sample["kinds"][0]["handled_per_second"] * sample["seconds"]
        self.assertEqual(top.read()["kinds"][0]["handled_per_second"], 0)
        text = relive("top", self.store, "--limit", 2, "--interval-ms", 1).out
        self.assertEqual((text.count("\naccount "), text.count("\x1b")), (2, 0))
        owner.finish()
        top.wait(1)

    def test_top_gives_the_terminal_back(self) -> None:
        self.start_owner()
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        top = subprocess.Popen([RELIVE, "top", self.store, "--interval-ms", "50"], stdout=theirs,
                               env={**os.environ, "TERM": "xterm"})
        self.addCleanup(top.kill)
        signal.alarm(PATIENCE_SECONDS)
        self.addCleanup(signal.alarm, 0)
        shown = b""
        while b"account" not in shown:
            shown += os.read(ours, 4096)
        top.send_signal(signal.SIGINT)
        while not shown.endswith(b"\x1b[?1049l"):
            shown += os.read(ours, 4096)
        self.assertEqual(top.wait(), 0)
        self.assertTrue(shown.startswith(b"\x1b[?1049h"))
