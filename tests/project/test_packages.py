"""Each way of docs/install.md gives a Relive that works outside the checkout.

`./dev test-packages` runs this. It installs nothing on the machine, and tests the last commit."""

import atexit
import functools
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import pages
from project import ROOT, Installation, job_given_to_spark, run, scratch
from test_docs import run_session

PACKAGES = Path(os.environ.get("RELIVE_PACKAGES", ROOT / ".build/packages"))
PAGE = (ROOT / "docs/install.md").read_text()
WITH_CLANG = {**os.environ, "CC": "clang"}
NO_BACK_END = "this build has no PostgreSQL back end"


def lasting_folder() -> Path:
    folder = tempfile.TemporaryDirectory(prefix="relive-packages-")
    atexit.register(folder.cleanup)
    return Path(folder.name).resolve()


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def check_use(test: unittest.TestCase, prefix: Path, examples: Path,
              environment: dict[str, str]) -> None:
    """The counter, shared and static, by pkg-config and CMake; the bank; and the Spark job."""
    folder = scratch(test)
    shutil.copytree(examples, folder / "examples")
    run_session(test, PAGE, folder, environment)
    # A Relive that is installed on the machine must not have stood in.
    test.assertEqual(shutil.which("relive", path=environment["PATH"]), str(prefix / "bin/relive"))
    test.assertIn(f"librelive.so.1 => {prefix}/", run("ldd", folder / "counter", env=environment))
    test.assertNotIn("librelive", run("ldd", folder / "counter-static", env=environment))
    test.assertEqual(job_given_to_spark(test, prefix / "bin/relive"),
                     prefix / "share/relive/relive_spark.py")


def refusal_of_a_database(test: unittest.TestCase, prefix: Path) -> str:
    """What the command says of a server whose socket would be in an empty folder."""
    address = f"postgres://ada:secret@/bank?host={scratch(test)}"
    result = subprocess.run([prefix / "bin/relive", "actors", address], capture_output=True,
                            text=True)
    test.assertEqual(result.returncode, 1, result.stderr)
    test.assertNotIn("secret", result.stderr)
    return result.stderr


class DebianPackages(unittest.TestCase):
    def unpack(self, *names: str) -> Path:
        root = scratch(self).resolve()
        for name in names:
            run("dpkg-deb", "--extract", only(PACKAGES, f"{name}_*.deb"), root)
        return root

    def test_lintian_has_no_error_or_warning(self) -> None:
        # The tag is about Debian's own bug tracker.
        run("lintian", "--fail-on", "error,warning", "--suppress-tags",
            "initial-upload-closes-no-bugs", only(PACKAGES, "*.changes"))

    def test_the_command_depends_on_the_library_of_its_own_build(self) -> None:
        version = run("dpkg-deb", "--field", only(PACKAGES, "librelive1_*.deb"), "Version").strip()
        self.assertIn(f"librelive1 (= {version})",
                      run("dpkg-deb", "--field", only(PACKAGES, "relive_*.deb"), "Depends"))

    def test_the_command_needs_no_development_files(self) -> None:
        prefix = self.unpack("librelive1", "relive") / "usr"
        self.assertEqual(job_given_to_spark(self, prefix / "bin/relive"),
                         prefix / "share/relive/relive_spark.py")
        self.assertIn("cannot connect", refusal_of_a_database(self, prefix))

    def test_programs_build_and_run(self) -> None:
        root = self.unpack("librelive1", "librelive-dev", "relive")
        library = only(root, "usr/lib/*/librelive.so").parent
        # Only Relive is under this root. A sysroot would move the libraries that it uses too.
        description = library / "pkgconfig/relive.pc"
        first, rest = description.read_text().split("\n", 1)
        self.assertEqual(first, "prefix=/usr")
        description.write_text(f"prefix={root}/usr\n{rest}")
        check_use(self, root / "usr", root / "usr/share/doc/relive/examples", {
            **os.environ,
            "PATH": f"{root}/usr/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": str(library),
            "PKG_CONFIG_PATH": str(library / "pkgconfig"),
        })


