"""Which parts of the format the fixtures hold, and which there are. It reads by docs/format.md."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from fixtures import Place

ROOT = Path(__file__).resolve().parents[2]
ROOMS = ["base", "journal", "snapshot", "recovery", "runtime"]
# Their values are stored. One that the product gains is missed until a fixture has it.
ENUMS = ["record_flag", "section_tag", "metadata_label", "agenda_list", "letter_sort",
         "loss_flag", "effect_lane", "block_codec", "block_flag", "chunk_codec"]
# What has no enum of its own.
VARIANTS = {
    "event encoding": [1, 2, 3], "answer status": [0, 1], "erased status": [0, 1],
    "deletion flag": [1, 2, 4], "put form": [1, 2],
    "snapshot codec": [0, 1], "snapshot chunk": [0, 1],
    "record": ["epoch", "part of a turn", "loss of the store"], "block": ["large", "segment"],
    "range": ["compacted", "reclaimed"], "index item": [0, 1],
    "line": ["turn", "schema", "system", "snapshot", "end"],
}


def enum_values(body: str) -> Iterator[int]:
    """It fails on a value that is not a plain number, and so cannot overlook one."""
    value = -1
    for enumerator in body.strip().rstrip(",").split(","):
        name, _, number = enumerator.partition("=")
        value = int(number, 0) if number else value + 1
        if not name.rstrip().endswith("_COUNT"):
            yield value


def all_parts() -> set[str]:
    headers = "".join(path.read_text() for room in ROOMS for path in (ROOT / room).rglob("*.h"))
    code = re.sub(r"(?s)/\*.*?\*/", "", headers)
    parts = {f"{name} {value}" for name, values in VARIANTS.items() for value in values}
    for enum in ENUMS:
        (body,) = re.findall(rf"enum {enum} {{([^}}]*)}}", code)
        parts |= {f"{enum} {value}" for value in enum_values(body)}
    parts |= {f"event {name}" for name in re.findall(r'#define EVENT_\w+ "(flow\.\w+)"', code)}
    page = (ROOT / "docs" / "format.md").read_text()
    tables = page.split("## LMDB's tables")[1].strip().split("\n\n")[0]
    return parts | {f"table {name}" for name in re.findall(r"(?m)^\| `(\w+)`", tables)}


class Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self) -> int:
        low = self.byte()
        return low if low < 128 else low - 128 + (self.varint() << 7)

    def sized(self) -> bytes:
        return self.take(self.varint())


def bits(name: str, flags: int) -> Iterator[str]:
    return (f"{name} {1 << bit}" for bit in range(8) if flags >> bit & 1)


def parts_of_put(put: Reader) -> Iterator[str]:
    form, _, number, _ = put.byte(), put.varint(), put.byte(), put.take(16)
    yield from bits("put form", form)
    yield f"agenda_list {number}"
    if not form & 1:
        put.varint(), put.varint()
    if form & 2:
        lane, _ = put.varint(), put.take(8)
        yield from [f"effect_lane {lane}"] * (number == 6)
    if number in (1, 4):
        yield f"letter_sort {put.byte()}"


def parts_of_section(tag: int, section: Reader) -> Iterator[str]:
    yield f"section_tag {tag}"
    if tag == 1:
        yield f"event encoding {section.byte()}"
        yield f"event {section.sized().rstrip(bytes(1)).decode()}"
        return
    while tag == 2 and section.rest:
        yield f"metadata_label {section.byte()}"
        section.sized(), section.byte()
    if tag == 5:
        yield f"answer status {section.rest[8]}"
    elif tag == 6:
        section.varint(), section.varint()
        yield from bits("deletion flag", section.byte())
    elif tag == 8:
        yield from parts_of_put(section)
    elif tag == 20:
        yield f"erased status {section.rest[24]}"
    elif tag == 24:
        yield from bits("loss_flag", section.byte())


def parts_of_record(data: bytes) -> Iterator[str]:
    record = Reader(Reader(data).sized())
    flags, name = record.byte(), record.sized()
    record.byte(), record.varint(), record.varint()
    yield from bits("record_flag", flags)
    yield from ["record part of a turn"] * (not flags & 1)
    yield from ["record epoch"] * (not name and not record.rest)
    yield from ["record loss of the store"] * (flags & 66 == 66)
    while record.rest:
        yield from parts_of_section(record.byte(), Reader(record.sized()))


def parts_of_export(text: str) -> Iterator[str]:
    for line in map(json.loads, text.splitlines()[1:]):
        yield f"line {line['is']}"
        if "record" in line["stored"]:
            yield from parts_of_record(base64.b64decode(line["stored"]["record"]))
        elif "snapshot" in line["stored"]:
            yield f"snapshot codec {base64.b64decode(line['stored']['snapshot'])[9]}"


def items(data: bytes, page: int) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of the LMDB tree whose root is this page."""
    start = page * 4096
    flags, lower = struct.unpack_from("<10xHH", data, start)
    for (offset,) in struct.iter_unpack("<H", data[start + 16:start + lower]):
        size, node_flags, key_size = struct.unpack_from("<IHH", data, start + offset)
        key_end = at = start + offset + 8 + key_size
        if flags & 1:  # a branch, where the size is the child's page
            yield from items(data, size)
            continue
        if node_flags & 1:  # the value has pages of its own
            at = struct.unpack_from("<Q", data, at)[0] * 4096 + 16
        yield data[key_end - key_size:key_end], data[at:at + size]


def parts_of_item(table: str, key: bytes, value: bytes) -> Iterator[str]:
    yield f"table {table}"
    if table == "snapshots":
        yield f"snapshot chunk {key[-1]}"
    elif table == "index" and len(key) > 8:
        yield f"index item {key[8]}"
    elif table in ("log", "sealed") and len(key) > (8 if table == "log" else 12):
        yield "block segment"
    elif table in ("log", "sealed"):
        codec, payload = value[13], value[72:]
        yield f"block_codec {codec}"
        yield from bits("block_flag", value[14])
        yield from ["block large"] * (len(value) > 4080)
        if codec == 1:
            yield "range reclaimed" if any(payload[12:20]) else "range compacted"
        elif codec == 2:
            (count,) = struct.unpack_from(">4xI", payload)
            starts = struct.unpack_from(f">8x{count}I", payload)
            yield from (f"chunk_codec {payload[at + 8]}" for at in starts if at + 8 < len(payload))


def parts_of_folder(store: Path) -> Iterator[str]:
    generation = int(re.findall(r"generation (\d+)", (store / "CURRENT").read_text())[0])
    data = (store / f"gen-{generation:06}" / "data.mdb").read_bytes()
    metas = (struct.unpack_from("<Q8xQ", data, page + 128) for page in (0, 4096))
    for name, table in items(data, max(metas, key=lambda meta: meta[1])[0]):
        root = int.from_bytes(table[-8:], "little", signed=True)
        if name != b"stamp" and root >= 0:
            for key, value in items(data, root):
                yield from parts_of_item(name.decode(), key, value)


def parts_of(place: Place) -> set[str]:
    """An export has each record's original bytes."""
    store = place.folder / place.store
    parts = set(parts_of_folder(store)) if place.store == "store" else set()
    return parts | set(parts_of_export(place.run("export").out))
