"""What coding agents say about the machine and the moment, and where they say it.

A new agent is one more entry in `AGENTS`. docs/matching.md describes the fields.
"""

import re
from collections.abc import Collection
from functools import lru_cache, reduce
from typing import NamedTuple


class Label(NamedTuple):
    """Finds text that varies. Each pattern counts once in a block, and its named groups vary.

    A group that is named in `FOLDERS` also tells where that folder is.
    """

    # Selectors of the strings to look in. With none, the protocol's instructions.
    places: tuple[str, ...]
    patterns: tuple[str, ...] = ()
    # The part of such a string to look in.
    block: str = r"(?s)\A.*"
    # Whether the agent repeats it, as with each tool result. If not, only the first counts.
    repeats: bool = False
    xml_escaped: bool = False
    # Every match of these is left out, so it may also be absent. `{from_root}` in one stands for
    # the working folder, relative to the repository's root.
    erased: tuple[str, ...] = ()
    # The matches of this may come in any order.
    unordered: str = ""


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
    # Selectors of the lists whose order may vary.
    unordered_lists: tuple[str, ...] = ()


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
        "activate_skill agent complete_task get_internal_docs glob google_web_search "
        "grep_search invoke_agent list_background_processes list_directory "
        "read_background_output read_file "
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


def is_read_only(tool: str) -> bool:
    """For a tool that a coding agent's hook has reported."""
    return any(tool in toolset.read_only.split() for toolset in _TOOLSETS)


def falls_back_on_http(user_agent: str) -> bool:
    """Whether a client that asks for a WebSocket is better served without one.

    Over a WebSocket, Codex sends its labels only in its first request, so a later answer's folders
    could not be rewritten. After a 426 it goes on over HTTP at once.
    """
    return user_agent.lower().startswith("codex")


# Where two are the same folder, the first name is used. The agent's own are named by the rest.
FOLDERS = ("cwd", "root", "config", "scratch", "install", "home", "stand_in", "tmpdir")
# Replay does not rewrite these in a call: they hold much that has nothing to do with the agent.
FIXED_FOLDERS = ("home", "stand_in", "tmpdir")
# For one run, retape may give an agent a stand-in for its HOME. Its path ends in the real one.
SUPPLIES_PREFIX, STAND_INS = "retape-agents-", "for"
SAME_FOLDERS = {"stand_in": "home"}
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

_HOME = rf"(?P<stand_in>(?:(?:{_PATH})?/{SUPPLIES_PREFIX}\w+/{STAND_INS})?(?P<home>{_PATH})?)"
_MEMORY = Label(
    (),
    (
        r"(?:file-based memory (?:system )?at|\n- PROJECT memory \([^)]*\):) "
        rf"`(?P<scratch>(?P<config>{_HOME}/\.(?:claude|qwen)|{_PATH})/projects/[^/`]+)/memory/?`",
    ),
)
_LOCAL_DATE = r"\nToday's date is (?P<date>.{1,80}?) \(formatted according to the user's locale\)"
_PROCESS_GROUP = r"\nProcess Group PGID: (?P<pgid>\d+)(?:\n</untrusted_context>)?\Z"
_TREE = r"\n[│ ├└].*"
# A cassette may be in the folder. It moves the end of a listing that is cut short.
_LISTING = (
    rf"(?<=\n\n).*/(?=(?:{_TREE})*───\.\.\.(?:\n|\Z))(?:{_TREE})+",
    r"\n([│ ]*)[├└]───.*\.tape(?:\.txt)?(?:\.work/(?:\.\.\.)?(?:\n\1[│ ]{4}.*)*)?(?=\n|\Z)",
    r"(?<=\n)[│ ]*[├└](?=───)",
)

_GEMINI_CONTEXT = ("contents[0].parts[0].text",)
_GEMINI_RESULTS = "contents[*].parts[*].functionResponse"
_WORKSPACE = r"\n- \*\*Workspace Directories:\*\*\n  - (?P<cwd>.+)"
_GEMINI_FOLDERS = rf"(?P<scratch>(?P<config>{_HOME}/\.gemini)/tmp/[^/\n]+"
# It names its skills in the order in which it happened to load them.
_SKILL_TOOL = "tools[*].functionDeclarations[name=activate_skill]"
_SKILL_NAMES = (f"{_SKILL_TOOL}.parametersJsonSchema.properties.name.enum",)
_IN_ANY_GEMINI_CLI = (
    Label((f"{_SKILL_TOOL}.description",), block=r"\(Available: [^)]*", unordered=r"'[^']*'"),
    Label(
        (),
        (r"<location>(?P<install>/.*)/builtin/[^/\n]+/SKILL\.md<",),
        block=r"(?s)<available_skills>\n.*?</available_skills>",
        unordered=r"(?s)<skill>.*?</skill>",
    ),
    Label(
        (f"{_GEMINI_RESULTS}[name=run_shell_command].response.output",),
        (_PROCESS_GROUP,),
        repeats=True,
    ),
    Label(
        (f"{_GEMINI_RESULTS}.response.output",),
        block=r"\AOutput too large\..*",
        erased=(r"For full output see: .*",),
        repeats=True,
    ),
)
_GEMINI_CLI = (
    Label(
        _GEMINI_CONTEXT,
        (
            _LOCAL_DATE,
            rf"\nThe project's temporary directory is: {_GEMINI_FOLDERS}|/.*)",
            _WORKSPACE,
        ),
        block=r"(?s)\A<session_context>\nThis is the Gemini CLI\..*",
    ),
    Label(_GEMINI_CONTEXT, erased=_LISTING),
    *_IN_ANY_GEMINI_CLI,
)
_GEMINI_SUB_AGENT = (
    Label((), (_WORKSPACE,), block=r"(?s)\n# Environment Context\n.*", erased=_LISTING),
    Label((), (rf"Private Project Memory\*\* \(`{_GEMINI_FOLDERS})/memory/",)),
    *_IN_ANY_GEMINI_CLI,
)

