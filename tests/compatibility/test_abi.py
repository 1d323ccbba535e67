"""The public API keeps all that its baseline has, and the check tells breaks from growth."""

import functools
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from abi import BASELINE, INCLUDE, Api, Exports, breaks, describe, fixed_structs


@functools.cache
def present() -> Api:
    return describe(Exports.of_built_library())


@unittest.skipUnless(sys.maxsize == 2**63 - 1, "the baseline is that of 64-bit machines")
class Baseline(unittest.TestCase):
    def test_nothing_in_it_has_changed(self) -> None:
        problems = breaks(Api.frozen(), present())
        self.assertFalse(problems, "\n".join(problems))

    def test_the_stub_has_every_function_of_the_library(self) -> None:
        described = re.findall(r"<function-decl name='(\w+)'", present().corpus)
        self.assertEqual(set(described), set(Exports.of_built_library().versions))

    def test_it_has_every_public_struct_and_no_path(self) -> None:
        headers = "".join(path.read_text() for path in INCLUDE.glob("relive/*.h"))
        structs = set(re.findall(r"struct (relive_\w+) {", headers))
        described = re.findall(r"<class-decl name='(relive_\w+)' size", present().corpus)
        self.assertEqual(set(described), structs)
        self.assertLessEqual(fixed_structs(), structs)
        self.assertNotRegex((BASELINE / "api.abi").read_text(), r"='[^']*/")


class Changes(unittest.TestCase):
    """Each case changes a copy of the headers, or what the library exports."""

    def setUp(self) -> None:
        scratch = self.enterContext(tempfile.TemporaryDirectory(prefix="relive-test-"))
        self.include = Path(shutil.copytree(INCLUDE, Path(scratch, "include")))
        self.exports = Exports.of_built_library()

    def edit(self, pattern: str, replacement: str) -> None:
        count = 0
        for path in self.include.glob("relive/*.h"):
            text, here = re.subn(pattern, replacement, path.read_text(), flags=re.DOTALL)
            path.write_text(text)
            count += here
        self.assertEqual(count, 1, pattern)

    def append(self, struct: str, field: str) -> None:
        self.edit(rf"(?=}} {struct};)", f"{field}\n")

    def report(self) -> str:
        return "\n".join(breaks(present(), describe(self.exports, self.include)))

    def assert_breaks(self, name: str) -> None:
        self.assertIn(name, self.report())

    def test_growth_passes(self) -> None:
        self.edit(r"(?=RELIVE_API void relive_answer_free)",
                  "typedef struct relive_novel { int a; } relive_novel;\n#define RELIVE_NOVEL 1\n"
                  "RELIVE_API int relive_novelty(const relive_novel *novel);\n")
        self.exports.versions["relive_novelty"] = "RELIVE_1.99"
        self.append("relive_options", "uint64_t novel; bool more;")
        self.append("relive_kind", "const char *novel;")
        self.append("relive_event", "const char *novel;")
        self.append("relive_answer", "bool novel;")
        self.edit(r"(?=RELIVE_NO_MEMORY = 60)", "RELIVE_NOVEL_STATUS = 59,")
        self.assertEqual(self.report(), "")

    def test_a_function_that_is_no_longer_exported_breaks(self) -> None:
        del self.exports.versions["relive_tell"]
        self.assert_breaks("relive_tell")

    def test_another_symbol_version_breaks(self) -> None:
        self.exports.versions["relive_tell"] = "RELIVE_1.99"
        self.assert_breaks("relive_tell")

    def test_a_new_function_in_an_old_symbol_version_breaks(self) -> None:
        self.edit(r"(?=RELIVE_API void relive_answer_free)", "RELIVE_API int relive_novel(void);\n")
        self.exports.versions["relive_novel"] = self.exports.versions["relive_tell"]
        self.assert_breaks("relive_novel is new")

    def test_another_soname_breaks(self) -> None:
        self.exports.soname = "librelive.so.99"
        self.assert_breaks("librelive.so.99")

    def test_a_changed_parameter_breaks(self) -> None:
        self.edit(r"(relive_inbox_take\([^)]*)uint32_t", r"\1uint64_t")
        self.assert_breaks("relive_inbox_take")

    def test_a_changed_callback_breaks(self) -> None:
        self.edit(r"(\(\*apply\)\()", r"\1int novel, ")
        self.assert_breaks("apply")

    def test_swapped_fields_break_even_beside_growth(self) -> None:
        self.edit(r"(int64_t) time(;[^;]*int64_t) recorded;", r"\1 recorded\2 time;")
        self.append("relive_event", "int novel;")
        self.assert_breaks("recorded")

    def test_an_inserted_field_breaks(self) -> None:
        self.edit(r"(struct relive_send_options {\s*size_t size;)", r"\1 void *novel;")
        self.assert_breaks("relive_send_options")

    def test_a_renamed_field_breaks(self) -> None:
        self.edit(r"bool duplicate;", "bool repeated;")
        self.assert_breaks("duplicate")

    def test_a_field_appended_to_a_fixed_struct_breaks(self) -> None:
        self.append("relive_bookmark", "uint64_t novel;")
        self.assert_breaks("relive_bookmark")

    def test_a_field_in_the_padding_of_a_size_led_struct_breaks(self) -> None:
        self.append("relive_filter", "bool first;")
        before = describe(self.exports, self.include)
        self.append("relive_filter", "bool second;")
        (problem,) = breaks(before, describe(self.exports, self.include))
        self.assertIn("relive_filter.second lies in what was padding", problem)

    def test_a_changed_enum_value_breaks(self) -> None:
        self.edit(r"RELIVE_IO = 61", "RELIVE_IO = 62")
        self.assert_breaks("RELIVE_IO")

    def test_a_removed_enum_value_breaks(self) -> None:
        self.edit(r"RELIVE_IO = 61,", "")
        self.assert_breaks("RELIVE_IO")

    def test_a_changed_or_removed_macro_breaks(self) -> None:
        self.edit(r"(define RELIVE_MAX_NESTING) 100", r"\1 99")
        self.edit(r'"relive.Parked"', '"relive.Held"')
        self.edit(r"#define RELIVE_MAX_TAGS ", "#define RELIVE_MOST_TAGS ")
        self.assertEqual(set(re.findall(r"RELIVE_\w+", self.report())),
                         {"RELIVE_MAX_NESTING", "RELIVE_PARKED", "RELIVE_MAX_TAGS"})
