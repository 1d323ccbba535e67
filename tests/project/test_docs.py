"""The examples in README.md and docs/ run as shown. docs/development.md states the rules."""

import re
import shlex
import subprocess
import unittest
from pathlib import Path

import pages
from project import CC, ROOT, WARNINGS, installation, run, scratch

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MAIN = re.compile(r"^int main\(", re.MULTILINE)
TIMEOUT_SECONDS = 120


def check_programs(test: unittest.TestCase, page: str) -> None:
    for block in filter(MAIN.search, pages.blocks(page, "c")):
        folder = scratch(test)
        (folder / "example.c").write_text(block)
        run(*CC, *WARNINGS, "example.c", "-o", "example", *installation().flags(), cwd=folder)
        run("timeout", str(TIMEOUT_SECONDS), "./example", "store", cwd=folder,
            env=installation().environment())


def check_excerpts(test: unittest.TestCase, page: str) -> None:
    sources = [path.read_text() for path in (ROOT / "examples").rglob("*.[ch]")]
    for block in pages.blocks(page, "c"):
        test.assertTrue(
            MAIN.search(block) or any(pages.is_excerpt(block, source) for source in sources),
            f"this has no main, and is no excerpt of a file in examples/:\n{block}")


def check_session(test: unittest.TestCase, page: str) -> None:
    """A page's console blocks are one session: one shell, in one folder."""
    folder = scratch(test)
    (folder / "build").symlink_to(installation().build)
    (folder / "examples").symlink_to(ROOT / "examples")
    run_session(test, page, folder, installation().environment())


def run_session(test: unittest.TestCase, page: str, folder: Path,
                environment: dict[str, str]) -> None:
    steps = [step for block in pages.blocks(page, "console") for step in pages.steps(block)
             if not step.command.startswith("./dev")]
    results = scratch(test)
    script = ""
    for number, step in enumerate(steps):
        test.assertNotRegex(step.command, r"\b(sudo|apt|apt-get|meson install)\b",
                            "what changes the machine belongs in an `sh` block, which is not run")
        result = shlex.quote(str(results / str(number)))
        script += f"{{ {step.command}\n}} >{result}.out 2>&1; echo $? >{result}.exit\n"
    shell = subprocess.run(["timeout", str(TIMEOUT_SECONDS), "bash", "-c", script], cwd=folder,
                           env=environment, input="", capture_output=True, text=True)

    for number, step in enumerate(steps):
        ending = results / f"{number}.exit"
        test.assertTrue(ending.exists(), f"never ended: $ {step.command}\n{shell.stderr}")
        output = (results / f"{number}.out").read_text(errors="replace")
        test.assertEqual(ending.read_text(), "0\n", f"failed: $ {step.command}\n{output}")
        test.assertTrue(not step.shown.strip() or pages.matches(step.shown, output),
                        f"$ {step.command}\nis shown with:\n{step.shown}but gives:\n{output}")


class Docs(unittest.TestCase):
    def test_relative_links_resolve(self) -> None:
        self.assertEqual([f"{page.name}: {link}" for page in PAGES
                          for link in pages.broken_links(page)], [])

    def test_the_counter_is_at_most_60_lines(self) -> None:
        counter = (ROOT / "examples/counter/counter.c").read_text()
        self.assertLessEqual(len(counter.splitlines()), 60)


def add_cases(path: Path) -> None:
    """One case for each kind of example that the page has."""
    page = path.read_text() if path.exists() else ""
    code = pages.blocks(page, "c")
    name = re.sub(r"\W", "_", path.stem.lower())
    for behaviour, check, applies in [
        ("programs_compile_and_run", check_programs, any(map(MAIN.search, code))),
        ("excerpts_come_from_the_examples", check_excerpts, not all(map(MAIN.search, code))),
        ("commands_run_as_shown", check_session, pages.blocks(page, "console")),
    ]:
        if applies:
            setattr(Docs, f"test_{name}_{behaviour}", lambda test, check=check: check(test, page))


for each in PAGES:
    if each.parent.name != "api":  # its code is the headers', which test_reference.py checks
        add_cases(each)


class TheChecksCanFail(unittest.TestCase):
    def test_a_session_keeps_its_state_and_matches_wildcards(self) -> None:
        check_session(self, "```console\n$ cat >n <<END\n3\nEND\n$ last=$(cat n)\n```\n"
                            "```console\n$ seq $last |\n  tac\n3\n...\n1\n...\n```\n")

    def test_other_output_is_caught(self) -> None:
        with self.assertRaisesRegex(AssertionError, "but gives"):
            check_session(self, "```console\n$ seq 3\n1\n...\n2\n```\n")

    def test_a_failing_command_is_caught(self) -> None:
        with self.assertRaisesRegex(AssertionError, "failed"):
            check_session(self, "```console\n$ false\n$ true\n```\n")

    def test_a_failing_program_is_caught(self) -> None:
        with self.assertRaisesRegex(AssertionError, "exit 3"):
            check_programs(self, "```c\nint main(void) { return 3; }\n```\n")

    def test_an_excerpt_must_have_whole_lines_in_order(self) -> None:
        source = "one();\n    two();\nthree();\n"
        self.assertTrue(pages.is_excerpt("two();\nthree();\n", source))
        self.assertTrue(pages.is_excerpt("one();\n/* ... */\nthree();\n", source))
        for block in ["one();\nthree();\n", "two();\n...\none();\n", "wo();\n"]:
            self.assertFalse(pages.is_excerpt(block, source), block)

    def test_a_link_to_no_file_or_heading_is_caught(self) -> None:
        page = scratch(self) / "page.md"
        page.write_text("# A `b`\n[1](#a-b) [2](page.md#c) [3](gone.md) [4](https://example.org)")
        self.assertEqual(pages.broken_links(page), ["page.md#c", "gone.md"])
