"""Stored bytes that lie, under checksums that hold: see docs/format.md."""

import base64
import ctypes
import json
import re
import struct
from collections.abc import Callable

CLAIM = 100 * 10**9
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# A frame's header with a content size of eight bytes.
CLAIMING_FRAME = ZSTD_MAGIC + b"\xe0" + struct.pack("<Q", CLAIM)
BLOCK_HEADER_BYTES = 72
STATE_BYTES = 16 + 27 * 8


def checksum(data: bytes, seed: int = 0) -> int:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.restype = ctypes.c_uint64
    return int(function(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed)))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def nested_wire(levels: int) -> bytes:
    """A protobuf message whose field 1 holds another, so many times."""
    heads, size = [], 0
    for _ in range(levels):
        heads.append(b"\x0a" + varint(size))
        size += len(heads[-1])
    return b"".join(reversed(heads))


def snapshot(actor: bytes, seq: int, size: int) -> bytes:
    """Its header claims `size`, and its frame 100 GB."""
    covered = struct.pack(">BBQI", 1, 1, 0, size) + CLAIMING_FRAME + bytes(200_000)
    return struct.pack(">Q", checksum(covered, checksum(actor, seq))) + covered


def export(text: str, key: str, change: Callable[[bytes, dict[str, int]], bytes]) -> bytes:
    """Changes the stored bytes under `key` in each line that has them."""
    first, *lines = text.splitlines()
    check = json.loads(first)["max_bytes"]
    forged = [first]
    for line in lines:
        stored = json.loads(line)["stored"]
        body = line[:line.rindex(',"check"')]
        if key in stored:
            changed = change(base64.b64decode(stored[key]), stored)
            body = body.replace(stored[key], base64.b64encode(changed).decode())
        check = checksum(body.encode(), check)
        forged.append(f'{body},"check":"{check:016x}"}}')
    return "\n".join([*forged, ""]).encode()


def blocks(file: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Changes each block in place, and seals it again."""
    forged = bytearray(file)
    for match in re.finditer(b"RLVB", file):
        at = match.start()
        end = at + BLOCK_HEADER_BYTES + struct.unpack_from(">I", file, at + 36)[0]
        forged[at:end] = change(file[at:end])
        struct.pack_into(">Q", forged, at + 4, checksum(bytes(forged[at + 12:end])))
    return bytes(forged)


def last_block(file: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """As `blocks`, and the state names the block's new checksum, so that the next one chains on."""
    forged = blocks(file, change)
    links = {file[match.end():][:8]: forged[match.end():][:8]
             for match in re.finditer(b"RLVB", file)}
    for match in re.finditer(b"state[12]", file):
        new = old = file[match.end() + 8:][:STATE_BYTES]
        for link, new_link in links.items():
            new = new.replace(link, new_link)
        before, after = (struct.pack(">Q", checksum(state, checksum(match[0]))) + state
                         for state in (old, new))
        stamps = (b"stamp" + struct.pack(">Q", checksum(state)) for state in (old, new))
        forged = forged.replace(before, after).replace(*stamps)
    return forged
