"""Secrets as agents meet them, and text that only looks like them. Every value is made up."""

import base64
import json
import string
import textwrap

ALNUM = string.ascii_letters + string.digits


def made_up(rng):
    """A function for each kind of random text."""

    def text(size, alphabet=ALNUM):
        return "".join(rng.choices(alphabet, k=size))

    return text, lambda size: text(size, "0123456789abcdef")


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def jwt(rng):
    parts = ['{"alg":"HS256"}', json.dumps({"sub": rng.random()}), rng.randbytes(32)]
    return ".".join(b64(part).rstrip("=").replace("+", "-").replace("/", "_") for part in parts)


LABELS = [
    "CLIENT_SECRET={}\n",
    "export DB_PASSWORD='{}'\n",
    "STRIPE_KEY={}\n",
    "API_KEY_OPENAI={}\n",
    "GH_PAT={}\nDB_PW=\nX=1\n",
    "DB_PW={}\n",
    "API_KEYS={}\n",
    '{{"client_token": "{}"}}',
    'stripe_key = "{}"',
    "API_\x1b[01;31m\x1b[KKEY\x1b[m\x1b[K={}\n",
    "aws_secret_access_key     {}\n",
    "define('DB_PASSWORD',   '{}');",
    "password:\n  {}\n",
    'password = """{}"""',
    '{{"password": ["{}"]}}',
    "Pwd={{{}}};",
    "**Password:** {}\n",
    "**API Key**: `{}`",
    "| password | {} |",
    'api_key=SecretStr("{}")',
    'conn.setPassword("{}")',
    'process.env.API_KEY || "{}"',
    "mysql -u root -p'{}'",
    "curl https://h.test \\\n  -ubob:{}",
    "docker login -u bob -p {}",
    "redis-cli -a {} ping",
    "*:*:*:postgres:{}\n",
    "api_key={}&q=cats",
    "GET /s?API_KEY={}&q=cats",
    "     1\tkind: Secret\r\n     2\tdata:\r\n     3\t  # a\r\n     4\t  db: {}\r\n",
    "+kind: Secret\n+data:\n+  db: {}\n",
    "SECRET_KEY_BASE={}\n",
    "PGPASSWORD={} psql",
    '{{"accessToken":"{}"}}',
    '{{"password": "{}", "user": "ann"}}',
    '{{"Refresh-Token" : "{}"}}',
    '{{"token":"{}"}}',
    "pAsSwOrD   =   {}\n",
    "aPi_kEy:\t{}\n",
    "API Key: {}\n",
    "my password is {} now",
    "  clientSecret: {}\n",
    "api_key: >-\n  {}\n",
    "api_key: str = '{}'",
    "'secret' => '{}',",
    'token := "{}"',
    'os.environ["SERVICE_TOKEN"] = "{}"',
    'os.getenv("SERVICE_API_KEY", "{}")',
    "<password>{}</password>",
    '<add key="ClearTextPassword" value="{}" />',
    "- name: DB_PASSWORD\n  value: {}\n",
    '{{"name":"API_TOKEN","value":"{}"}}',
    'variable "db_password" {{\n  default = "{}"\n}}',
    "ENV NPM_TOKEN {}\n",
    "login --password {} --user ann",
    "deploy --api-key={} now",
    "\x1b[32mDB_PASS\x1b[0m=\x1b[1m{}\x1b[0m",
    "    12\tAUTH_TOKEN={}\n",
    "-SESSION_SECRET={}\n",
    "Authorization: Bearer {}\n",
    "authorization: token {}\n",
    "curl -H 'X-Api-Key: {}' https://h.test",
    "curl -s -u ann:{} https://h.test",
    "mysql -u root -p{} shop",
    "Cookie: theme=dark; sid={}\n",
    "machine h.test login ann password {}\n",
    "machine h.test\n  login ann\n  password {}\n",
    "//registry.test/:_authToken={}\n",
    "_password={}\n",
    "[default]\naws_secret_access_key = {}\n",
    "aws_session_token = {}\n",
    '{{"SecretAccessKey": "{}"}}',
    '{{"auths": {{"h.test": {{"auth": "{}"}}}}}}',
    "user:\n  token: {}\n",
    "    client-key-data: {}\n",
    "apiVersion: v1\ndata:\n  a: YQ==\n  db: {}\nkind: Secret\n",
    "apiVersion: v1\nkind: Secret\nstringData:\n  url: {}\n",
    "postgres://ann:{}@db/shop",
    "redis://:{}@cache:6379",
    "mongodb+srv://ann:{}@c.test/db?w=1",
    "https://{}@git.test/a/b.git",
    "ann:{}@tcp(db:3306)/shop",
    "jdbc:oracle:thin:ann/{}@db:1521",
    "jdbc:mysql://db/shop?user=ann&password={}&ssl=1",
    "Server=db;User Id=ann;Pwd={};Encrypt=true",
    "AccountName=a;AccountKey={};EndpointSuffix=b",
    "db:5432:shop:ann:{}\n",
    "CREATE USER ann IDENTIFIED BY '{}';",
    "ALTER USER ann PASSWORD '{}';",
    "https://b.test/o?X-Amz-Expires=9&X-Amz-Signature={}&a=1",
    "https://b.test/o?X-Amz-Security-Token={}",
    "https://b.test/o?sv=1&sig={}",
    "https://maps.test/api?q=a&key={}",
    "https://hooks.slack.com/services/T0A1/B0C2/{}",
    "grant_type=refresh_token&refresh_token={}",
    '{{"type":"mcp","server_url":"https://m.test","authorization":"{}"}}',
    '{{"type":"mcp","server_url":"https://m.test","headers":{{"X-Team":"{}"}}}}',
    '{{"authentication":{{"type":"api_key","key":"{}"}}}}',
    '{{"client_secret":{{"value":"{}","expires_at":1}}}}',
]
# A password that a person chose, and the text around it.
WEAK = [
    ("DB_PASSWORD={}\n", "sunshine"),
    ("DB_PASSWORD={}\n", "p@ss&w0rd;(x)"),
    ("DB_PASSWORD={}\n", "ab'cd9Kx"),
    ('{{"password":"{}"}}', "hunter2"),
    ('{{"password":"{}"}}', "correct horse battery staple"),
    ('password = "{}"', "Tr0ub4dor&3"),
    ('password = "{}"', "mötley-crüe"),
    ("  password: {}\n", "sunshine"),
    ("password = {}\n", "hunter2"),
    ("spring.datasource.password={}\n", "sunshine"),
    ("machine h.test login ann password {}\n", "sunshine"),
    ("postgres://ann:{}@db/shop", "p@ss#w/rd"),
    ('SECRET_KEY = "{}"', "django-insecure-8v!3(k#2@p$x=+q"),
]


