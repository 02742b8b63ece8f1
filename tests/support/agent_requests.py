"""Small requests in the shapes that coding agents send, for any machine."""

import json
import re
import uuid
from dataclasses import dataclass
from html import escape

from retape.wire.http.exchange import Request

GEMINI = "/v1beta/models/m:streamGenerateContent?alt=sse"


@dataclass(frozen=True)
class Machine:
    cwd: str = "/home/ann/shop"
    home: str = "/home/ann"
    tmp: str = "/var/folders/x1"
    day: int = 2
    listing: str = "└───a.txt"
    git: bool = False
    shell: str = "bash"

    def at(self, folder, name):
        return f"{getattr(self, folder).rstrip('/')}/{name}"


HERE = Machine()
THERE = Machine("/builds/77/repo", "/home/runner", "/var/tmp/job", 13)


def post(path, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request("POST", f"https://api.example.test{path}", [], data)


def _item(role, *texts):
    content = [{"type": "input_text", "text": text} for text in texts]
    return {"type": "message", "id": f"msg_{uuid.uuid4()}", "role": role, "content": content}


def codex(on, prompt="Go.", command="ls", result="done", said="On it."):
    roots = ", ".join(f"`{path}`" for path in sorted({"/tmp", on.cwd, on.tmp}))
    roots = f"roots are {roots}" if "," in roots else f"root is {roots}"
    cwd, git = (escape(path, False) for path in (on.cwd, on.at("cwd", ".codex")))
    context = (
        f"<environment_context>\n  <cwd>{cwd}</cwd>\n  <current_date>2027-01-{on.day:02}"
        f"</current_date>\n  <filesystem><root>{cwd}</root><path>{git}</path></filesystem>\n"
        "</environment_context>"
    )
    head = f"Chunk ID: {on.day:06x}\nWall time: 0.{on.day} seconds\nProcess exited with code 0\n"
    head += f"Original token count: {len(result) // 4}\n"
    items = [
        _item("developer", "You are `/root`. Link files as /app/main.py, and keep notes in /tmp."),
        _item(
            "developer",
            f"<skills_instructions>\n- `r0` = `{on.at('home', '.codex')}/skills/.system`\n",
            f"<permissions instructions>\nThe writable {roots}.\n",
        ),
        _item(
            "user", f"# AGENTS.md instructions for {on.cwd}\n\n<INSTRUCTIONS>\nUse /app", context
        ),
        _item("user", prompt),
        _item("assistant", said),
        {"type": "function_call", "call_id": "c", "name": "exec", "arguments": _json(command)},
        {"type": "function_call_output", "call_id": "c", "output": f"{head}Output:\n{result}"},
    ]
    body = {"model": "m", "input": items, "prompt_cache_key": str(uuid.uuid4())}
    return post("/v1/responses", body | {"client_metadata": {"turn": str(uuid.uuid4())}})


def gemini_cli(on, prompt="Go.", command="ls", result="done", said="On it."):
    date = "Samstag, 2. Januar 2027" if on.day == 2 else f"2027年1月{on.day}日水曜日"
    scratch = on.at("home", f".gemini/tmp/p{on.day}")
    context = (
        f"<session_context>\nThis is the Gemini CLI. Hello.\nToday's date is {date} (formatted "
        f"according to the user's locale).\nThe project's temporary directory is: {scratch}\n"
        f"- **Workspace Directories:**\n  - {on.cwd}\n- **Directory Structure:**\n\n{on.cwd}/\n"
        f"{on.listing}\n\n</session_context>"
    )
    system = f"Keep (`{scratch}/M.md`) and (`{on.at('home', '.gemini')}`), or use the /bug command."
    system += "\n\n# Git Repository\n\n- Push if asked explicitly by the user." * on.git
    call = {"id": f"run_shell_command_{on.day}_0", "name": "run_shell_command"}
    output = f"Output: {result}\nProcess Group PGID: {on.day}"
    made = {"functionCall": call | {"args": {"cmd": command}}}
    contents = [
        {"role": "user", "parts": [{"text": context}, {"text": prompt}]},
        {"role": "model", "parts": [{"text": said}, made]},
        {"role": "user", "parts": [{"functionResponse": call | {"response": {"output": output}}}]},
    ]
    return post(GEMINI, {"contents": contents, "systemInstruction": {"parts": [{"text": system}]}})


def _opencode(on):
    system = (
        f"See /app/x.ts.\n<env>\n  Working directory: {on.cwd}\n  Workspace root folder: "
        f"{on.cwd if on.git else '/'}\n  Is directory a git repo: {'yes' if on.git else 'no'}\n"
        f"  Platform: linux\n  Today's date: Sat Jan {on.day:02} 2027\n</env>"
    )
    about = f"Shell: {on.shell}\n\nUse `{on.at('tmp', 'opencode')}` for temporary work outside."
    return system, {"name": "bash", "description": about}


def opencode_chat(on, prompt="Go.", command="ls", result="done", said="On it."):
    system, tool = _opencode(on)
    call = {"id": "c", "function": {"name": "bash", "arguments": _json(command)}}
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": prompt},
        {"role": "assistant", "content": said, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]
    tools = [{"type": "function", "function": tool}]
    return post("/v1/chat/completions", {"model": "m", "messages": messages, "tools": tools})


def _anthropic(system, tools, prompt, command, result, said):
    call = {"type": "tool_use", "id": "c", "name": "bash", "input": {"cmd": command}}
    answer = {"type": "tool_result", "tool_use_id": "c", "content": result}
    messages = [
        {"role": "user", "content": prompt},
        {"role": "assistant", "content": [{"type": "text", "text": said}, call]},
        {"role": "user", "content": [answer]},
    ]
    body = {"system": [{"type": "text", "text": system}], "messages": messages, "tools": tools}
    return post("/v1/messages", body | {"model": "m", "metadata": {"user_id": str(uuid.uuid4())}})


def opencode_anthropic(on, prompt="Go.", command="ls", result="done", said="On it."):
    system, tool = _opencode(on)
    return _anthropic(system, [tool], prompt, command, result, said)


def claude_code(on, prompt="Go.", command="ls", result="done", said="On it."):
    system = (
        f"<env>\nWorking directory: {on.cwd}\nIs directory a git repo: No\nPlatform: linux\n"
        f"OS Version: Linux 6.{on.day}.0-generic\nToday's date: 2027-01-{on.day:02}\n</env>\n"
    )
    return _anthropic(system, [], prompt, command, result, said)


def claude_code_list(on, prompt="Go.", command="ls", result="done", said="On it."):
    system = (
        "# Environment\nYou have been invoked in the following environment: \n"
        f" - Primary working directory: {on.cwd}\n - OS Version: Linux 6.{on.day}.0\n"
    )
    return _anthropic(system, [], prompt, command, result, said)


def claude_code_reminders(on, prompt="Go.", command="ls", result="done", said="On it."):
    slug = re.sub(r"\W", "-", on.cwd)
    system = (
        f"You have a file-based memory at `{on.at('home', f'.claude/projects/{slug}')}/memory/`."
    )
    notes = [
        "# Environment\nYou have been invoked in the following environment: \n"
        f" - Primary working directory: {on.cwd}\n - OS Version: Linux 6.{on.day}.0",
        f"# gitStatus\nThis is the git status at the start of the conversation.\n\nb{on.day} Start",
        f"Today's date is 2027-01-{on.day:02}.",
    ]
    texts = [*(f"<system-reminder>\n{note}\n</system-reminder>" for note in notes), prompt]
    blocks = [{"type": "text", "text": text} for text in texts]
    return _anthropic(system, [], blocks, command, result, said)


def qwen_code(on, prompt="Go.", command="ls", result="done", said="On it."):
    own = on.at("tmp", f"retape-agents-x{on.day}/for{on.at('home', '.qwen')}")
    system = (
        f"--- Context from: {'../' * on.day}.qwen/QWEN.md ---\nBe brief.\n"
        f"- PROJECT memory (private to you): `{own}/projects/p{on.day}/memory`"
    )
    context = (
        f"<system-reminder>\nToday's date is Monday, January {on.day}, 2027.\n"
        f"I'm currently working in the directory: {on.cwd}\n\nShowing up to 20 items:\n\n"
        f"{on.cwd}/\n{on.listing}\n</system-reminder>"
    )
    blocks = [{"type": "text", "text": text} for text in (context, prompt)]
    return _anthropic(system, [], blocks, command, result, said)


def _json(command):
    return json.dumps({"cmd": command})


AGENTS = [codex, gemini_cli, opencode_chat, opencode_anthropic, claude_code, claude_code_list]
AGENTS += [claude_code_reminders]
