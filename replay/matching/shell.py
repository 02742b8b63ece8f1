"""Reads as much of a shell command as is plain, to find the words that are taken as they are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...wire.fragments import Span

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
    r"|mv|nl|node|pytest|python3?|readlink|realpath|rg|rm|rmdir|sed|sort|stat|tail|tar|tee|test"
    r"|touch|tree|uniq|wc"
)
# With one of these arguments, such a program runs code too.
_RUNS_CODE = {
    "find": re.compile(r"-exec|-ok"),
    "git": re.compile(r"-c$|-x$|--exec|foreach|filter-branch|bisect"),
    "node": re.compile(r"-[ep]|--eval|--print"),
    "python": re.compile(r"-\w*c"),
    "python3": re.compile(r"-\w*c"),
}


@dataclass
class _Command:
    words: list[re.Match[str]] = field(default_factory=list[re.Match[str]])
    # The files that its input and output are redirected to.
    files: list[re.Match[str]] = field(default_factory=list[re.Match[str]])

    @property
    def takes_paths(self) -> bool:
        program, *arguments = [word[0].strip("'\"") for word in self.words] or [""]
        runs_code = program in _RUNS_CODE and any(map(_RUNS_CODE[program].match, arguments))
        return bool(_TAKES_PATHS.fullmatch(program)) and not runs_code

    @property
    def only_prints(self) -> bool:
        return [word[0] for word in self.words[:1]] == ["echo"] and not self.files


def path_words(text: str) -> list[Span]:
    """Where the words stand that nothing will split or expand again, in order."""
    words: list[re.Match[str]] = []
    for pipeline, whole in _pipelines(text):
        for place, command in enumerate(pipeline):
            # What a program prints may be its argument, and the next one may split that.
            safe = all(each.takes_paths for each in pipeline[place:])
            safe |= len(pipeline) == 1 and command.only_prints
            words += [*command.files, *command.words[: None if whole and safe else 1]]
    return sorted(word.span() for word in words)


def _pipelines(text: str) -> Iterator[tuple[list[_Command], bool]]:
    """Each with whether it was read to its end. Reading stops at the first that was not."""
    pipeline, position, redirected = [_Command()], 0, False
    while position < len(text):
        if operator := _OPERATOR.match(text, position):
            position = operator.end()
            redirected |= bool(operator["redirect"])
            if operator["next"]:
                yield pipeline, True
                pipeline = []
            if operator["next"] or operator["pipe"]:
                pipeline.append(_Command())
        elif word := _WORD.match(text, position):
            (pipeline[-1].files if redirected else pipeline[-1].words).append(word)
            position, redirected = word.end(), False
        else:
            break
    yield pipeline, position == len(text)
