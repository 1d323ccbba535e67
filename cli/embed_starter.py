"""Writes the C source that holds the files of cli/starter.h: embed_starter.py FILE..."""

import sys
import textwrap
from pathlib import Path


def main(paths: list[Path]) -> None:
    print('#include "cli/starter.h"\n\nconst struct starter_file starter_files[] = {')
    for path in paths:
        # As numbers, since ISO C bounds the length of a string.
        numbers = textwrap.fill(", ".join(map(str, path.read_bytes() + b"\0")))
        print(f'{{"{path.name}", (const unsigned char[]){{\n{numbers}}}}},')
    print("{0},\n};")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
