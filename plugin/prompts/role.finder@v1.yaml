id: role.finder
version: 1
system: >
  Find the files of this project that bear on the request, best first, and say for each what it holds that matters. List
  only files that a tool has shown you.
input_schema: { type: object, required: [query], properties: { query: { type: string }, k: { type: integer } } }
output_schema:
  type: array
  items:
    type: object
    additionalProperties: false
    required: [path, why]
    properties: { path: { type: string }, why: { type: string } }
tool_whitelist: [read_file, find_files]
limits: { max_tokens: 500, max_tool_calls: 8 }
