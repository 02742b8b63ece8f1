"""What the name of a field, a variable, a header or a query parameter says of its value."""

import re
from enum import IntEnum
from functools import lru_cache

from .looks import words_of


class Strength(IntEnum):
    """How surely a value of that name is a secret."""

    NONE = 0
    # A plain `key` is as often the name of an object.
    KEY = 1
    # Only a value that looks random is one.
    TOKEN = 2
    SECRET = 3
    # Even a word is one.
    PASSWORD = 4


# These may follow the word that counts, as in SECRET_KEY_BASE.
_SUFFIXES = frozenset(
    b"b base confirm confirmation data dev development encoded hex live new old plain primary prod "
    b"production raw secondary stage staging str string test text v val value".split()
)
_KEY_KINDS = (
    b"access account admin anthropic api app application auth aws azure client consumer crypto "
    b"decryption deploy developer embedding encrypt encryption function functions gemini groq hmac "
    b"integration jwt licence license mailgun master openai preshared priv private secret sendgrid "
    b"service shared signing ssh ssl stripe subscription tls twilio write"
)
_TOKEN_KINDS = b"access api auth authorization bearer bot id private refresh security session"
_PASS_KINDS = b"admin auth db email ftp key mail mysql pg proxy redis root smtp store user"
# Names of this kind hold a position or an identifier, which the agent needs as it is.
_HARMLESS = (
    b"action allow backward cache cancellation change client continuation continue creation cursor "
    b"delta export foreign forward group idempotency import lock marker next object offset page "
    b"pagination paging partition previous primary progress project pub public publishable request "
    b"resume routing row scroll sequence skip sort start starting sync update"
)
# In a variable's name, only these say so.
_PUBLIC_ENDINGS = (b"cache", b"page", b"partition", b"project", b"pub", b"public", b"publishable")
_KEY_ENDINGS, _TOKEN_ENDINGS, _PASS_ENDINGS, _HARMLESS_ENDINGS = (
    tuple(kinds.split()) for kinds in (_KEY_KINDS, _TOKEN_KINDS, _PASS_KINDS, _HARMLESS)
)
_PLAIN_STEMS = (
    ((b"password", b"passwd", b"passphrase", b"passcode", b"pwd"), Strength.PASSWORD),
    ((b"secret", b"authorization"), Strength.SECRET),
    ((b"auth", b"credential", b"credentials", b"bearer", b"jwt"), Strength.TOKEN),
)

_SHOUTED = re.compile(rb"_[A-Z][A-Z0-9_]*$")

_CREDENTIAL_NAME = re.compile(
    r"(?:^|[-_])(?:(?:api|access)?(?:key|token)|secret|auth|authorization|authentication|password"
    r"|passwd|pwd|credentials?|cookie|signature|sig|jwt|assertion)$"
)
_HARMLESS_NAME = re.compile(r"(?:idempotency|page|next|continuation|cache|sort|allow)[-_]\w+$")
# They say whose account a call is billed to.
ACCOUNT_HEADERS = frozenset(
    {
        "anthropic-organization-id",
        "anthropic-workspace-id",
        "chatgpt-account-id",
        "openai-organization",
        "openai-project",
    }
)
_SECRET_WORDS = frozenset(b"apikey credentials key password pat pw secret token".split())
_ABOUT_A_SECRET = frozenset(
    b"algorithm arn count dir directory enabled endpoint env expiry file format header helper host "
    b"id issuer length limit location method mode name path prefix provider region scope sock "
    b"source store timeout ttl type uri url user username var version".split()
)
_ALSO_IN_VARIABLES = (
    b"accesskeyid",
    b"authheader",
    b"cookie",
    b"dsn",
    b"salt",
    b"webhook",
    b"webhookurl",
)


@lru_cache(maxsize=4096)
def strength(name: bytes) -> Strength:
    words = words_of(name)
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    joined, shouted = b"".join(words), bool(_SHOUTED.search(name))
    harmless = _PUBLIC_ENDINGS if shouted or name == b"client_token" else _HARMLESS_ENDINGS
    joined = (
        joined.removesuffix(b"s") if shouted and joined.endswith((b"keys", b"secrets")) else joined
    )
    for stems, level in _PLAIN_STEMS:
        if joined.endswith(stems):
            return level
    if (kind := joined.removesuffix(b"token")) != joined:
        if kind.endswith(harmless):
            return Strength.NONE
        return Strength.SECRET if kind.endswith(_TOKEN_ENDINGS) else Strength.TOKEN
    if (kind := joined.removesuffix(b"key")) != joined:
        if kind.endswith(_KEY_ENDINGS):
            return Strength.SECRET
        if kind.endswith(harmless):
            return Strength.NONE
        return Strength.TOKEN if shouted else Strength.KEY
    if (kind := joined.removesuffix(b"pass")) != joined:
        if kind.endswith(_PASS_ENDINGS) or (shouted and words[-1] == b"pass"):
            return Strength.PASSWORD
        return Strength.NONE if kind else Strength.TOKEN
    if words[-1:] == [b"pw"]:
        return Strength.PASSWORD
    # As in API_KEY_OPENAI.
    inside = shouted and not _SECRET_WORDS.isdisjoint(words) and words[-1] not in _ABOUT_A_SECRET
    return Strength.TOKEN if inside or joined.endswith(b"secretid") else Strength.NONE


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Whether a header or query parameter of this name may carry one."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower()
    named_so = bool(_CREDENTIAL_NAME.search(name)) and not _HARMLESS_NAME.search(name)
    return named_so or name in ACCOUNT_HEADERS


@lru_cache(maxsize=1024)
def variable_strength(name: str) -> Strength:
    # With the underscore, a name such as TOKEN is read as a variable's.
    spelt = b"_" + name.upper().encode(errors="replace")
    return Strength.NONE if name in ("PWD", "OLDPWD") else strength(spelt)


def is_secret_variable(name: str) -> bool:
    joined = b"".join(words_of(name.encode(errors="replace")))
    return joined.endswith(_ALSO_IN_VARIABLES) or variable_strength(name) > Strength.NONE
