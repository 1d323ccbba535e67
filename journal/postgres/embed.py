"""Joins SQL files into one C string: embed.py OUTPUT INPUT..."""

import sys
from pathlib import Path

BYTES_PER_LINE = 20


def main() -> None:
    text = b"\n".join(Path(name).read_bytes() for name in sys.argv[2:]) + b"\0"
    # Numbers, because C promises string literals of only 4,095 characters.
    lines = [",".join(map(str, text[at:at + BYTES_PER_LINE]))
             for at in range(0, len(text), BYTES_PER_LINE)]
    Path(sys.argv[1]).write_text(
        "const unsigned char rl_pg_schema_text[] = {\n" + ",\n".join(lines) + "};\n")


if __name__ == "__main__":
    main()
