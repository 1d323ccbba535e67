"""The man page and the completion for bash."""

import re
import subprocess

from command import StoreTest, relive


def flags_by_verb() -> dict[str, list[str]]:
    return {verb: re.findall(r"^  (--[\w-]+)", relive(verb, "--help").out, re.M)
            for verb in re.findall(r"^  (\w[\w-]*) +[A-Z]", relive("--help").out, re.M)}


class Manual(StoreTest):
    def complete(self, *words: str) -> list[str]:
        script = ('source "$1"; shift; COMP_WORDS=(relive "$@"); COMP_CWORD=$#; '
                  '_relive; echo "${COMPREPLY[@]}"')
        ended = subprocess.run(["bash", "-uc", script, "bash", self.folder / "script", *words],
                               capture_output=True, text=True, check=True)
        self.assertEqual(ended.stderr, "")
        return ended.stdout.split()

    def test_the_page_sets_without_a_warning_and_has_every_flag_under_its_verb(self) -> None:
        ended = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], text=True,
                               input=relive("--man").out, capture_output=True, check=True)
        self.assertEqual(ended.stderr, "")
        sections = dict(re.findall(r"^   (\S+)\n((?:(?: {4}.*)?\n)+)", ended.stdout, re.M))
        for verb, flags in flags_by_verb().items():
            for flag in set(flags) - {"--json", "--help"}:
                self.assertRegex(sections[verb], rf"(?m)^ +{flag}\b")

    def test_bash_completes_verbs_and_their_own_flags(self) -> None:
        (self.folder / "script").write_text(relive("--completion").out)
        subprocess.run(["shellcheck", self.folder / "script"], check=True)
        known = flags_by_verb()
        self.assertEqual(self.complete(""), ["help", *known])
        for verb, flags in known.items():
            self.assertCountEqual(self.complete(verb, "store", "--"), flags)
        self.assertEqual(self.complete("--limit", "3", "ev"), ["events"])
        self.assertEqual(self.complete("--type", "=", "state", "events", "--fol"), ["--follow"])
        for words in (["events", ""], ["--plugin", "st"], ["--plugin", "=", "st"]):
            self.assertEqual(self.complete(*words), [])