class Tarball(unittest.TestCase):
    """GCC has built it for the packages, so this takes clang."""

    def test_it_builds_without_a_warning_and_programs_build_and_run(self) -> None:
        folder = scratch(self).resolve()
        run("sha256sum", "--check", only(PACKAGES, "*.sha256sum"), cwd=PACKAGES)
        run("tar", "xf", only(PACKAGES, "relive-*.tar.xz"), cwd=folder)
        source = only(folder, "relive-*")
        installed = Installation(source / "build", folder / "prefix")
        run("meson", "setup", "build", "--buildtype=release", f"--prefix={installed.prefix}",
            "--libdir=lib", "--werror", "-Dpostgres=enabled", cwd=source, env=WITH_CLANG)
        run("meson", "install", "-C", installed.build, "--destdir=/")
        examples = (source / "examples").rename(folder / "examples")
        shutil.rmtree(source)
        check_use(self, installed.prefix, examples, installed.environment())


@functools.cache
def parent_project() -> Installation:
    """The page's project, built by clang where there is no libpq and protoc-c fails."""
    folder = lasting_folder()
    (folder / "subprojects").mkdir()
    (wrap,), (project,) = pages.blocks(PAGE, "ini"), pages.blocks(PAGE, "meson")
    (folder / "subprojects/relive.wrap").write_text(
        wrap.replace("file:///path/to/relive", ROOT.as_uri()))
    (folder / "meson.build").write_text(project)
    shutil.copy(ROOT / "examples/counter/counter.c", folder)

    machine = lasting_folder()
    (machine / "protoc-c").symlink_to(shutil.which("false") or "/bin/false")
    for name in ["lmdb", "libzstd", "libxxhash", "yajl", "libprotobuf-c"]:
        shutil.copy(run("pkg-config", "--path", name).strip(), machine)
    environment = {**WITH_CLANG, "PATH": f"{machine}:{os.environ['PATH']}",
                   "PKG_CONFIG_LIBDIR": str(machine), "PKG_CONFIG_PATH": ""}
    installed = Installation(folder / "build", folder / "prefix")
    run("meson", "setup", "build", f"--prefix={installed.prefix}", "--libdir=lib", "--werror",
        "-Drelive:werror=true", cwd=folder, env=environment)
    run("meson", "install", "-C", installed.build, "--destdir=/", env=environment)
    return installed


class Subproject(unittest.TestCase):
    def test_the_counter_runs_shared_and_static(self) -> None:
        build, store = parent_project().build, scratch(self) / "store"
        self.assertEqual(run(build / "counter", store), "1\n")
        self.assertEqual(run(build / "counter-static", store), "2\n")
        self.assertIn(f"=> {build}/subprojects/relive/librelive", run("ldd", build / "counter"))
        self.assertNotIn("librelive", run("ldd", build / "counter-static"))

    def test_the_parent_finds_the_command_and_has_no_test_but_its_own(self) -> None:
        output = run("meson", "test", "-C", parent_project().build)
        self.assertEqual(re.findall(r"(?m)^Ok: +(\d+)", output), ["1"])

    def test_no_example_is_built(self) -> None:
        build = parent_project().build / "subprojects/relive"
        self.assertEqual([name for name in ["cli", "examples"] if (build / name).exists()], ["cli"])

    def test_without_libpq_a_database_is_refused_by_name(self) -> None:
        installed = parent_project()
        self.assertNotIn("libpq", run("ldd", installed.lib / "librelive.so"))
        self.assertIn(NO_BACK_END, refusal_of_a_database(self, installed.prefix))

    def test_programs_build_and_run_against_what_the_parent_installs(self) -> None:
        installed = parent_project()
        check_use(self, installed.prefix, installed.build.parent / "subprojects/relive/examples",
                  installed.environment())
