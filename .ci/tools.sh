# Installs the programs without which some tests skip, and puts them on PATH. Needs $scratch.

missing=()
command -v cc >/dev/null || missing+=(gcc libc6-dev)
command -v chromium >/dev/null || missing+=(chromium)
command -v ip >/dev/null || missing+=(iproute2)
command -v npm >/dev/null || missing+=(npm)
command -v sqlite3 >/dev/null || missing+=(sqlite3)
if ((${#missing[@]})); then
  sudo=$( ((EUID == 0)) || echo sudo)
  $sudo apt-get update -qq
  DEBIAN_FRONTEND=noninteractive $sudo apt-get install -y -qq "${missing[@]}" >/dev/null
fi

npm install --silent --no-package-lock --prefix "$scratch/node" \
  @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5 \
  @anthropic-ai/claude-code@2.1.358 @anthropic-ai/claude-agent-sdk@0.3.358 \
  ai@6.0.347 @ai-sdk/openai@3.0.141 openai zod \
  @ai-sdk/anthropic@3.0.146 @modelcontextprotocol/sdk@1.32.3
export NODE_PATH="$scratch/node/node_modules"

# Apart from the project's own environment, since they bring pytest plugins.
python3 -m venv "$scratch/frameworks"
"$scratch/frameworks/bin/pip" install -q . openai-agents==0.30.0 \
  'pydantic-ai-slim[openai,anthropic]==2.85.0' langchain-openai==1.8.11 claude-agent-sdk==0.2.205

# aider pins each of its dependencies.
python3 -m venv "$scratch/aider"
"$scratch/aider/bin/pip" install -q --no-compile aider-chat==0.86.2
ln -s "$scratch/aider/bin/aider" "$scratch/frameworks/bin/aider"

if command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$scratch/conda" -c conda-forge docker-compose actionlint >/dev/null
  # Beside the system's own, since `fetch` follows a proxy only in newer versions.
  micromamba create -q -y -p "$scratch/node24" -c conda-forge nodejs=24 >/dev/null
  ln -s "$scratch/node24/bin/node" "$scratch/conda/bin/node24"
  # Qwen Code needs that newer version.
  npm install --silent --no-package-lock --prefix "$scratch/qwen" @qwen-code/qwen-code@0.35.1
  printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$scratch/node24/bin/node" \
    "$scratch/qwen/node_modules/.bin/qwen" >"$scratch/conda/bin/qwen"
  chmod +x "$scratch/conda/bin/qwen"
fi
export PATH="$PATH:$NODE_PATH/.bin:$scratch/frameworks/bin:$scratch/conda/bin"

newer_python() {
  local candidate
  for candidate in python3.12 python3.13 "$(pyenv root 2>/dev/null)"/versions/3.1[23]*/bin/python; do
    if "$candidate" -c '' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  micromamba create -q -y -p "$scratch/python" -c conda-forge python=3.12 >&2
  echo "$scratch/python/bin/python"
}
