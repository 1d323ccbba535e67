"""The public headers stand alone, in C and in C++, and their structs can grow."""

import re
import shlex
import unittest

from project import CC, CXX, PUBLIC_HEADERS, ROOT, WARNINGS, run, scratch

TEXT = "".join(header.read_text() for header in PUBLIC_HEADERS)
CODE = re.sub(r"/\*.*?\*/", "", TEXT, flags=re.DOTALL)
# Each struct's declarations of fields.
STRUCTS = {name: [field.strip() for field in body.split(";")[:-1]]
           for name, body in re.findall(r"struct (relive_\w+) \{(.*?)\n\}", CODE, re.DOTALL)}
SIZED = [name for name, fields in STRUCTS.items() if fields[0] == "size_t size"]

MACROS_IN_CPP = """
static relive_status keep(relive_upcasting *, const relive_message *) { return RELIVE_OK; }
static const relive_upcaster upcasters[] = {
    RELIVE_RENAME("a", "b"), RELIVE_UPCAST("c", keep), RELIVE_IGNORE("d"), {}};
static const relive_kind *const kinds[] = {nullptr};
static const relive_flow_type *const types[] = {nullptr};
RELIVE_PLUGIN(kinds);
RELIVE_FLOW_PLUGIN(types);
relive_status relive_upcast_to_none(relive_upcasting *, const relive_message *)
{
    return RELIVE_OK;
}

static bool holds(const ProtobufCMessage *const *list, const relive_raw *both)
{
    return list[0] == &both[0].base && list[1] == &both[1].base && !list[2];
}

int main()
{
    const relive_range range = RELIVE_WHOLE_HISTORY;
    const relive_snapshot_bounds bounds = RELIVE_ANY_SNAPSHOT;
    const relive_raw both[2] = {};
    const auto options = relive_init<relive_options>();
    return !(holds(RELIVE_LIST(&both[0].base, &both[1].base), both) && upcasters[1].upcast &&
             options.size == sizeof options && !options.store && range.limit && bounds.until);
}
"""


def field_name(declaration: str) -> str:
    named = re.search(r"\(\*(\w+)\)", declaration) or re.search(r"(\w+)(\[.*)?$", declaration)
    assert named, declaration
    return named[1]


def compile_with_api(source: str, *compiler: str) -> None:
    protobuf = shlex.split(run("pkg-config", "--cflags", "libprotobuf-c"))
    run(*compiler, *WARNINGS, *protobuf, "-I", ROOT / "include", "-",
        text="#include <relive/relive.h>\n" + source)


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

    def test_the_macros_work_in_cpp_without_a_warning(self) -> None:
        program = str(scratch(self) / "program")
        for standard in ["c++11", "c++17", "c++20"]:
            compile_with_api(MACROS_IN_CPP, *CXX, "-x", "c++", f"-std={standard}", "-o", program)
            run(program)
            symbols = run("nm", "--defined-only", "--extern-only", program).split()
            self.assertIn("relive_plugin_v1", symbols)
            self.assertIn("relive_flow_plugin_v1", symbols)

    def test_each_enumerator_has_its_number(self) -> None:
        bodies = re.findall(r"enum relive_\w+ \{(.*?),\s*\}", CODE, re.DOTALL)
        self.assertEqual(len(bodies), CODE.count("enum "))
        for enumerator in ",".join(bodies).split(","):
            self.assertRegex(enumerator.strip(), r"^RELIVE_\w+ = \d+$")


class Structs(unittest.TestCase):
    def test_none_that_leads_with_its_size_ends_in_padding(self) -> None:
        """A field that was added there would leave the size as it was."""
        self.assertIn("relive_options", SIZED)
        lasts = {name: field_name(STRUCTS[name][-1]) for name in SIZED}
        compile_with_api("".join(
            f"_Static_assert(offsetof({name}, {last}) + sizeof(({name} *)0)->{last} == "
            f'sizeof({name}), "{name} ends in padding");\n' for name, last in lasts.items()),
            *CC, "-x", "c", "-std=c11", "-fsyntax-only")

    def test_each_that_leads_with_its_size_has_its_macro_and_is_tried_at_other_sizes(self) -> None:
        tried = "".join((ROOT / "tests" / file).read_text()
                        for file in ["runtime/api/test_sizes.c", "cli/test_sizes.py"])
        for name in SIZED:
            if not name.endswith("plugin"):
                self.assertIn(f"#define {name.upper()}_INIT .size = sizeof({name})\n", CODE)
            self.assertTrue(re.search(rf'(ROW\(|SHARED\(|"){name}\b', tried), name)

    def test_only_those_named_as_fixed_are_used_by_value(self) -> None:
        rule = re.search(r"size is fixed for.*?\. ", TEXT, re.DOTALL)
        assert rule
        fixed = set(re.findall(r"relive_\w+", rule[0]))
        self.assertLessEqual(fixed, set(STRUCTS) - set(SIZED))
        declarations = re.sub(r"typedef struct \w+ \w+;", "", CODE)
        by_value = set(re.findall(r"\b(relive_\w+) \w", declarations)) & set(STRUCTS)
        self.assertIn("relive_head", by_value)
        self.assertEqual(by_value - fixed, {"relive_plugin", "relive_flow_plugin"})
