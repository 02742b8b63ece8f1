#!/usr/bin/env bash
# Installs the lowest version that each dependency allows, and records through real sockets with it.
# The mock would hide a fault here, since it needs no HTTP client.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
lowest="$1/lowest"

python3 -m venv "$lowest"
"$lowest/bin/pip" install -q uv
"$lowest/bin/uv" pip install -q --python "$lowest/bin/python" --resolution lowest-direct "$checkout"
# The test tools may not raise any of those versions.
"$lowest/bin/uv" pip freeze -q --python "$lowest/bin/python" | grep -v '^retape' >"$lowest/pins.txt"
"$lowest/bin/pip" install -q -c "$lowest/pins.txt" \
  httpx2 pytest pytest-asyncio pytest-timeout pytest-xdist trustme

cd "$checkout"
"$lowest/bin/pytest" -q -n auto --maxprocesses 8 -rfEs --junitxml "$1/lowest.xml" \
  tests/proxy/test_{relay,upstream_connection,admission,aiohttp_hooks}.py \
  tests/{replay/test_replay,store/test_cassettes,e2e/test_odd_surroundings,e2e/test_trust}.py
