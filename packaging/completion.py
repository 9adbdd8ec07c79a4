"""Completion for bash and zsh."""
import shlex

from interface import Command, Interface, Option, choices

BASH = """\
# Completion for postern, written from its --help.
_postern() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local flags='' words='' at
    COMPREPLY=()
    for ((at = 1; at < COMP_CWORD; at++)); do
        if [[ ${COMP_WORDS[at]} == -- ]]; then
            if declare -F _command_offset >/dev/null; then _command_offset $((at + 1)); fi
            return
        fi
    done
    case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
%s
    esac
    if [[ $word == -* ]]; then words=$flags; fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _postern postern
"""

ZSH = """\
#compdef postern
# Completion for postern, written from its --help.
local -a offered
local -i dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
    shift dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi
case "${words[2,CURRENT-1]} " in
%s
esac
"""


def _groups(interface: Interface) -> dict[str, dict[str, str]]:
    """For each unfinished command, such as "" or "audit", the words that follow and their help."""
    groups: dict[str, dict[str, str]] = {"": {}}
    for command in interface.commands:
        group, _, word = command.name.rpartition(" ")
        groups.setdefault(group, {})[word] = command.summary
    groups[""].update({group: ", ".join(words) for group, words in groups.items() if group})
    return groups


def _bash_case(command: Command) -> str:
    flags = " ".join(f"--{option.name}" for option in command.options)
    values = "".join(
        f"        {' | '.join(option.flags)}) words='{' '.join(choices(option.value))}' ;;\n"
        for option in command.options if option.value)
    return (f"    '{command.name} '*)\n        flags='{flags}'\n        case $before in\n{values}"
            f"        *) words='{' '.join(choices(command.operands))}' ;;\n"
            "        esac\n        ;;")


def bash(interface: Interface) -> str:
    groups = [f"    '{group} ') words='{' '.join(words)}' "
              f"flags='--help{'' if group else ' --version'}' ;;"
              for group, words in _groups(interface).items()]
    return BASH % "\n".join(groups + [_bash_case(command) for command in interface.commands])


def _zsh_escape(text: str) -> str:
    return "".join(f"\\{each}" if each in "\\[]:" else each for each in text)


def _zsh_specs(option: Option) -> list[str]:
    action = ("_files -/" if option.value == "DIR" else "_files" if option.takes_path
              else f"({' '.join(choices(option.value))})" if choices(option.value) else " ")
    value = f":{_zsh_escape(option.value)}:{action}" if option.value else ""
    repeats = "*" if option.help.endswith("(repeatable)") else ""
    return [f"{repeats}{flag}[{_zsh_escape(option.help)}]{value}" for flag in option.flags]


def _zsh_case(command: Command) -> str:
    words = choices(command.operands)
    specs = [spec for option in command.options for spec in _zsh_specs(option)]
    if command.operands:
        specs.append("*:::command:_normal" if "CMD" in command.operands
                     else f":kind:({' '.join(words)})" if words else "*:operand:_files")
    depth = len(command.name.split())
    return (f"'{command.name} '*)\n    shift {depth} words\n    ((CURRENT -= {depth}))\n"
            "    _arguments -S" + "".join(f" \\\n        {shlex.quote(spec)}" for spec in specs)
            + "\n    ;;")


def zsh(interface: Interface) -> str:
    groups = [f"'{group} ')\n    offered=("
              + "".join(f"\n        {shlex.quote(':'.join(pair))}" for pair in words.items())
              + "\n    )\n    _describe command offered\n    ;;"
              for group, words in _groups(interface).items()]
    return ZSH % "\n".join(groups + [_zsh_case(command) for command in interface.commands])