def shaped(rng):
    text, hexa = made_up(rng)
    upper = string.ascii_uppercase + "234567"
    return [
        "sk-proj-" + text(48),
        "sk-ant-api03-" + text(93) + "AA",
        "ek_" + hexa(32),
        "hf_" + text(34, string.ascii_letters),
        "AIza" + text(35),
        "GOCSPX-" + text(28),
        "AKIA" + text(16, upper),
        *(prefix + text(36) for prefix in ("ghp_", "ghr_", "npm_", "pnu_")),
        "github_pat_" + text(22) + "_" + text(59),
        *(prefix + text(20) for prefix in ("glpat-", "glrt-", "GR1348941", "LTAI")),
        *(f"xox{kind}-{text(12, string.digits)}-{text(24)}" for kind in "bpar"),
        f"xapp-1-{text(11, upper)}-{hexa(64)}",
        *(prefix + text(24) for prefix in ("sk_live_", "rk_live_", "sk_test_", "whsec_")),
        "sq0csp-" + text(43),
        "shpat_" + hexa(32),
        f"SG.{text(22)}.{text(43)}",
        "SK" + hexa(32),
        "key-" + hexa(32),
        hexa(32) + "-us12",
        "pypi-AgEIcHlwaS5vcmc" + text(70),
        "rubygems_" + hexa(48),
        "dckr_pat_" + text(27),
        "dop_v1_" + hexa(64),
        "dapi" + hexa(32),
        "dp.pt." + text(43),
        "hvs." + text(95),
        f"{text(14)}.atlasv1.{text(67)}",
        f"{text(9, string.digits)}:AA{text(33)}",
        f"{text(3)}8Q~{text(34)}",
        f"PMAK-{hexa(24)}-{hexa(34)}",
        "lin_api_" + text(40),
        f"glsa_{text(32)}_{hexa(8)}",
        "sntryu_" + hexa(64),
        "ATATT3" + text(186),
        f"pat{text(14)}.{hexa(64)}",
        f"{text(52)}JQQJ99{text(26)}",
        f"MT{text(24)}.G{text(5)}.{text(38)}",
        "AGE-SECRET-KEY-1" + text(58, upper),
        jwt(rng),
        b64("-----BEGIN RSA PRIVATE KEY-----\n" + text(200)),
    ]