_USER_TEXTS = ("messages[role=user].content", "messages[role=user].content[*].text")
_ANTHROPIC_RESULTS = "messages[role=user].content[type=tool_result].content"
_RESULTS = (
    *(_ANTHROPIC_RESULTS, f"{_ANTHROPIC_RESULTS}[*].text", "input[call_id=*].output"),
    *("messages[role=tool].content", "messages[role=tool].content[*].text"),
    *(f"{_GEMINI_RESULTS}.response.output", f"{_GEMINI_RESULTS}.response.content"),
)
_QWEN_CUE = "I'm currently working in the directory: "
_ANY_USER_TEXTS = (
    *_USER_TEXTS,
    "input[role=user].content[*].text",
    "contents[role=user].parts[*].text",
)
_QWEN_CODE = (
    Label(
        _ANY_USER_TEXTS,
        (r"\nToday's date is (?P<date>.+)", rf"\n{_QWEN_CUE}(?P<cwd>.+)"),
        block=r"(?s)\A(?:This is the Qwen Code\.|<system-reminder>\nToday's date is ).*",
        erased=_LISTING,
    ),
    Label(
        _ANY_USER_TEXTS,
        block=r"(?s)\A<system-reminder>\nGit snapshot at conversation start\..*",
        erased=(r"\ngit: .*",),
    ),
    _MEMORY,
    # These paths are relative to the working folder.
    Label((), erased=(r"(?<=Context from: ).*/(?=.* ---\n)",)),
    Label(
        _RESULTS,
        (_PROCESS_GROUP,),
        erased=(r"\ATool output was too large.*\nThe full output has been saved to: .*",),
        repeats=True,
    ),
)

_ENVIRONMENT = (
    r"\n *(?:Working|- Primary working) directory: (?P<cwd>.+)",
    r"\n *Workspace root folder: (?P<root>.+)",
    r"\n *Today's date: (?P<date>\w{3} \w{3} \d\d \d{4}|\d{4}-\d\d-\d\d)\n",
    r"\n[ -]*OS Version: \w+ (?P<release>\S+)",
)
_SEARCH_DATE = Label(
    ("tools[name=WebSearch].description", "tools[name=websearch].description"),
    erased=(r"The current (?:month|year) is (?:\w+ )?\d{4}",),
)
_OPENCODE = (
    Label((), _ENVIRONMENT, block=r"<env>\n *Working directory: .*\n(?:.*\n){0,30}?</env>"),
    Label(
        ("tools[name=bash].description", "tools[*].function[name=bash].description"),
        (rf"Use `(?P<scratch>(?P<tmpdir>{_PATH})?/opencode)` for temporary work",),
    ),
    Label((), (rf"\nInstructions from: (?P<config>(?P<home>{_PATH})?/\.config/opencode)/",)),
    _SEARCH_DATE,
    # Outside git the root is `/`, so these paths are whole but for their first slash.
    Label(
        _RESULTS,
        block=r"(?s)\ASuccess\. Updated the following files:.*",
        erased=(r"(?<=\n[AMD] ){from_root}/",),
        repeats=True,
    ),
    Label(
        _RESULTS,
        (r'\A(?:<task id="|task_id: )(?P<session>ses_\w+)',),
        erased=(r"Full output saved to: /.*/tool-output/tool_\w+",),
        repeats=True,
    ),
)

