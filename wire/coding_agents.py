"""What coding agents say about the machine and the moment, and where they say it.

A new agent is one more entry in `AGENTS`. docs/matching.md describes the fields.
"""

from collections.abc import Collection
from typing import NamedTuple


class Label(NamedTuple):
    """Finds text that varies. Each pattern counts once in a block, and its named groups vary.

    A group that is named in `FOLDERS` also tells where that folder is.
    """

    # Selectors of the strings to look in. With none, the protocol's instructions.
    places: tuple[str, ...]
    patterns: tuple[str, ...]
    # The part of such a string to look in.
    block: str = r"(?s)\A.*"
    # Whether the agent repeats it, as with each tool result. If not, only the first counts.
    repeats: bool = False
    xml_escaped: bool = False


class Agent(NamedTuple):
    """A coding agent, and the text in its requests that varies between runs."""

    name: str
    # A word in all of its requests. Those without it are looked at no further.
    cue: str
    # The first identifies the agent. Without it, the others do not apply.
    labels: tuple[Label, ...]
    # Where the first label's string repeats the working folder. This holds even for `/`, and for
    # a HOME in which `.codex` is the project's and the user's at once.
    cwd_again: str = "(?!)"


class _Toolset(NamedTuple):
    # Any one of these groups of names shows that the tools are this agent's.
    marks: tuple[str, ...]
    # They change nothing outside the agent. A sub-agent's effects are those of its own calls.
    read_only: str


_TOOLSETS = (
    _Toolset(
        ("Bash Read", "Edit Read", "Glob Grep Read"),
        "Agent AskUserQuestion BashOutput CronList Glob Grep LS LSP ListAgents "
        "ListMcpResourcesTool NotebookRead Read ReadMcpResourceTool Skill Task TaskGet TaskList "
        "TaskOutput TodoRead TodoWrite ToolSearch WebFetch WebSearch",
    ),
    _Toolset(
        ("exec_command write_stdin", "apply_patch update_plan view_image", "exec wait spawn_agent"),
        "get_goal list_agent_models list_agents list_mcp_resource_templates list_mcp_resources "
        "read_mcp_resource sleep tool_search update_plan view_image wait wait_agent",
    ),
    # Gemini CLI, and Qwen Code, which began as a fork of it.
    _Toolset(
        ("glob grep_search read_file web_fetch", "glob read_file run_shell_command"),
        "activate_skill agent get_internal_docs glob google_web_search grep_search invoke_agent "
        "list_background_processes list_directory read_background_output read_file "
        "read_many_files search_file_content skill todo_write tool_search update_topic "
        "web_fetch web_search write_todos",
    ),
    _Toolset(
        ("glob grep read todowrite", "glob grep read webfetch"),
        "codesearch glob grep list lsp read skill task todoread todowrite webfetch websearch",
    ),
)


def known_read_only(tool_names: Collection[str]) -> frozenset[str]:
    """The read-only ones among all the tools that a run offers, if they are a coding agent's."""
    offered = frozenset(tool_names)
    known = (each for each in _TOOLSETS if any(offered >= set(m.split()) for m in each.marks))
    return offered & {name for toolset in known for name in toolset.read_only.split()}


def falls_back_on_http(user_agent: str) -> bool:
    """Whether a client that asks for a WebSocket is better served without one.

    Over a WebSocket, Codex sends its labels only in its first request, so a later answer's folders
    could not be rewritten. After a 426 it goes on over HTTP at once.
    """
    return user_agent.lower().startswith("codex")


# Where two are the same folder, the first name is used. The agent's own are named by the rest.
FOLDERS = ("cwd", "root", "config", "scratch", "home", "tmpdir")
# Replay does not rewrite these in a call: they hold much that has nothing to do with the agent.
FIXED_FOLDERS = ("home", "tmpdir")
# Text names this whether or not it is TMPDIR.
SHARED_TMP = "/tmp"
# A group of this name lists, in backticks, the folders that the agent has named, and TMPDIR.
FOLDER_LIST = "roots"
# Prompts use words such as `/root` and `/app` in passing. After one of these, it is the folder.
PATH_LEADS = ("<root>", "<path>", "<location>", "file://", " from: ", "= `", "(file: ", "\n  - ")

