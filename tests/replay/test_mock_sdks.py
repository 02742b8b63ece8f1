"""The official SDKs against the mock, over a real socket."""

from contextlib import closing

import anthropic
import openai
import pydantic
import pytest
from support import Proxy, eventually
from support.sdk_loops import Loop, gemini_client, mock_proxies

from retape.analyzers.check.checker import check_cassette

PROMPT = 'Call shell with {"command": "é"} and shell with {"command": "b"}, then shell'
USER = [{"role": "user", "content": 'Call add with {"a": 2, "b": 3}'}]


@pytest.fixture(scope="module")
def proxies():
    with mock_proxies() as open_run:
        yield open_run


@pytest.fixture
def url(proxies):
    return proxies()[0]


def add(a: int, b: int) -> str:
    """Adds two numbers."""
    return f"sum {a + b}"


class Place(pydantic.BaseModel):
    name: str


class City(Place):
    people: int = pydantic.Field(ge=100)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_a_tool_loop_completes(proxies, protocol, stream):
    url, session = proxies()
    loop = Loop(url, stream)
    answer = loop.ask(protocol, PROMPT)
    assert [arguments["command"] for _, arguments in loop.ran] == ["é", "b", "echo example"]
    assert all(f"output {number}" in answer for number in (1, 2, 3))
    assert eventually(lambda: len(session.cassette().exchanges) == 3)
    assert check_cassette(session.cassette()) == []


@pytest.mark.parametrize("stream", [True, False])
def test_anthropics_tool_runner_continues_a_thread(url, stream):
    with anthropic.Anthropic(base_url=url, api_key="test") as client:
        runner = client.beta.messages.tool_runner(
            model="m", max_tokens=99, messages=USER, tools=[anthropic.beta_tool(add)], stream=stream
        )
        assert runner.until_done().content[0].text == "add returned: sum 5"


def test_geminis_automatic_calling(url):
    with closing(gemini_client(url)) as client:
        chat = client.chats.create(model="m", config={"tools": [add]})
        assert "sum 5" in chat.send_message(USER[0]["content"]).text


def test_bodies_pass_the_sdks_strict_validation(url):
    strict = {"api_key": "test", "_strict_response_validation": True}
    schema = {"type": "object", "properties": {}}
    with openai.OpenAI(base_url=url + "/v1", **strict) as client:
        function = {"name": "add", "parameters": schema, "strict": False}
        for tools in ([], [function]):
            chat = {"messages": USER, "tools": [{"type": "function", "function": f} for f in tools]}
            asked = {"input": USER, "tools": [{"type": "function", **f} for f in tools]}
            asked["reasoning"] = {"effort": "low"}
            assert client.chat.completions.create(model="m", **chat).usage.total_tokens
            assert list(client.chat.completions.create(model="m", stream=True, **chat))
            assert client.responses.create(model="m", **asked).output[0].encrypted_content
            assert list(client.responses.create(model="m", stream=True, **asked))
    with anthropic.Anthropic(base_url=url, **strict) as client:
        asked = {"model": "m", "max_tokens": 2000, "messages": USER}
        asked |= {
            "tools": [{"name": "add", "input_schema": schema}],
            "thinking": {"type": "adaptive"},
        }
        assert client.messages.create(**asked).content[0].signature
        assert list(client.messages.create(stream=True, **asked))


def test_openais_other_calls(url):
    with openai.OpenAI(base_url=url + "/v1", api_key="test") as client:
        assert [model.id for model in client.models.list()] == ["mock"]
        response = client.responses.parse(model="m", input="A city", text_format=City)
        assert response.output_parsed.people == 100
        chat = client.chat.completions.parse(model="m", messages=USER, response_format=City)
        assert chat.choices[0].message.parsed.people == 100
        assert client.responses.input_tokens.count(model="m", input="A city").input_tokens == (
            response.usage.input_tokens
        )


def test_anthropics_other_calls(url):
    with anthropic.Anthropic(base_url=url, api_key="test") as client:
        assert [model.display_name for model in client.models.list()] == ["mock"]
        asked = {"model": "m", "messages": USER}
        message = client.messages.parse(max_tokens=99, output_format=Place, **asked)
        assert message.parsed_output.name == "example"
        assert client.messages.count_tokens(**asked).input_tokens == message.usage.input_tokens
        thread = {"type": "continue", "previous_message_id": "msg_gone"}
        with pytest.raises(anthropic.NotFoundError) as caught:
            client.beta.messages.create(max_tokens=9, thread=thread, **asked)
        assert caught.value.error_code == "thread_not_found"


def test_geminis_other_calls(url):
    with closing(gemini_client(url)) as client:
        assert [model.name for model in client.models.list()] == ["models/mock"]
        asked = {"model": "m", "contents": "A city"}
        config = {"response_mime_type": "application/json", "response_schema": City}
        response = client.models.generate_content(config=config, **asked)
        assert response.parsed.people == 100
        counted = client.models.count_tokens(**asked).total_tokens
        assert counted == response.usage_metadata.prompt_token_count


def test_embeddings_depend_only_on_their_text_and_have_the_size_that_is_asked(tape):
    with Proxy("record", tape, "--upstream", "mock") as proxy:
        create = openai.OpenAI(base_url=proxy.url + "/v1", api_key="k").embeddings.create
        one, other = create(model="m", input=["a", "b"], dimensions=8).data
        (again,) = create(model="m", input="a", dimensions=8, encoding_format="float").data
        with pytest.raises(openai.BadRequestError, match="dimensions"):
            create(model="m", input="a", dimensions=10**9)
    assert one.embedding == pytest.approx(again.embedding) and one.embedding != other.embedding
    assert (len(one.embedding), sum(x * x for x in one.embedding)) == (8, pytest.approx(1))
