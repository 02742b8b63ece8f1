"""What is taken for a secret, at each depth of JSON, and what is left alone."""

import base64
import json
import random
import sysconfig
from pathlib import Path

import pytest
from support.planted_secrets import (
    LABELS,
    LOOK_ALIKES,
    WEAK,
    b64,
    key_lines,
    made_up,
    private_keys,
    shaped,
)

from retape.errors import LimitExceeded, RetapeError
from retape.store.redact.redactor import Redactor
from retape.store.redact.user_rules import SecretRules

HIDDEN = "[REDACTED]"


def at_each_depth(text, **options):
    """The text after redaction: as it is, in a request, and in a call's arguments."""
    yield Redactor(**options).text(text)
    once = json.dumps({"content": text, "id": "call_Zq81mPx4own7Hh2LwTt90abc"})
    read = json.loads(Redactor(**options).text(once))
    assert read["id"] == "call_Zq81mPx4own7Hh2LwTt90abc"
    yield read["content"]
    twice = json.dumps({"arguments": json.dumps({"text": text})}, separators=(",", ":"))
    yield json.loads(json.loads(Redactor(**options).text(twice))["arguments"])["text"]


def becomes(text, expected, **options):
    assert list(at_each_depth(text, **options)) == [expected] * 3
    assert Redactor(**options).text(expected) == expected


@pytest.mark.parametrize("around", LABELS)
def test_a_random_value_goes_after_each_label(around):
    rng = random.Random(around)
    text, hexa = made_up(rng)
    for _ in range(10):
        for value in (text(24), hexa(32), text(40)):
            becomes(around.format(value), around.format(HIDDEN))


@pytest.mark.parametrize(("around", "password"), WEAK)
def test_a_chosen_password_goes(around, password):
    becomes(around.format(password), around.format(HIDDEN))


def test_basic_authentication_goes():
    for around in ("Authorization: Basic {}\n", "send Basic {} to it", '{{"auth": "{}"}}'):
        becomes(around.format(b64("ann:hunter2")), around.format(HIDDEN))


@pytest.mark.parametrize(
    "around", ["{}", "it is {}.", "a\n-{}\n", "https://h.test/v1/{}?x", "\x1b[31m{}\x1b[0m", "é{}"]
)
def test_each_shape_goes_wherever_it_stands_alone(around):
    for seed in range(5):
        for token in shaped(random.Random(seed)):
            becomes(around.format(token), around.format(HIDDEN))


@pytest.mark.parametrize("seed", range(25))
def test_a_private_key_goes_however_it_is_shown(seed):
    lines = key_lines(random.Random(seed))
    for shown in private_keys(lines):
        for redacted in at_each_depth(shown):
            assert [line for line in lines if line.strip("=+")[-12:] in redacted] == [], shown
            assert redacted.count("\n") == shown.count("\n")
            assert "PRIVATE KEY" in redacted


@pytest.mark.parametrize("text", LOOK_ALIKES)
def test_look_alikes_stay(text):
    becomes(text, text)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_base64_stays(encode):
    data = b'"' + encode(random.Random(8).randbytes(12_000_000)) + b'"'
    assert Redactor().scrub(data) is data


def test_installed_source_is_left_alone():
    """The few changes are to its documentation's own example passwords and keys."""
    files = [
        path
        for name in ("_pytest", "aiohttp", "anthropic", "asyncio", "email", "http", "openai")
        for folder in ("purelib", "stdlib")
        for path in Path(sysconfig.get_path(folder), name).rglob("*.py")
    ]
    lines, changed = 0, []
    for path in files:
        source = path.read_text(errors="replace")
        after = json.loads(Redactor().text(json.dumps(source)))
        pairs = list(zip(source.split("\n"), after.split("\n"), strict=True))
        lines += len(pairs)
        changed += [before for before, now in pairs if before != now]
    assert lines > 200_000
    assert len(changed) <= lines // 100_000, changed


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("STRIPE_SECRET", "plain-words-only", True),
        ("db_password", "hunter2", True),
        ("PGPASSWORD", 'a"b\\c<d>&é1', True),
        ("GH_PAT", "Zq81mPx4own7", True),
        ("API_KEY_OPENAI", "Zq81mPx4own7", True),
        ("VAULT_SECRET_ID", "Zq81mPx4own7", True),
        ("GITLAB_GROUP_TOKEN", "Zq81mPx4own7", True),
        ("COSMOS_PRIMARY_KEY", "Zq81mPx4own7", True),
        ("SECRETS", "Zq81mPx4own7\nHh2LwTt90", True),
        ("SSH_KEY", "/Users/Ann/.ssh/id_rsa", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json", False),
        ("SONAR_PROJECT_KEY", "my-org_my-service", False),
        ("API_KEY_2", "Zq81mPx4own7", True),
        ("SLACK_WEBHOOK_URL", "https://h.test/Zq81mPx4own7", True),
        ("POSTGRES_PASSWORD", "postgres", False),
        ("OPENAI_API_KEY", "not-needed", False),
        ("PWD", "/home/Ann/shop2", False),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Zq81/agent.7", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/Ann/key.json", False),
        ("GIT_AUTHOR_NAME", "Zq81mPx4own7", False),
        ("MAX_TOKENS", "100000000", False),
        ("TOKEN_URL", "https://h.test/oauth2/token", False),
    ],
)
def test_the_value_of_a_secret_named_variable_goes(name, value, hidden):
    becomes(f"see {value} here", f"see {HIDDEN if hidden else value} here", environ={name: value})


