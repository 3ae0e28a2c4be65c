#!/bin/sh
# The command into which Claude retypes the task. Claude's own login must not reach the worker's endpoint.
# Stderr has only a warning of the unknown model, which would count against this arm.
exec env -i HOME="$WORKER_HOME" TMPDIR="$TMPDIR" PATH="$PATH" CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
  ANTHROPIC_BASE_URL="$WORKER_URL" ANTHROPIC_API_KEY="$WORKER_PASS" \
  claude --bare --model="$WORKER_MODEL" --permission-mode=default --allowedTools='Edit,Bash(node test.js)' \
  -p "$1" </dev/null 2>/dev/null
