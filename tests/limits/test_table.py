"""docs/limits.md says what the headers define."""

import re
import unittest

from project import ROOT

PAGE = (ROOT / "docs/limits.md").read_text()
UNITS = {"MiB": 1 << 20, "GiB": 1 << 30, "s": 1000}
# Limits that no public header has: the file, the constant, and how its row starts.
INNER = [
    ("base/rows/rows.h", "ROWS_MAX_ROW_BYTES", "A row of an"),
    ("base/rows/rows.h", "ROWS_MAX_COLUMNS", "A row of an"),
    ("cli/lines.c", "MAX_DISCARDED_BYTES", "A line for `send`"),
    ("include/relive/flow.h", "RELIVE_FLOW_MAX_FIELDS", "Numbers in the state"),
    ("recovery/copy/export_read.c", "LINE_MAX_BYTES", "A line of an export"),
    ("runtime/control/client.c", "MAX_REQUEST_BYTES", "The wait for a request"),
    ("runtime/control/relay.c", "MAX_UNSENT_BYTES", "Replies that it has not read"),
    ("runtime/control/sender.h", "MAX_RELAYED_IN_FLIGHT", "A `send` client's"),
    ("runtime/control/sender.h", "MAX_BYTES_IN_FLIGHT", "A `send` client's"),
    ("runtime/control/server.c", "MAX_CLIENTS", "Clients at once"),
    ("runtime/core/pools.c", "MAX_THREADS", "`workers` of"),
    ("runtime/system.c", "MAX_WORKERS", "`workers` of"),
    ("runtime/flows/spec.h", "FLOW_MAX_TEXT_BYTES", "A [flow]"),
    ("runtime/flows/spec.h", "FLOW_MAX_NODES", "A [flow]"),
    ("runtime/flows/spec.h", "FLOW_MAX_LINKS", "A [flow]"),
    ("runtime/flows/spec.h", "FLOW_MAX_COPIES", "Copies of an actor"),
    ("runtime/flows/spec.h", "FLOW_MAX_WINDOW_EVENTS", "Events in a `window`"),
    ("runtime/flows/spec.h", "FLOW_MAX_BATCH_EVENTS", "Events in a `window`"),
    ("runtime/flows/spec.h", "FLOW_MAX_WINDOW_BYTES", "One window"),
    ("runtime/flows/spec.h", "FLOW_MAX_EMITTED_BYTES", "What an actor of your own"),
]


def defined(file: str, name: str) -> int:
    """Of a macro or an enumerator that is a number, a product or a shift."""
    (text,) = re.findall(rf"(?:#define {name} |\b{name} = )([^,/\n]+)", (ROOT / file).read_text())
    value, *rest = re.findall(r"\d+|<<|\*", text)
    result = int(value)
    for operator, operand in zip(rest[::2], rest[1::2]):
        result = result << int(operand) if operator == "<<" else result * int(operand)
    return result


def numbers(text: str) -> list[int]:
    return [int(digits.replace(",", "")) * UNITS.get(unit, 1)
            for digits, unit in re.findall(r"(\d+(?:,\d{3})*) ?(\w*)", text)]


class Table(unittest.TestCase):
    def test_it_has_each_public_limit_at_its_value_and_no_other_name(self) -> None:
        header = "include/relive/limits.h"
        names = re.findall(r"#define RELIVE_MAX_(\w+)", (ROOT / header).read_text())
        rows = re.findall(r"\| ([^|]+) \| `(?!RELIVE_)([A-Z_]+)` \|$", PAGE, re.MULTILINE)
        self.assertEqual(sorted((name, numbers(limit)[0]) for limit, name in rows),
                         sorted((name, defined(header, f"RELIVE_MAX_{name}")) for name in names))

    def test_it_has_the_limits_of_input_flows_and_the_socket(self) -> None:
        for file, name, start in INNER:
            (row,) = (line for line in PAGE.splitlines() if line.startswith(f"| {start}"))
            self.assertIn(defined(file, name), numbers(row.split("|", 2)[2]), name)