def key_lines(rng):
    return textwrap.wrap(b64(rng.randbytes(rng.randrange(400, 1200))), 64)


def private_keys(lines):
    """The same key in each way that a tool may show it, and the lines that each shows."""
    pem = ["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"]
    pgp = [
        "-----BEGIN PGP PRIVATE KEY BLOCK-----",
        "Version: GnuPG v2",
        "",
        *lines,
        "=Zk3q",
        "-----END PGP PRIVATE KEY BLOCK-----",
    ]
    return [
        "\n".join(pem),
        "\r\n".join(pgp),
        " ".join(pem),
        "\n".join(f"{number:6}\t{line}" for number, line in enumerate(pem, 1)),
        "\n".join(f"{number:05}| {line}" for number, line in enumerate(pgp, 998)),
        *("\n".join(mark + line for line in pem) for mark in ("+", "-", "# ", "keys/prod.pem:")),
        "\n".join(f"\x1b[32m+{line}\x1b[m" for line in pem),
        "\n".join(f'    "{line}\\n"' for line in pem),
        json.dumps({"private_key": "\n".join(pem)}),
        "\n".join(pem[:5]) + "\n[output truncated]",
        "\n".join(pem).replace("PRIVATE KEY", "\x1b[01;31mPRIVATE KEY\x1b[m"),
        "\n".join(pem[-5:]),
        "\n".join([*pem[:3], "... 9 lines left out ...", *pem[-3:]]),
    ]


LOOK_ALIKES = [
    "docker://alpine:3.19@sha256:" + "c5b1261d6d3e4307" * 4,
    "access_token = base64.urlsafe_b64encode(raw)",
    "client_secret=settings.GOOGLE_CLIENT_SECRET",
    "apiKey: process.env.OPENAI_API_KEY",
    "access_token = self.oauth2_session.accessToken",
    "password = getpass.getpass('Password: ')",
    "def login(user: str, password: str, token: Optional[str] = None):",
    "connect(user=user,\n        password=password2,\n        auth=auth)",
    "password: string;\n",
    "password: The password of the account.\n",
    '{"password": {"type": "string", "description": "The password to use"}}',
    '{"content":"Enter your password:"},{"role":"user"}',
    '"password=" + secret + "&user=" + name',
    'TOKEN_HEADER = "X-Auth-Token"',
    '"grant_type": "refresh_token", "token_type": "Bearer"',
    "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=your-api-key-here\nTOKEN=<token>\nSECRET=changeme",
    "password: ${{ secrets.DB_PASSWORD }}\n",
    '{"generate-password": "^1.7.1", "next-auth": "5.0.0-beta.25"}',
    "password=args.pw2\npwd: /tmp/tmpx8k2j9ab\nS3_KEY=uploads/2024/01/05/a1b2c3",
    'git commit -m "auth: fix-issue-1234-a7f"',
    "--- PASS: TestHTTP2ServerTLS13 (0.00s)\nReset password 2024-01-05T10:00:00Z",
    "private_key = ed25519.Ed25519PrivateKey.from_private_bytes(secret)\n",
    "The password is base64 encoded, for username/password SOCKS5 logins.",
    "mysql -u root -p shop_db2",
    "PWD=/home/ann/shop\nOLDPWD=/home/ann",
    "private_key: /etc/ssl/private/server2.key\n",
    "Bearer YOUR_API_KEY_GOES_HERE_PLEASE",
    "Bearer authentication/authorization",
    "Basic authentication is the simplest.",
    "postgres://user:password@localhost and redis://:$REDIS_PASSWORD@cache",
    "https://h.test:8080/a@b and https://h.test/@scope/name and mailto:ann@h.test",
    "sk-learn-is-a-library-for-machine-learning",
    "task-a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8s9T0",
    '"signature":"sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8s9T0"',
    '{"key":"550e8400-e29b-41d4-a716-446655440000","idempotency_key":"9f8a7b6c5d4e3f2a1b0c"}',
    '{"next_page_token":"CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA","max_tokens":4096}',
    '{"token":"Hello","logprob":-0.1}',
    "sorted(rows, key=operator.itemgetter(1))",
    'if line.startswith("-----BEGIN RSA PRIVATE KEY-----"):\n    return parse_private_key(line)',
    "author: 7f3c9a1be2d84c6f\nmonkey=a1B2c3D4e5F6g7H8",
]
