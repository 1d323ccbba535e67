"""Writes a header that lists the public functions, and notes each call of one.

public_calls.py HEADERS OUTPUT DEPFILE
"""

import re
import sys
from pathlib import Path


def main(folder: Path, output: Path, depfile: Path) -> None:
    headers = sorted(folder.glob("*.h"))
    text = "".join(header.read_text() for header in headers)
    names = sorted(set(re.findall(r"^RELIVE_API\s[^;(]*?(\w+)\(", text, re.MULTILINE)))
    lines = [f"#include <relive/{header.name}>" for header in headers]
    lines.append("void note_public_call(int number);")
    lines.append("#define PUBLIC_CALLS " + ", ".join(f'"{name}"' for name in names))
    lines += [f"#define {name}(...) (note_public_call({number}), {name}(__VA_ARGS__))"
              for number, name in enumerate(names)]
    output.write_text("\n".join(lines) + "\n")
    inputs = " ".join(str(path).replace(" ", "\\ ") for path in [folder, *headers])
    depfile.write_text(f"{output}: {inputs}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
