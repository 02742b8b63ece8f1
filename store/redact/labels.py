"""Secrets that are known by the name before them, in a file, a command or a sentence.

The text may be inside JSON to any depth, so a quote or a line end may have backslashes before it.
"""

import re
from functools import cache
from itertools import product
from string import ascii_letters, digits

from .cues import Cue, Found
from .looks import COLOUR, is_stand_in, reads_as_words, words_of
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
    rb"\]?%s%s(?P<sign>=>|[:?]?=(?!=)|:(?![:/])|%%3[Dd]|\\++u003[dD]|>|\\++u003[eE])"
    rb"(?P<wrapped> ?[|>(]-?%s)?" % (_TYPE, _GAP, _BREAK),
    rb"(?P<comma>,)(?= ?%s)" % _QUOTE,
    rb"(?P<space>(?: is:?)?(?:[ \t]|\\++t))(?=%s|[^\s\\]*?[\d@!]|[^\s\\\"]++(?:%s|\\*\"|$))"
    % (_QUOTE, _BREAK),
)
# The cue's word ends, and the name may go on. Most hits, such as `keyword`, fail at once.
_WORD_END = rb"(?i:ord|d|et|orization|phrase|code|(?<=ial)s)?+(?![a-z.()]|\\n(?! *value))"
_NAME = rb"(?P<name>%s[\w-]{0,40}+)" % _WORD_END
_NO_CALL = rb"(?!(?<= )[a-z_.]{3,}+[(\[])"
_AFTER_CUE = rb"%s(?:%s)?(?:%s)*+(?:%s)%s%s(?:[bfru]?(?P<quote>%s))?%s" % (
    _NAME,
    _QUOTE,
    COLOUR,
    b"|".join(_SEPARATORS),
    _GAP,
    _NO_CALL,
    _QUOTE,
    _SCHEME,
)
_AT_LEAST = rb"""(?=[^\s"'\\]{%d}|\w*\\++[u/"\\])"""

_NAME_CHARACTERS = (ascii_letters + digits + "_-.").encode()
_ESCAPE = rb"\\++(?:/|u(?!001[bB]|000|002[27])[0-9a-fA-F]{4})"
_TOKEN = re.compile(rb"(?:[^\s\x1b\"'`\\,;&<>(){}\[\]|]|\\++(?:/|u00(?:3[dD]|2[bB]))){1,8192}+")
_TO_LINE_END = re.compile(rb"(?:[^\s\x1b\"'`\\]|%s){1,8192}+" % _ESCAPE)
_LINE_END = re.compile(rb"[ \t]*(?:[\r\n#]|\\+[nr]|\\*\"|$)")
_LINE_START = re.compile(
    rb"(?:(?:^|[\n\"]|\\n)(?:[ \d]*(?:\t|\\+t|\xe2\x86\x92|[:|] ?)|[-+])?|export |%s)\Z" % COLOUR
)
# What follows a string that ends in a label, or a value that names something.
_NO_SECRET = re.compile(rb"[,:\]}]|[-+*.;=!?)&|~@^] |[a-z]+://|arn:|0x[0-9a-fA-F]+$|-?[\d.]+$")
_CODE_OR_PATH = re.compile(rb"[.;)+]|--|~?/[\w.-]+/")
_CALL = re.compile(rb"[\w.]+(?=[(\[])")
_PROSE = frozenset(b"a an and be for if in is must not of or password the this to with".split())
_TYPE_NAMES = frozenset(b"bool boolean bytes int never number object str text unicode".split())
_NETRC = re.compile(rb"(?:login|machine)\s+\S+(?:\s|\\+[nrt])+\Z")
# Azure's data sources call their credential `key`, and nothing more.
_HOLDS_KEY = re.compile(rb'"(?:authentication|indexName|api_key|key_and_key_id)\\*"')
# Such as `ed25519.Ed25519PrivateKey`, whose numbers would make it look random.
_NAME_IN_CODE = re.compile(
    rb"(?=[A-Za-z_][\w.=]*$).*(?:(?:Private|Public|Secret)Key|Token|Credential|_key|_token"
    rb"|_credential|\.[a-zA-Z][a-z]{4,}(?:[A-Z_.]|$)).*"
)
_FILE_NAME = re.compile(rb".*\.[a-z][a-z0-9]{1,4}$")


