"""The control socket: verbs through a live owner, and clients and owners that misbehave."""

import fcntl
import os
import pty
import signal
import socket
import struct
import subprocess
import termios
from typing import Any

from command import (BANK, NOTES, PATIENCE_SECONDS, RELIVE, Running, StoreTest, column, command,
                     deposit, json_lines, relive, withdraw)

MAX_CLIENTS = 32


def frame(kind: bytes, body: bytes = b"") -> bytes:
    return struct.pack(">I", len(body) + 1) + kind + body


def request(operation: bytes, arguments: bytes = b"", version: int = 1) -> bytes:
    return frame(b"q", bytes([version, len(operation) + 1]) + operation + b"\0" + arguments)


def read_frame(client: socket.socket) -> bytes:
    (size,) = struct.unpack(">I", client.recv(4, socket.MSG_WAITALL))
    return client.recv(size, socket.MSG_WAITALL)


class Live(StoreTest):
    def start_owner(self, *words: Any) -> Running:
        owner = self.start_send(*words)
        owner.ask(deposit("owner", 1))
        return owner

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

    def test_a_client_takes_over_from_an_owner_that_shuts_down(self) -> None:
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
        top = Running(self, "top", self.store, "--json", "--interval", 20)
        top.read()
        self.send([deposit(1, 1)] * 5)
        handled = 0.0
        while round(handled) < 5:
            sample = top.read()
            handled += sample["kinds"][0]["handled_per_second"] * sample["seconds"]
        self.assertEqual(top.read()["kinds"][0]["handled_per_second"], 0)
        text = relive("top", self.store, "--limit", 2, "--interval", 1).out
        self.assertEqual((text.count("\naccount "), text.count("\x1b")), (2, 0))
        owner.finish()
        top.wait(1)

    def test_top_gives_the_terminal_back(self) -> None:
        self.start_owner()
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        top = subprocess.Popen([RELIVE, "top", self.store, "--interval", "50"], stdout=theirs,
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
