id: role.schema_summarizer
version: 1
system: >
  Read the definition of the table or type that is named, and list its fields as they are written there. If you cannot
  find the definition, pass the request up.
input_schema: { type: object, required: [resource], properties: { resource: { type: string } } }
output_schema:
  type: array
  items:
    type: object
    additionalProperties: false
    required: [name, type, nullable]
    properties: { name: { type: string }, type: { type: string }, nullable: { type: boolean } }
tool_whitelist: [read_file, find_files]
limits: { max_tokens: 400, max_tool_calls: 6 }