def _labelled(data: bytes, start: int, after: re.Match[bytes]) -> list[Found]:
    before = data[max(0, start - 64) : start]
    lead = before.rstrip(_NAME_CHARACTERS)
    name = before[len(lead) :] + data[start : after.end("name")]
    if lead.endswith(b"\\"):
        lead, name = lead + name[:1], name[1:]
    level = strength(name)
    if level is Strength.KEY:
        level = _strength_of_key(data, start, lead, name)
    if level < Strength.TOKEN or _is_no_label(data, lead, name, after):
        return []
    # In a `.env` file, a URL or a flag, what follows is a value and never an expression.
    tight = after["sign"] == b"=" and data[after.end("name") : after.end()] == b"="
    own_line = tight and (name.isupper() or bool(_LINE_START.search(lead)))
    quoted = after["quote"] and _quoted(after["quote"]).match(data, after.end())
    found = quoted or _unquoted(data, after.end(), level, own_line=own_line)
    if not found:
        return []
    value = found[0] if quoted or own_line else found[0].rstrip(b".:")
    literal = bool(quoted) or own_line or (tight and (lead[-1:] in b"?&;" or name[:2] == b"--"))
    if after["space"] and (name[:1] == b"-" or _NETRC.search(lead)):
        literal = level is Strength.PASSWORD and bool(
            quoted or name[:1] != b"-" or _has_digit(value)
        )
    elif after["space"] or after["comma"] or after["wrapped"] or after["scheme"]:
        literal = literal and level is Strength.PASSWORD and _has_digit(value)
    ends_line = bool(_LINE_END.match(data, found.end()))
    in_yaml = ends_line and (after["sign"] == b":" or after["indirect"] == b":")
    if not literal and data[found.end() : found.end() + 1] in (b"(", b"[", b"{"):
        return []
    if _is_secret(value, name, level, literal=literal, in_yaml=in_yaml):
        return [Found(found.start(), found.start() + len(value))]
    return []


def _is_no_label(data: bytes, lead: bytes, name: bytes, after: re.Match[bytes]) -> bool:
    """A step of an ARN or a type's name, an argument that is not a name, or a verb."""
    in_steps = lead.endswith(b"::") or (lead.endswith(b":") and b"arn:" in lead)
    argument = after["comma"] and data[after.end("name")] == ord(",")
    return bool(in_steps or argument or (after["space"] and name.lower() == b"pass"))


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


def _unquoted(
    data: bytes, start: int, level: Strength, *, own_line: bool
) -> re.Match[bytes] | None:
    """A password may hold any punctuation, so it takes the rest of its line unless that is code."""
    found = _TO_LINE_END.match(data, start)
    if found and _LINE_END.match(data, found.end()):
        # A connection string or a form has more pairs on the line, and a call has a comma.
        more = re.search(rb"[;&][A-Za-z_]{3,}=|[,;]$|^[\w.]*[)}\]]+$", found[0])
        called = _CALL.match(found[0])
        is_code = reads_as_words(found[0]) or (
            called and len(called[0]) > 2 and reads_as_words(called[0])
        )
        if not more and (
            own_line or (level >= Strength.SECRET and not is_code and _stands_apart(data, start))
        ):
            return found
    return _TOKEN.match(data, start)


def _stands_apart(data: bytes, start: int) -> bool:
    """Minified code and compact JSON have no space after a label."""
    return data[start - 1] == ord(" ")


def _is_secret(value: bytes, name: bytes, level: Strength, *, literal: bool, in_yaml: bool) -> bool:
    if len(value) < 4 or is_stand_in(value):
        return False
    if _NO_SECRET.match(value):
        return level is Strength.PASSWORD and literal and value.isdigit()
    if _CODE_OR_PATH.match(value) and reads_as_words(value):
        return False
    if b" " in value:
        words = value.split()
        plain = all(map(bytes.isalnum, words)) and _PROSE.isdisjoint(value.lower().split())
        return level is Strength.PASSWORD and plain and len(words) > 2 and value.islower()
    if not literal and _NAME_IN_CODE.fullmatch(value):
        return False
    if not reads_as_words(value):
        shortest = {Strength.TOKEN: 12, Strength.SECRET: 8}.get(level, 4 if literal else 6)
        return len(value) >= shortest and not (level < Strength.SECRET and _FILE_NAME.match(value))
    return _is_secret_word(value, name, level, literal=literal, in_yaml=in_yaml)


def _is_secret_word(
    value: bytes, name: bytes, level: Strength, *, literal: bool, in_yaml: bool
) -> bool:
    """A value that reads as words is more often a variable's name, or a field's."""
    words = words_of(value)
    numbered = _has_digit(value)
    names_one = strength(value) > Strength.NONE or not set(words).isdisjoint(words_of(name)[-1:])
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
_LONG_VALUED = [*_in_any_case("key ken uth rer"), *b"edential EDENTIAL jwt JWT Jwt".split()]
_SHORT_VALUED = [*_in_any_case("ssw ecr pwd"), *b"pass Pass PASS".split()]
CUES = [
    *(Cue(text, _AFTER_CUE + _AT_LEAST % 8, _labelled) for text in _LONG_VALUED),
    *(Cue(text, _AFTER_CUE + _AT_LEAST % 3, _labelled) for text in _SHORT_VALUED),
]
