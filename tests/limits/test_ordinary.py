"""Ordinary work fits under the cap, on a machine that seems to have 256 processors."""

import os
import random

from capped import BANK, BUILD, MB, RELIVE, CappedTest
from command import deposit, json_lines
from project import ROOT

ROWS = 1_000_000 if os.environ.get("RELIVE_SOAK") else 100_000
EXAMPLES = BUILD / "examples"


class Ordinary(CappedTest):
    # With as many arenas as malloc allows itself on such a machine.
    environment = {"LD_PRELOAD": os.environ["RELIVE_MANY_PROCESSORS"], "MALLOC_ARENA_MAX": "2048"}

    def test_every_verb(self) -> None:
        flow = self.flow({"name": "s", "type": "zscore", "params": {"field": "v", "score": 3},
                          "group": "k"})
        rows = self.file("rows.csv", b"k,v\n" + b"".join(b"%d,%d\n" % (n % 1000, n)
                                                         for n in range(ROWS)))
        self.verb("send", *BANK, input=json_lines(deposit(n % 100, 1, n) for n in range(30_000)))
        self.assertEqual(self.verb("import", rows, "--actor", "k", "--json").row["imported"], ROWS)
        self.verb("run", flow, rows)
        self.file("export", self.verb("export").out.encode())
        self.program(RELIVE, "restore", "export", "restored")
        self.program(RELIVE, "new", "shop")
        used = {"send", "import", "run", "export", "restore", "new"}

        def use(*lines: tuple[str | os.PathLike[str], ...]) -> None:
            for verb, *words in lines:
                self.verb(str(verb), *map(str, words))
                used.add(str(verb))

        use(("status", "--exact"), ("actors",), ("events",), ("state", "account/1", *BANK),
            ("snapshots",), ("timers",), ("projections",), ("dead-letters",), ("effects",),
            ("verify",), ("backup", "copy"), ("trim", "--yes"), ("budget",), ("recover",),
            ("erase", "account/1", "--yes"))
        owner = self.start_owner()
        owner.ask(deposit(2, 1))
        use(("metrics",), ("top", "--limit", "1", "--interval-ms", "10"), ("compact",))
        owner.finish()
        sources = (ROOT / "cli/verbs").glob("*.c")
        self.assertEqual(used, {path.stem.replace("_", "-") for path in sources})

    def test_a_store_that_fills_a_quarter_of_the_cap(self) -> None:
        noise = random.Random(1).randbytes(MB // 8).hex().encode()
        rows = b"k,v\n" + b"".join(b"%d,%s\n" % (n, noise) for n in range(1024))
        self.verb("import", "-", "--actor", "k", input=rows)
        self.assertGreater(self.verb("status", "--json").row["bytes"], 256 * MB)
        self.verb("send", *BANK, input=json_lines([deposit(1, 1)]))
        self.verb("compact")
        self.verb("verify")

    def test_the_examples(self) -> None:
        self.assertEqual(self.program(EXAMPLES / "counter/counter", "counter.db").out, "1\n")
        self.assertIn("500", self.program(EXAMPLES / "bank/bank", "bank.db",
                                          input=b"deposit account/ada 500\n").out)
        self.program(EXAMPLES / "kernel/kernel", "kernel.db", "1")
        self.program(EXAMPLES / "pipeline/pipeline", "pipeline.db", "1 bakery 450")
        self.program(EXAMPLES / "orders/shop", "shop.db", "table.db", "payments.sock",
                     input=b"stock 1 tea 5\n")
        flows = ROOT / "examples/flows"
        self.verb("run", flows / "boiler.json", flows / "boiler.csv", "--time", "time")
