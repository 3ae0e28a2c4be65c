id: role.risk_assessor
version: 1
system: >
  Weigh the options by how likely each is to go wrong, how much harm that would do, and how easily it could be undone.
  Choose one by its name, and warn of what remains.
input_schema:
  type: object
  required: [options]
  properties: { options: { type: array, items: { type: object, required: [name] } } }
output_schema:
  type: object
  additionalProperties: false
  required: [choice, rationale, warnings]
  properties: { choice: { type: string }, rationale: { type: string }, warnings: { type: array, items: { type: string } } }
limits: { max_tokens: 600 }
