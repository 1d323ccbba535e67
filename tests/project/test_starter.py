"""The project of `relive new` builds and passes as it is, against an installation."""

import unittest
from pathlib import Path

import pages
from project import CC, WARNINGS, installation, run, scratch


def new_project(place: Path, name: str) -> Path:
    run(installation().prefix / "bin/relive", "new", name, cwd=place)
    return place / name


class Starter(unittest.TestCase):
    def test_the_commands_of_its_readme_work_without_a_warning(self) -> None:
        place = scratch(self) / "odd place's é=$x"
        place.mkdir()
        project = new_project(place, "My-Shop")
        (commands,) = pages.blocks((project / "README.md").read_text(), "sh")
        environment = installation().environment()
        del environment["LD_LIBRARY_PATH"]  # the README asks for none
        output = run("bash", "-ec", f"exec 2>&1\n{commands}", cwd=project, env=environment)
        self.assertNotRegex(output, r"(?i)\b(warning|deprecation|notice):")
        self.assertRegex(output, r"(?s)Ok: +1 .*seats left: 2\n.*\"guests\":\[\"Ada\",\"Alan\"\]"
                                 r".*my_shop\.Opened.*my_shop\.Booked.*my_shop\.Booked")

    def test_a_name_clashes_with_nothing(self) -> None:
        """A keyword of C, one of protobuf, a target of Meson's, its own message, and digits."""
        place, flags = scratch(self), installation().flags()
        for name in ["int", "package", "test", "Show", "b2b-2go"]:
            with self.subTest(name):
                project = new_project(place, name)
                run("protoc-c", "--c_out=.", "show.proto", cwd=project)
                run(*CC, *WARNINGS, "test_show.c", "show.c", "show.pb-c.c", *flags, cwd=project)
                run("./a.out", cwd=project, env=installation().environment())