def test_a_password_inside_a_variable_goes_by_itself():
    environ = {"DATABASE_URL": "postgres://ann:Zq81mPx4@db/shop"}
    becomes(
        "db says Zq81mPx4, not aZq81mPx4b", f"db says {HIDDEN}, not aZq81mPx4b", environ=environ
    )


def test_a_number_in_json_stays_a_number():
    text = '{"id": 123456789, "t": 0.123456789, "s": "pin %s"}'
    assert Redactor({"DB_PASSWORD": "123456789"}).text(text % 123456789) == text % HIDDEN


def test_a_labelled_secret_is_known_without_its_label():
    becomes("use Zq81mPx4own7; PASSWORD=Zq81mPx4own7", f"use {HIDDEN}; PASSWORD={HIDDEN}")


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        (r"EMP-\d+", "é EMP-12 and EMP-345", f"é {HIDDEN} and {HIDDEN}"),
        (r"(?<=badge )\S+", 'badge é"1\\2\nnext', f"badge {HIDDEN}\nnext"),
        (r"(?m)(?<=^note: ).*", "a\nnote: x y\nb", f"a\nnote: {HIDDEN}\nb"),
        (r'"ssn": "\d+"', '{"ssn": "12", "n": "3"}', f'{{"ssn": "{HIDDEN}", "n": "3"}}'),
        (r"[A-Z]{8}", "ABCDEFGH", HIDDEN),
    ],
)
def test_the_users_rules_see_text_as_it_reads(rule, text, expected):
    becomes(text, expected, rules=SecretRules(redact=(rule,)))


def test_keep_exempts_text():
    rules = SecretRules(redact=(r"EMP-\d+",), keep=(r"DEMO_PASSWORD=\w+", "EMP-0"))
    text = "DEMO_PASSWORD=Zq81mPx4\nDB_PASSWORD={}\nEMP-0 {}"
    becomes(text.format("Hh2LwTt9", "EMP-1"), text.format(HIDDEN, HIDDEN), rules=rules)


def test_a_bad_rule_is_explained():
    with pytest.raises(RetapeError, match=r"--keep '\(' is not a regular expression"):
        Redactor(rules=SecretRules(keep=("(",)))
    with pytest.raises(LimitExceeded, match=r"--redact .* was stopped"):
        Redactor(rules=SecretRules(redact=("^(a|aa)+$",))).text("a" * 90 + "!")


def test_any_text_stays_valid_json_and_a_second_pass_changes_nothing():
    rng = random.Random(4)
    words = ["password", "API_KEY", "token", "://a:", "Bearer ", "PRIVATE KEY-----", "-----END "]
    words += ["kind: Secret", "data:", "mysql -p", "curl -u", "Cookie: ", "**", " | ", "(", "value"]
    words += [
        *"\"'`\\\n\t =:,@{}[]<>&é\x1b",
        "=",
        "=",
        '"',
        "\\n",
        "Zq81mPx4own7Hh2LwTt90",
        "hunter2",
    ]
    for _ in range(4000):
        text = "".join(rng.choices(words, k=rng.randint(2, 12)))
        document = json.dumps({"a": text, "b": [text, 1]})
        once = Redactor().text(document)
        assert json.loads(once).keys() == {"a", "b"}, document
        assert json.loads(once)["b"][1:] == [1], document
        assert Redactor().text(once) == once, document
