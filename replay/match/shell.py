"""Finds the words of a plain shell command that are taken as they are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...wire.json.spans import Span

# A stretch of a word that is quoted in one way, and that expands no variable or command.
PIECE = re.compile(r"""'[^']*'|"[^"$`\\]*"|(?:[^\s'"\\$`;&|<>(){}#]|\\[^\n])+""")
_WORD = re.compile(rf"(?:{PIECE.pattern})++(?![$`({{\"'\\#])")
_OPERATOR = re.compile(
    r"(?P<next>&&|\|\||[;\n])|(?P<pipe>\|\s*)|\d?>&\d|[ \t]+"
    r"|(?P<redirect>[&\d]?>>?(?!\()|<(?![<(]))"
)
# These take a path as a path. Others, such as `ssh`, `xargs` and `sh -c`, may read it as code.
_TAKES_PATHS = re.compile(
    r"\[|basename|cat|cd|chmod|chown|cmp|cp|cut|diff|dirname|du|file|find|git|grep|head|ln|ls|mkdir"
    r"|mv|nl|node|pytest|python3?|readlink|realpath|rg|rm|rmdir|sed|sort|stat|tail|tee|test"
    r"|touch|tree|uniq|wc"
)
# With one of these arguments, such a program runs code too.
_RUNS_CODE = {
    "find": re.compile(r"-exec|-ok"),
    "git": re.compile(r"-c$|-x$|--exec|foreach|filter-branch|bisect"),
    "node": re.compile(r"-[ep]|--eval|--print"),
    "rg": re.compile(r"--pre"),
    "python": re.compile(r"-\w*c"),
    "python3": re.compile(r"-\w*c"),
}
# These split text into words, and that text may come from an earlier command.
_SPLITS = re.compile(r"(?:.*/)?(?:\.|eval|parallel|read|source|xargs|(?:ba|da|z)?sh)")
_LAST_HERE_DOCUMENT = re.compile(r"""(?s)<<-?\s*['"]?(\w+)['"]?\n(?:(?!\n\1\n).)*\n\1\s*""")


def takes_paths(argv: Sequence[str]) -> bool:
    program, *arguments = argv or [""]
    runs_code = program in _RUNS_CODE and any(map(_RUNS_CODE[program].match, arguments))
    return bool(_TAKES_PATHS.fullmatch(program)) and not runs_code


@dataclass
class _ShellCommand:
    words: list[re.Match[str]] = field(default_factory=list[re.Match[str]])
    # The files that its input and output are redirected to.
    files: list[re.Match[str]] = field(default_factory=list[re.Match[str]])

    @property
    def argv(self) -> list[str]:
        return [word[0].strip("'\"") for word in self.words]


def path_words(text: str) -> list[Span]:
    """Where the words stand that nothing will split or expand again, in order."""
    pipelines = _pipelines(text)
    programs = (word for each in pipelines for command in each for word in command.argv[:1])
    if any(map(_SPLITS.fullmatch, programs)):
        return []
    words: list[re.Match[str]] = []
    for pipeline in pipelines:
        # What a program prints may be its argument, and a later one may read that from a file.
        is_kept = pipeline is not pipelines[-1] and any(each.files for each in pipeline)
        for place, command in enumerate(pipeline):
            safe = all(takes_paths(each.argv) for each in pipeline[place:]) and not is_kept
            safe |= len(pipeline) == 1 and command.argv[:1] == ["echo"] and not command.files
            words += [*command.files, *command.words[: None if safe else 1]]
    return sorted(word.span() for word in words)


def _pipelines(text: str) -> list[list[_ShellCommand]]:
    """Empty for a command that has a variable, a substitution or anything else not plain."""
    pipelines, position, redirected = [[_ShellCommand()]], 0, False
    while position < len(text):
        command = pipelines[-1][-1]
        if operator := _OPERATOR.match(text, position):
            position = operator.end()
            redirected |= bool(operator["redirect"])
            if operator["next"] and text[position:].strip():
                pipelines.append([_ShellCommand()])
            elif operator["pipe"]:
                pipelines[-1].append(_ShellCommand())
        elif word := _WORD.match(text, position):
            (command.files if redirected else command.words).append(word)
            position, redirected = word.end(), False
        else:
            writes = command.argv == ["cat"] and _LAST_HERE_DOCUMENT.fullmatch(text, position)
            return pipelines if writes else []
    return pipelines
