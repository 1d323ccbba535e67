"""The public headers stand alone, in C and in C++."""

import shlex
import unittest

from project import CC, CXX, PUBLIC_HEADERS, ROOT, WARNINGS, run


class Headers(unittest.TestCase):
    def assert_each_compiles(self, *compiler: str) -> None:
        self.assertTrue(PUBLIC_HEADERS)
        protobuf = shlex.split(run("pkg-config", "--cflags", "libprotobuf-c"))
        for header in PUBLIC_HEADERS:
            # Twice, to try its guard. ISO C forbids a file that declares nothing.
            source = f"#include <relive/{header.name}>\n" * 2 + "int main(void) { return 0; }\n"
            run(*compiler, *WARNINGS, *protobuf, "-I", ROOT / "include", "-fsyntax-only", "-",
                text=source)

    def test_each_compiles_alone_as_c11(self) -> None:
        self.assert_each_compiles(*CC, "-x", "c", "-std=c11")

    def test_each_compiles_alone_as_cpp11(self) -> None:
        self.assert_each_compiles(*CXX, "-x", "c++", "-std=c++11")

    def test_each_gives_its_functions_c_linkage(self) -> None:
        for header in PUBLIC_HEADERS:
            if "\nRELIVE_API " in (text := header.read_text()):
                self.assertLess(text.index("\nRELIVE_BEGIN_DECLARATIONS"),
                                text.index("\nRELIVE_API "), header.name)
                self.assertLess(text.rindex("\nRELIVE_API "),
                                text.index("\nRELIVE_END_DECLARATIONS"), header.name)

    def test_the_umbrella_includes_all_the_others(self) -> None:
        umbrella = (ROOT / "include" / "relive" / "relive.h").read_text()
        absent = [header.name for header in PUBLIC_HEADERS
                  if f"<relive/{header.name}>" not in umbrella]
        self.assertEqual(absent, ["relive.h"])
