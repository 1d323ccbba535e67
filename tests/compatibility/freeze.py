"""`./dev freeze`: adds what is new to the baselines, and makes fixtures if the release has none.

It refuses a break. To start a baseline afresh, as a new major version may, delete it first.
"""

import re
import sys
import unittest

import abi
import maker
import names
from command import relive
from fixtures import STORES


def refuse(problems: list[str]) -> None:
    if problems:
        sys.exit("\n".join([*problems, "That breaks what is frozen: see docs/compatibility.md"]))


def freeze_api() -> None:
    present = abi.describe(abi.Exports.of_built_library())
    if (abi.BASELINE / "api.abi").exists():
        refuse(abi.breaks(abi.Api.frozen(), present))
    present.freeze()


def freeze_command() -> None:
    cleaner = unittest.TestCase()
    try:
        found = names.survey(cleaner)
    finally:
        cleaner.doCleanups()
    if names.FROZEN.exists():
        refuse(names.breaks(names.frozen_names(), found))
    names.FROZEN.write_text("".join(f"{name}\n" for name in sorted(found)))


def main() -> None:
    abi.BASELINE.mkdir(exist_ok=True)
    freeze_api()
    release = STORES / re.findall(r"\d+\.\d+", relive("--version").out)[0]
    if not release.exists():
        maker.make_all(release)
    freeze_command()


if __name__ == "__main__":
    main()
