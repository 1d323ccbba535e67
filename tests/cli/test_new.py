"""What `relive new` writes and refuses. tests/project/test_starter.py builds it."""

import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import StoreTest, contents, relive

STARTER = Path(__file__).parents[2] / "examples" / "starter"


class New(StoreTest):
    def refusal(self, name: str) -> str:
        before = sorted(self.folder.rglob("*")), contents(self.folder)
        result = relive("new", "--", name, cwd=self.folder, code=1)
        self.assertEqual((sorted(self.folder.rglob("*")), contents(self.folder)), before)
        self.assertEqual(result.out, "")
        return result.err

    def test_under_its_own_name_it_is_the_example(self) -> None:
        self.assertIn("meson setup build", relive("new", "theatre", cwd=self.folder).out)
        self.assertEqual(os.listdir(self.folder), ["theatre"])
        self.assertEqual(contents(self.folder / "theatre"), contents(STARTER))

    def test_the_last_part_of_the_name_gives_the_package(self) -> None:
        odd = self.folder / "\x1b[2J\udcff"
        odd.mkdir()
        for name, package in [
                ("my-shop", "my_shop"), ("MyShop", "my_shop"), ("My  Shop_", "my_shop"),
                ("API.v2", "api_v2"), ("./slashed//", "slashed"), (f"{odd}/inside", "inside"),
                ("relive-demo", "relive_demo"), ("aB" * 32, "a_b" * 32)]:
            self.assertEqual(relive("new", name, "--json", cwd=self.folder).row["package"], package)
            self.assertIn(f"package {package};", (self.folder / name / "show.proto").read_text())
            for file in (self.folder / name).iterdir():
                self.assertNotIn("theatre", file.read_text().lower())
        self.assertNotIn("\x1b", relive("new", odd / "plain").out)

    def test_a_name_that_gives_no_package_is_refused_with_the_rule(self) -> None:
        for rule, names in {
                "begins with a letter": ["2fast", "_shop", "-", "-shop", ".shop", "école"],
                "holds only": ["café", "a'b", "a$(b)", "a\n", "a\x1b[2J", "a\udcff"],
                "at most 64": ["a" * 65, "a" * 5000],
                "library's own": ["relive", "Relive", "relive-"],
                "no database's address": ["postgresql://me@host/bank"]}.items():
            for name in names:
                self.assertRegex(self.refusal(name), rf"\A[^\n\x1b]*{rule}[^\n]*\n\Z")

    def test_it_takes_one_name(self) -> None:
        for words, message in [([], "new needs NAME"), ([""], "new needs NAME"),
                               (["a", "b"], "too many")]:
            self.assertIn(message, relive("new", *words, cwd=self.folder, code=2).err)
        self.assertEqual(os.listdir(self.folder), [])

    def test_nothing_that_exists_is_touched(self) -> None:
        relive("new", "full", cwd=self.folder)
        (self.folder / "full" / "show.c").write_text("mine")
        (self.folder / "empty").mkdir()
        (self.folder / "file").write_text("mine")
        (self.folder / "link").symlink_to("nowhere")
        for name in ["full", "empty", "file", "file/", "link", "link/", ".", "empty/.."]:
            self.assertIn("exists already", self.refusal(name), name)

    def test_a_place_that_cannot_hold_it_is_named(self) -> None:
        (self.folder / "file").touch()
        self.assertIn("'absent/shop': the folder around it", self.refusal("absent/shop"))
        self.assertIn("Not a directory", self.refusal("file/shop"))
        self.assertIn("too long", self.refusal("a/" * 3000 + "shop"))

    def test_a_write_that_fails_leaves_nothing(self) -> None:
        most = max(file.stat().st_size for file in STARTER.iterdir()) - 1
        result = relive("new", "theatre", cwd=self.folder, code=1,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)))
        self.assertIn("File too large", result.err)
        self.assertEqual(os.listdir(self.folder), [])

    def test_of_several_at_once_one_wins(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            codes = pool.map(lambda _: relive("new", "theatre", cwd=self.folder, code=(0, 1)).code,
                             range(4))
        self.assertEqual(sorted(codes), [0, 1, 1, 1])
        self.assertEqual(os.listdir(self.folder), ["theatre"])
        self.assertEqual(contents(self.folder / "theatre"), contents(STARTER))

    def test_the_modes_follow_the_umask(self) -> None:
        project = self.folder / "shop"
        relive("new", project, umask=0o027)
        self.assertEqual([stat.S_IMODE(path.stat().st_mode) & 0o777
                          for path in (project, project / "show.c")], [0o750, 0o640])
