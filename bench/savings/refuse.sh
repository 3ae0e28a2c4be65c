#!/bin/sh
# The PreToolUse hook of the deny-and-retype arm.
cat >/dev/null
cat <<'END'
{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny",
  "permissionDecisionReason": "Subagents run on another model. Run this with Bash, with your whole prompt as the task:\nworker '<task>'"}}
END