_PATH = r"/[^`\n]{0,1024}?"
_CODEX_USER = ("input[role=user].content[*].text",)
_CODEX_DEVELOPER = ("input[role=developer].content[*].text",)
_CODEX = (
    Label(
        _CODEX_USER,
        (
            r"<cwd>(?P<cwd>[^<\n]+)</cwd>",
            r"<current_date>(?P<date>[\d-]+)</current_date>",
            r"<timezone>(?P<timezone>[^<\s]+)</timezone>",
        ),
        block=r"(?s)\A<environment_context>\n.*</environment_context>\s*\Z",
        xml_escaped=True,
    ),
    Label(_CODEX_USER, (r"\A# AGENTS\.md instructions for (?P<cwd>/.*)\n\n<INSTRUCTIONS>",)),
    Label(
        _CODEX_DEVELOPER,
        (
            rf"(?:= `|\(file: )(?P<config>(?P<home>{_PATH})?/\.codex[\w-]*|{_PATH})"
            r"/skills/\.system\b",
        ),
        block=r"(?s)\A<skills_instructions>.*",
    ),
    Label(
        _CODEX_DEVELOPER,
        (r"The writable root(?P<roots>(?:s are| is) `[^`\n]+`(?:, `[^`\n]+`)*)\.",),
        block=r"(?s)\A<permissions instructions>.*",
    ),
    Label(
        ("input[call_id=*].output", "input[call_id=*].output[0].text"),
        (
            r"\A(?:Chunk ID: (?P<chunk>[0-9a-f]+)\n|Exit code: -?\d+\n|Script \w.*\n)?"
            r"Wall time:? (?P<seconds>[\d.]+) seconds\n"
            # The count is of the output, and so follows the length of any folder in it.
            r"(?:Process .*\nOriginal token count: (?P<tokens>\d+)\n)?",
        ),
        repeats=True,
    ),
    Label(
        ("input[type=custom_tool_call_output].output[*].text",),
        (
            r'\A\{"chunk_id":"(?P<chunk>[0-9a-f]+)","wall_time_seconds":(?P<seconds>[\d.e-]+),'
            r'(?:"\w+":-?\d+,"original_token_count":(?P<tokens>\d+),)?',
        ),
        repeats=True,
    ),
)

_GEMINI_CLI = (
    Label(
        ("contents[0].parts[0].text",),
        (
            r"\nToday's date is (?P<date>.{1,80}?) \(formatted according to the user's locale\)",
            r"\nThe project's temporary directory is: "
            r"(?P<scratch>(?P<config>(?P<home>/.*)?/\.gemini)/tmp/[^/\n]+|/.*)",
            r"\n- \*\*Workspace Directories:\*\*\n  - (?P<cwd>.+)",
        ),
        block=r"(?s)\A<session_context>\nThis is the Gemini CLI\..*",
    ),
    Label(
        ("contents[*].parts[*].functionResponse[name=run_shell_command].response.output",),
        (r"\nProcess Group PGID: (?P<pgid>\d+)(?:\n</untrusted_context>)?\Z",),
        repeats=True,
    ),
)

_ENVIRONMENT = (
    r"\n *(?:Working|- Primary working) directory: (?P<cwd>.+)",
    r"\n *Workspace root folder: (?P<root>.+)",
    r"\n *Today's date: (?P<date>\w{3} \w{3} \d\d \d{4}|\d{4}-\d\d-\d\d)\n",
    r"\n[ -]*OS Version: \w+ (?P<release>\S+)",
)
_OPENCODE = (
    Label((), _ENVIRONMENT, block=r"<env>\n *Working directory: .*\n(?:.*\n){0,30}?</env>"),
    Label(
        ("tools[name=bash].description", "tools[*].function[name=bash].description"),
        (rf"Use `(?P<scratch>(?P<tmpdir>{_PATH})?/opencode)` for temporary work",),
    ),
    Label((), (rf"\nInstructions from: (?P<config>(?P<home>{_PATH})?/\.config/opencode)/",)),
)
_CLAUDE_CODE = (
    Label((), _ENVIRONMENT, block=r"invoked in the following environment: ?\n(?: +- .*\n?)+"),
)

AGENTS = (
    Agent("Codex", "<environment_context>", _CODEX, r"(?<=<root>|<path>){cwd}(?:/?(?=<)|(?=/\.))"),
    Agent("Gemini CLI", "<session_context>", _GEMINI_CLI, r"(?<=\n\n){cwd}/?(?=/\n)"),
    Agent("opencode, and Claude Code's <env>", "<env>", _OPENCODE),
    Agent("Claude Code", "- Primary working directory: ", _CLAUDE_CODE),
)

# These can change what a model would answer, so they count. A miss offers the mask for each.
OPTIONAL_MASKS = (
    (
        "the directory listing",
        r"(?s)(?<=Directory Structure:\*\*\n).*?(?=\n<loaded_context>|\n</session_context>)",
    ),
    (
        "whether it is a git repository",
        r"(?s)(?<=use the /bug command\.)(\n\n# Git Repository\n.*?explicitly by the user\.)?",
    ),
    ("whether it is a git repository", r"(?<=Is directory a git repo: |Is a git repository: )\w+"),
    ("the shell", r"(?<=<shell>|Shell: )\w+"),
    ("the operating system", r"(?<=Platform: |OS: |OS Version: |My operating system is: )\w+"),
)
