"""Secrets that are known by the name before them, in a file, a command or a sentence.

The text may be inside JSON to any depth, so a quote or a line end may have backslashes before it.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from string import ascii_letters, digits

from .cues import Cue, Found
from .looks import COLOUR, is_stand_in, looks_random, reads_as_words, words_of
from .names import Strength, strength

_QUOTE = rb"""\\*+["'`]"""
_GAP = rb"(?:[ \t]|\\++t|%s){0,80}+" % COLOUR
_BREAK = rb"(?:(?:\r|\\++r)?(?:\n|\\++n))"
_BLANKS = rb"(?:\s|\\++[nrt]){0,80}+"
_TYPE = rb"(?:: ?[\w&|\[\]. ]{1,40}?(?= =))?"
_SCHEME = rb"(?P<scheme>(?i:bearer|basic|token|bot|api-?key|key|negotiate|ntlm|ssws|oauth) ++)?"
_SEPARATORS = (
    # As in `name: DB_PASSWORD` and then `value: ...`, or a Terraform variable's default.
    rb"(?:: ?\{|,| \{)?%s(?:%s)?(?:[vV]alue|default)(?:%s)?%s(?P<indirect>[:=])"
    % (_BLANKS, _QUOTE, _QUOTE, _GAP),
    rb"\]?%s%s(?P<sign>=>|[:?]?=(?!=)|:(?![:/])|%%3[Dd]|\\++u003[dD]|>|\\++u003[eE])(?:\*\*)?"
    rb"(?P<wrapped>(?: ?[|>(]-?)?%s(?= )| ?(?:[\w.]{1,40}\(|\[ ?|%s%s)(?=%s)|\{(?=\w))?"
    % (_TYPE, _GAP, _BREAK, _QUOTE, _QUOTE, _QUOTE),
    # An argument, a fallback or a table's cell, which holds a secret only if it looks random.
    rb"(?P<beside>(?:,|\(| (?:\|\||\?\?))(?= *+%s)| +\| )" % _QUOTE,
    rb"(?P<space>(?: is:?)?(?:[ \t]|\\++t){1,80}+)(?=%s|[^\s\\]*?[\d@!]|[^\s\\\"]++(?:%s|\\*\"|$))"
    % (_QUOTE, _BREAK),
)
# The cue's word ends, and the name may go on. Most hits, such as `keyword`, fail at once.
_WORD_END = (
    rb"(?i:ord|d|et|orization|phrase|code|(?<=ial)s|(?<=key)s(?==))?+"
    rb"(?![a-z.)]|\((?!%s)|\\n(?! *value))" % _QUOTE
)
_NAME = rb"(?P<name>%s[\w-]{0,40}+)" % _WORD_END
_NO_CALL = rb"(?!(?<= )[a-z_.]{3,}+[(\[])"
_AFTER_CUE = rb"%s(?:%s|\*\*)?(?:%s)*+(?:%s)%s%s(?:[bfru]?(?P<quote>%s))?%s" % (
    _NAME,
    _QUOTE,
    COLOUR,
    b"|".join(_SEPARATORS),
    _GAP,
    _NO_CALL,
    _QUOTE,
    _SCHEME,
)
_AT_LEAST = rb"""(?=[^\s"'\\]{%d}|\w*\\++[u/"\\]|\w+'\w)"""

_COLOUR = re.compile(COLOUR)
_NAME_CHARACTERS = (ascii_letters + digits + "_-.").encode()
_ESCAPE = rb"\\++(?:/|u(?!001[bB]|000|002[27])[0-9a-fA-F]{4})"
_TOKEN = re.compile(rb"(?:[^\s\x1b\"'`\\,;&<>(){}\[\]|]|\\++(?:/|u00(?:3[dD]|2[bB]))){1,8192}+")
_TO_LINE_END = re.compile(rb"(?:[^\s\x1b\"'`\\]|(?<=\w)'(?=\w)|%s){1,400}+" % _ESCAPE)
# A connection string or a form has more pairs on the line, and a call has a comma.
_MORE_ON_LINE = re.compile(rb"&\w+=|[;,][A-Za-z_]{3,}=|[,;]$|^[\w.]*[)}\]]+$")
_LINE_END = re.compile(rb"[ \t]*(?:[\r\n#]|\\+[nr]|\\*\"|$)")
_LINE_START = re.compile(
    rb"(?:(?:^|[\n\"]|\\n)(?:[ \d]*(?:\t|\\+t|\xe2\x86\x92|[:|] ?)|[-+])?|export |%s)\Z" % COLOUR
)
_NO_SECRET = re.compile(
    rb"[-+*.;=!?)&|~@^] |[a-z]+://|arn:|0x[0-9a-fA-F]+$|[<>=^~v-]*\d+(?:\.[\dx]+)+(?:-[\w.]+)?$"
    rb"|-\d+$|\d{4}-\d\d-\d\d|(?:[a-z]{4,}|/[a-z]{3,})/(?:[\w.-]+/|[\w.-]{1,16}$)"
    rb"|(?:args|cfg|config|ctx|env|options|opts|process|req|request|self|settings|this)\.\w"
)
_CODE_OR_PATH = re.compile(rb"[.;)+]|--|~?/[\w.-]+/")
_CALL = re.compile(rb"[\w.]+(?=[(\[])")
_PROSE = frozenset(b"a an and be for if in is must not of or password the this to with".split())
_TYPE_NAMES = frozenset(b"bool boolean bytes int never number object str text unicode".split())
_NETRC = re.compile(rb"(?:login|machine)\s+\S+(?:[\s\d]|\\+[nrt]|\xe2\x86\x92|\\u2192|\|)+\Z")
# Azure's data sources call their credential `key`, and nothing more.
_HOLDS_KEY = re.compile(rb'"(?:authentication|indexName|api_key|key_and_key_id)\\*"')
# Such as `ed25519.Ed25519PrivateKey`, whose numbers would make it look random.
_NAME_IN_CODE = re.compile(
    rb"(?=[A-Za-z_][\w.=]*$).*(?:(?:Private|Public|Secret)Key|Token|Credential|Auth$|_key|_token"
    rb"|_credential|\.[a-zA-Z][a-z]{4,}(?:[A-Z_.]|$)).*"
)
_PATTERN = re.compile(rb"\[\w-\w|\\\\")
_FILE_NAME = re.compile(rb".*\.[a-z][a-z0-9]{1,4}$")


@dataclass(slots=True)
class _SecretLabel:
    # The text before the name.
    lead: bytes
    name: bytes
    level: Strength
    # The match of all that follows the cue, up to the value.
    after: re.Match[bytes]

    @property
    def is_tight(self) -> bool:
        after = self.after
        return after.string[after.end("name") : after.end()] == b"="

    @property
    def in_list(self) -> bool:
        """Whether it is in a query, a connection string or a command's flags."""
        return self.lead.endswith((b"?", b"&", b";")) or self.name.startswith(b"--")

    @property
    def has_own_line(self) -> bool:
        """As in a `.env` file."""
        starts_line = self.name.isupper() or _LINE_START.search(self.lead)
        return self.is_tight and not self.in_list and bool(starts_line)


def _labelled(data: bytes, start: int, after: re.Match[bytes]) -> list[Found]:
    label = _label_at(data, start, after)
    if label.level < Strength.TOKEN or _is_no_label(label):
        return []
    quoted = after["quote"] and _quoted(after["quote"]).match(data, after.end())
    found = quoted or _unquoted(data, label)
    if not found:
        return []
    value = found[0] if quoted or label.has_own_line else found[0].rstrip(b".:")
    # Here what follows is a value, and never an expression.
    literal = bool(quoted) or label.has_own_line or (label.is_tight and label.in_list)
    if not literal and data[found.end() : found.end() + 1] in (b"(", b"[", b"{"):
        return []
    if after["beside"] or after["wrapped"] or after["scheme"] or after["space"]:
        if not _follows_loosely(label, value, literal=literal):
            return []
        literal = literal or bool(after["space"] and label.level is Strength.PASSWORD)
    ends_line = bool(_LINE_END.match(data, found.end()))
    in_yaml = ends_line and b":" in (after["sign"], after["indirect"])
    if _is_secret(value, label.name, label.level, literal=literal, in_yaml=in_yaml):
        return [Found(found.start(), found.start() + len(value))]
    return []


def _label_at(data: bytes, start: int, after: re.Match[bytes]) -> _SecretLabel:
    # grep colours the part of a name that it was asked for.
    before = _COLOUR.sub(b"", data[max(0, start - 96) : start])
    lead = before.rstrip(_NAME_CHARACTERS)
    name = before[len(lead) :] + data[start : after.end("name")]
    if lead.endswith(b"\\"):
        lead, name = lead + name[:1], name[1:]
    level = strength(name)
    if level is Strength.KEY:
        level = _strength_of_key(data, start, lead, name)
    return _SecretLabel(lead, name, level, after)


def _is_no_label(label: _SecretLabel) -> bool:
    """A step of an ARN or a type's name, an argument that is not a name, or a verb."""
    lead, after = label.lead, label.after
    in_steps = lead.endswith(b"::") or (lead.endswith(b":") and b"arn:" in lead)
    argument = after.string[after.end("name")] == ord(",") and after["beside"]
    verb = label.name.lower() == b"pass" and not (
        (after["quote"] and after["sign"]) or label.is_tight
    )
    return bool(in_steps or argument or verb)


def _follows_loosely(label: _SecretLabel, value: bytes, *, literal: bool) -> bool:
    """With no sign between them, a word after a label is mostly the next word of a sentence."""
    after = label.after
    if after["scheme"] or not after["space"] or label.level is not Strength.PASSWORD:
        return looks_random(value) or (bool(after["scheme"]) and not reads_as_words(value))
    is_stated = literal or label.name.startswith(b"-") or b"is" in after["space"]
    return (
        bool(_NETRC.search(label.lead)) or looks_random(value) or (is_stated and _has_digit(value))
    )


def _strength_of_key(data: bytes, start: int, lead: bytes, name: bytes) -> Strength:
    if name.lower() != b"key":
        return Strength.NONE
    if lead.endswith(b" "):
        return strength(b"_".join([*lead.split()[-1:], name]).lower())
    in_url = lead.endswith((b"?", b"&", b"u0026"))
    held = lead.endswith(b'"') and _HOLDS_KEY.search(data, max(0, start - 160), start + 240)
    return Strength.TOKEN if in_url or held else Strength.NONE


@cache
def _quoted(quote: bytes) -> re.Pattern[bytes]:
    """Up to the same quote. One inside the value has one more level of escapes."""
    inner = rb'|\\{%d}"' % (2 * len(quote) - 1) if quote.endswith(b'"') else b""
    return re.compile(
        rb'(?:[^"%s\\\n\x1b]%s|\\++(?![nr"]|u001[bB])[^\\]){1,8192}+(?=%s)'
        % (quote[-1:], inner, re.escape(quote))
    )


def _unquoted(data: bytes, label: _SecretLabel) -> re.Match[bytes] | None:
    """A password may hold any punctuation, so it takes the rest of its line unless that is code."""
    start = label.after.end()
    found = _TO_LINE_END.match(data, start)
    if found and _LINE_END.match(data, found.end()) and not _MORE_ON_LINE.search(found[0]):
        # Minified code and compact JSON have no space after a label.
        stands_apart = label.level >= Strength.SECRET and data[start - 1] == ord(" ")
        if label.has_own_line or (stands_apart and not _is_code(found[0])):
            return found
    return _TOKEN.match(data, start)


def _is_code(text: bytes) -> bool:
    called = _CALL.match(text)
    name = called[0] if called and len(called[0]) > 2 else text
    return reads_as_words(name) or bool(_NAME_IN_CODE.fullmatch(name))


def _is_secret(value: bytes, name: bytes, level: Strength, *, literal: bool, in_yaml: bool) -> bool:
    if len(value) < 4 or is_stand_in(value) or _NO_SECRET.match(value):
        return False
    if value.isdigit():
        return literal and len(value) >= (4 if level is Strength.PASSWORD else 16)
    if b" " in value:
        return level is Strength.PASSWORD and _is_passphrase(value)
    if not literal and _NAME_IN_CODE.fullmatch(value):
        return False
    if reads_as_words(value):
        is_code = _CODE_OR_PATH.match(value)
        return not is_code and _is_secret_word(value, name, level, literal=literal, in_yaml=in_yaml)
    if level is Strength.TOKEN:
        return looks_random(value) and not (_FILE_NAME.match(value) or _PATTERN.search(value))
    return len(value) >= (8 if level is Strength.SECRET else 4 if literal else 6)


def _is_passphrase(value: bytes) -> bool:
    words = value.split()
    if not all(map(bytes.isalnum, words)) or not _PROSE.isdisjoint(value.lower().split()):
        return False
    return (len(words) > 2 and value.islower()) or any(map(looks_random, words))


def _is_secret_word(
    value: bytes, name: bytes, level: Strength, *, literal: bool, in_yaml: bool
) -> bool:
    """A value that reads as words is more often a variable's name, or a field's."""
    words = words_of(value)
    numbered = _has_digit(value)
    about = {b"auth", b"header", *words_of(name)[-1:]}
    names_one = strength(value) > Strength.NONE or not about.isdisjoint(words)
    if _FILE_NAME.match(value) or (names_one and b"super" not in words and not numbered):
        return False
    if literal:
        shortest = {Strength.PASSWORD: 4, Strength.SECRET: 6 if numbered else 16}.get(level, 16)
        return len(value) >= shortest and (numbered or level > Strength.TOKEN)
    if level is not Strength.PASSWORD or re.search(rb"[._]|^[*&!$@]", value) or len(value) < 6:
        return False
    if not value.isalpha():
        return not (names_one and value.isalnum()) and (numbered or in_yaml)
    return in_yaml and value.islower() and value not in _TYPE_NAMES


def _has_digit(value: bytes) -> bool:
    return bool(re.search(rb"\d", value))


def _in_any_case(parts: str) -> list[bytes]:
    cases = (product(*zip(part, part.upper(), strict=True)) for part in parts.split())
    return ["".join(letters).encode() for spellings in cases for letters in spellings]


# Three letters from each word that names a secret: key, token, auth, bearer, secret and so on.
_LONG_VALUED = [*_in_any_case("key ken uth rer"), *b"edential EDENTIAL jwt JWT Jwt _PAT".split()]
_SHORT_VALUED = [*_in_any_case("ssw ecr pwd"), *b"pass Pass PASS _PW _pw".split()]
CUES = [
    *(Cue(text, _AFTER_CUE + _AT_LEAST % 8, _labelled) for text in _LONG_VALUED),
    *(Cue(text, _AFTER_CUE + _AT_LEAST % 3, _labelled) for text in _SHORT_VALUED),
]
