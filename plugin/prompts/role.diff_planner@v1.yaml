id: role.diff_planner
version: 1
system: >
  Turn the requirement into the fewest file changes that meet it, in the order in which to make them. Say what could go
  wrong, how to undo the change, and which commands show that it works.
input_schema: { type: object, required: [requirement, repo_facts] }
output_schema: artifacts/diff_plan.schema.json
tool_whitelist: [read_file, find_files]
limits: { max_tokens: 900, max_tool_calls: 8 }
