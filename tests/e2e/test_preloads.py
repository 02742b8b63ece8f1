"""A base URL is hidden from the clients that it would break, and from nothing else."""

import json
import shutil
import sys

import pytest
from support import query
from support.island import island_in
from test_sdk_recipes import python_with

AZURE = "POST corp.openai.azure.com/openai/deployments/m/chat/completions?api-version=1"
OPENAI = "POST api.openai.com/v1/chat/completions"
JS_CLIENTS = """
const { OpenAI, AzureOpenAI } = require("openai");
const endpoint = "https://corp.openai.azure.com", options = { apiKey: "k", apiVersion: "1" };
class Corp extends AzureOpenAI {}
const given = new Corp({ endpoint, ...options });
process.env.AZURE_OPENAI_ENDPOINT = endpoint;
module.exports = [new OpenAI(), given, new AzureOpenAI(options)];
"""
JS_APP = """
import clients from "./clients.cjs";
const ask = { model: "m", messages: [{ role: "user", content: 'Say "sunny"' }] };
for (const client of clients.slice(0, process.argv[2]))
  console.log((await client.chat.completions.create(ask)).choices[0].message.content);
"""
VERTEX_APP = """
import os, google.genai
def ask():
    with google.genai.Client() as client:
        print(client.models.generate_content(model="m", contents='Say "sunny"').text)
def main():
    ask()
    os.environ["GOOGLE_GENAI_USE_" + "VERTEXAI"] = "True"
    ask()
"""
LANGCHAIN_APP = """
from langchain_openai import AzureChatOpenAI, AzureOpenAIEmbeddings, ChatOpenAI
azure = {"azure_endpoint": "https://corp.openai.azure.com", "api_version": "1", "api_key": "k"}
AzureOpenAIEmbeddings(azure_deployment="m", **azure)
plain = ChatOpenAI(model="m")
assert plain.openai_api_base.startswith("http://127.0.0.1")
for model in (plain, AzureChatOpenAI(azure_deployment="m", model="m", **azure)):
    print(model.invoke('Say "sunny"').content)
"""
needs_node = pytest.mark.skipif(not shutil.which("node24"), reason="needs Node 24, as node24")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with island_in(tmp_path_factory.mktemp("island")) as island:
        island.start_internet()
        (island.folder / "clients.cjs").write_text(JS_CLIENTS)
        (island.folder / "app.mjs").write_text(JS_APP)
        (island.folder / "vertex_app.py").write_text(VERTEX_APP)
        yield island


@pytest.fixture
def island(running):
    running.reached()
    return running


def record_and_replay(island, tape, flags, argv, answers, **variables):
    """Gives what the recording reached."""
    recording = island.record(tape, *flags, "--", *argv, OPENAI_API_KEY="dummy-key", **variables)
    assert (recording.returncode, recording.stdout) == (0, "sunny\n" * answers), recording.stderr
    reached = island.reached()
    replay = island.replay(tape, "--strict", "--", *argv)
    assert (replay.returncode, replay.stdout) == (0, recording.stdout), replay.stderr
    assert island.reached() == []
    return reached


@needs_node
@pytest.mark.parametrize(
    ("flags", "reached"),
    [
        ([], [OPENAI, AZURE, AZURE]),
        (["--upstream", "mock"], []),
        (
            ["--upstream", "https://api.groq.com/openai/v1"],
            ["POST api.groq.com/openai/v1/chat/completions", AZURE, AZURE],
        ),
    ],
)
def test_openai_and_azure_work_in_one_javascript_app(island, tape, flags, reached):
    argv = ["sh", "-c", "node24 app.mjs 3"]
    assert record_and_replay(island, tape, flags, argv, 3) == reached


@needs_node
def test_a_node_that_ignores_the_proxy_records_through_the_base_url(island, tape):
    argv = ["env", "-u", "NODE_USE_ENV_PROXY", "node24", "app.mjs", "1"]
    assert record_and_replay(island, tape, [], argv, 1) == [OPENAI]


@needs_node
def test_a_base_url_that_the_user_has_set_for_azure_still_leads_there(island, tape):
    script = "const { AzureOpenAI } = require('openai');"
    script += "const azure = new AzureOpenAI({ apiKey: 'k', apiVersion: '1' });"
    script += """const messages = [{ role: 'user', content: 'Say "sunny"' }];"""
    script += "azure.chat.completions.create({ model: 'm', messages })"
    script += ".then((answer) => console.log(answer.choices[0].message.content));"
    own = {"OPENAI_BASE_URL": "https://corp.openai.azure.com/openai"}
    assert record_and_replay(island, tape, [], ["node24", "-e", script], 1, **own) == [AZURE]


@needs_node
def test_other_javascript_has_the_whole_environment(island, tape):
    script = """
    const copies = [process.env, structuredClone(process.env), { ...process.env }];
    process.env.NUMBER = 1;
    const child = require("child_process").execSync("echo $NUMBER$OPENAI_BASE_URL").toString();
    const urls = copies.map((env) => `1${env.OPENAI_BASE_URL}\\n`);
    console.log(urls.every((url) => url === child), process.title, typeof new Error().stack);
    """
    flags = ("--upstream", "mock", "--", "node24", "-e", script)
    assert island.record(tape, *flags, NODE_OPTIONS="--title=own").stdout == "true own string\n"


@pytest.mark.parametrize("in_process", [False, True])
def test_an_app_that_chooses_vertex_itself_reaches_vertex(island, tape, in_process):
    user = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
    (google := tape.with_name("google.json")).write_text(
        json.dumps(user | {"type": "authorized_user"})
    )
    own = {
        "GEMINI_API_KEY": "dummy-key",
        "GOOGLE_APPLICATION_CREDENTIALS": google,
        "GOOGLE_CLOUD_PROJECT": "shop",
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
    }
    if in_process:
        script = f"import retape.api, vertex_app\nwith retape.api.cassette({str(tape)!r}, "
        script += "mode='once'): vertex_app.main()"
        ran = island.run(sys.executable, "-c", script, SSL_CERT_FILE=island.ca, **own)
        assert ran.stdout == "sunny\n" * 2, ran.stderr
    else:
        argv = [sys.executable, "-c", "import vertex_app; vertex_app.main()"]
        record_and_replay(island, tape, [], argv, 2, **own)
    hosts = [url.split("/")[2] for (url,) in query(tape, "SELECT url FROM exchanges")]
    assert hosts == ["generativelanguage.googleapis.com", "europe-west4-aiplatform.googleapis.com"]


def test_the_users_own_start_up_file_and_path_are_kept(island, tape):
    (tape.parent / "sitecustomize.py").write_text("OWN = True")
    script = "import sys, sitecustomize; print(sitecustomize.OWN, sys.path[1])"
    flags = ("--upstream", "mock", "--", sys.executable, "-c", script)
    assert island.record(tape, *flags, PYTHONPATH=tape.parent).stdout == f"True {tape.parent}\n"


def test_langchain_reaches_both_openai_and_azure(island, tape):
    argv = [python_with("langchain_openai"), "-c", LANGCHAIN_APP]
    assert record_and_replay(island, tape, [], argv, 2) == [OPENAI, AZURE]