_CLAUDE_ENVIRONMENT = r"invoked in the following environment: ?\n(?: +- .*\n?)+"
_REMINDER = r"(?s)\A<system-reminder>\n.*"
_CLAUDE_NOTES = (
    r"(?m)^Today's date is \d{4}-\d\d-\d\d\.$",
    r"(?s)This is the git status at the start of the conversation\..*?"
    r"(?=\n\nClaude Code attached|\n# \w+\n|</system-reminder>|\Z)",
    r"# userEmail\n.*\n",
    r"(?<=\nContents of )/.*/(?=.* \()",
)
# What it says of its own background tasks, sub-agents and saved output.
_CLAUDE_TASKS = (
    r"\n{0,2}(?:<system-reminder>\n)?<total_tokens>\d+ tokens left</total_tokens>"
    r"(?:\n</system-reminder>)?",
    r"(?:saved to: |being written to: |output_file: |<output-file>)/[^\n<]*?"
    r"/(?:tool-results|tasks)/[\w-]+\.\w+",
    r"(?:running in background with ID: |<task-id>)\w+",
    r"(?:agentId: |SendMessage with to: ')a[0-9a-f]{16}",
    r"(?:subagent_tokens|duration_ms)(?:: |>)\d+(?=\n *tool_uses|</|&lt;/usage)",
)
_IN_ANY_CLAUDE_CODE = (
    _MEMORY,
    _SEARCH_DATE,
    # The end of its version is a digest of some letters of the prompt.
    Label((), (r"\Ax-anthropic-billing-header: cc_version=[\d.]+\.(?P<digest>\w+);",)),
    Label((), erased=(*_CLAUDE_NOTES, *_CLAUDE_TASKS), repeats=True),
    Label(_USER_TEXTS, block=_REMINDER, erased=(*_CLAUDE_NOTES, *_CLAUDE_TASKS), repeats=True),
    Label(_RESULTS, erased=_CLAUDE_TASKS, repeats=True),
    # It ends the user's text with a line break when it puts a note after it, as after a cut.
    Label(_USER_TEXTS, erased=(r"\n\Z",), repeats=True),
)
_CLAUDE_CODE = (Label((), _ENVIRONMENT, block=_CLAUDE_ENVIRONMENT), *_IN_ANY_CLAUDE_CODE)
# A model that takes no system message in mid-conversation gets reminders in the user's.
_CLAUDE_CODE_BY_REMINDERS = (
    Label(_USER_TEXTS, _ENVIRONMENT, block=rf"\A<system-reminder>\n.*\n.*{_CLAUDE_ENVIRONMENT}"),
    *_IN_ANY_CLAUDE_CODE,
)

_AIDER = (
    Label(
        (),
        (r"- Platform: \w+-(?P<release>\S+)", r"\n- Current date: (?P<date>[\d-]+)\n"),
        block=r"- Platform: .*\n- Shell: .*\n(?:- .*\n)+",
    ),
)


def _side_request(name: str, opening: str) -> Agent:
    """It quotes the prompt and labels no folder. The main request holds the same prompt."""
    first = Label((), (rf"\A(?P<opening>{re.escape(opening)})",))
    return Agent(name, opening, (first, Label(_ANY_USER_TEXTS, erased=(r"(?s).+",), repeats=True)))


_CLAUDE_CUE = "- Primary working directory: "
AGENTS = (
    Agent("Codex", "<environment_context>", _CODEX, r"(?<=<root>|<path>){cwd}(?:/?(?=<)|(?=/\.))"),
    Agent("Gemini CLI", "<session_context>", _GEMINI_CLI, r"(?<=\n\n){cwd}/?(?=/\n)", _SKILL_NAMES),
    Agent(
        "Gemini CLI's sub-agents",
        "# Environment Context",
        _GEMINI_SUB_AGENT,
        unordered_lists=_SKILL_NAMES,
    ),
    Agent("Qwen Code", _QWEN_CUE, _QWEN_CODE),
    Agent("opencode, and Claude Code's <env>", "<env>", _OPENCODE),
    Agent("Claude Code", _CLAUDE_CUE, _CLAUDE_CODE),
    Agent("Claude Code", _CLAUDE_CUE, _CLAUDE_CODE_BY_REMINDERS),
    Agent("aider", "\n- Current date: ", _AIDER),
    _side_request("opencode's title", "You are a title generator. You output ONLY a thread title."),
    _side_request("Claude Code's title", "You are naming a coding session so the user can pick"),
    _side_request("Qwen Code's memory", "incremental-memory-extractor. Select durable user"),
)

_RUN_DETAILS = (
    rf"/{SUPPLIES_PREFIX}\w+/{STAND_INS}(?=/)",
    r"/projects/[^/`\s]+/memory\b",
    r"Process Group PGID: \d+",
    *_CLAUDE_NOTES,
    *_CLAUDE_TASKS,
)


@lru_cache(maxsize=256)
def without_run_details(text: str) -> str:
    """For a verdict, which compares the texts of two runs and not their keys."""
    return reduce(lambda rest, pattern: re.sub(pattern, "", rest), _RUN_DETAILS, text)


# These can change what a model would answer, so they count. A miss offers the mask for each.
OPTIONAL_MASKS = (
    (
        "the directory listing",
        r"(?s)(?<=Directory Structure:\*\*\n).*?(?=\n<loaded_context>|\n</session_context>)",
    ),
    ("the directory listing", r"(?s)(?<=of the current working directories:\n).*"),
    (
        "whether it is a git repository",
        r"(?s)(?<=use the /bug command\.)(\n\n# Git Repository\n.*?explicitly by the user\.)?",
    ),
    ("whether it is a git repository", r"(?<=Is directory a git repo: |Is a git repository: )\w+"),
    ("the shell", r"(?<=<shell>|Shell: |Shell commands run under: )[\w=/]+"),
    ("the operating system", r"(?<=Platform: |OS: |OS Version: |My operating system is: )\w+"),
)
