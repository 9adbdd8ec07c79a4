"""What a built postern says of itself: its commands from --help, and its keys from `schema`."""
import json
import re
import subprocess
from dataclasses import dataclass
from typing import Any, Iterator

OPTION = re.compile(r"^  (?:-(\w), |    )--([\w-]+)(?: (\S+))?\s+(.+)$", re.MULTILINE)
CHOICES = re.compile(r"[a-z]+(?:\|[a-z]+)+")
EXIT_STATUSES = [
    ("0", "success"),
    ("1", "a negative answer (denied, log broken), or a failure at work"),
    ("2", "a wrong call or an invalid file"),
    ("124", "run: the time limit passed"),
    ("125", "run: postern itself failed, which includes a wrong call or an invalid file"),
    ("126", "run: CMD is denied, or its preflight failed"),
    ("127", "run: CMD was not found"),
    ("128+N", "run: signal N ended CMD. Otherwise run exits as CMD did"),
]
VARIABLES = [
    ("POSTERN_STATE", "the state folder, unless --state or the gateway file names one; without it, "
                      "$XDG_STATE_HOME/postern or ~/.local/state/postern"),
    ("POSTERN_VAULT_KEY_FILE", "the file of the vault's key"),
    ("POSTERN_VAULT_PASSPHRASE_FILE", "the file of the vault's passphrase"),
    ("HTTPS_PROXY, NO_PROXY", "run: the parent proxy, and the hosts to reach without it"),
]


def choices(text: str) -> list[str]:
    found = CHOICES.search(text)
    return found[0].split("|") if found else []


@dataclass
class Option:
    letter: str
    name: str
    value: str
    help: str

    @property
    def flags(self) -> list[str]:
        return [f"-{self.letter}", f"--{self.name}"] if self.letter else [f"--{self.name}"]

    @property
    def takes_path(self) -> bool:
        return self.value in ("FILE", "PATH", "DIR", "GATEWAY")


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    paragraphs: list[str]
    options: list[Option]

    @property
    def page(self) -> str:
        return "postern-" + self.name.replace(" ", "-")

    @property
    def operands(self) -> str:
        return self.usage.partition("[OPTION]...")[2].strip()


class Interface:
    def __init__(self, executable: str) -> None:
        self.executable = executable
        self.version = self.ask("--version").split()[1]
        listed = re.findall(r"^  (\S+(?: \S+)?)  +(.+)$", self.ask("--help"), re.MULTILINE)
        self.commands = [self._command(name, summary) for name, summary in listed]

    def ask(self, *arguments: str) -> str:
        return subprocess.run([self.executable, *arguments], check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    def _command(self, name: str, summary: str) -> Command:
        prose, _, options = self.ask(*name.split(), "--help").partition("\n\nOptions:\n")
        usage, _, *paragraphs = prose.split("\n\n")
        return Command(name, summary, usage.removeprefix("Usage: "), paragraphs,
                       [Option(*found) for found in OPTION.findall(options)])

    def keys(self, kind: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """The file's keys with their meanings, then those of each shape that it uses by name."""
        schema = json.loads(self.ask("schema", kind))
        yield "keys", list(_keys(schema, ""))
        for name, shape in schema.get("definitions", {}).items():
            yield f"keys of each {name.replace('_', ' ')}", list(_keys(shape, ""))


def _keys(node: Any, path: str) -> Iterator[tuple[str, str]]:
    if not isinstance(node, dict):
        return
    for name, child in node.get("properties", {}).items():
        key = f"{path}.{name}".lstrip(".")
        yield key, child.get("description", "")
        yield from _keys(child, key)
    yield from _keys(node.get("additionalProperties"), f"{path}.NAME")
    yield from _keys(node.get("items"), f"{path}[]")
    choices_seen: set[str] = set()
    for choice in node.get("anyOf", []) + node.get("allOf", []):
        for key, meaning in _keys(choice, path):
            if key.replace("[]", "") not in choices_seen:
                choices_seen.add(key.replace("[]", ""))
                yield key, meaning
