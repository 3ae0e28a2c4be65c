// What the mod remembers about each agent of the session.

import type { Plan } from './gateway'

/** Which agent it is, for its limits and the record of its runs. */
export type About = { subagentType: string; description: string; parentAgentId?: string }

/** What `tool.check` made of a call under a policy. */
export type CheckedCall = {
  tool: string
  /** As JSON. */
  input: string
  isAllowed: boolean
  isEscalated: boolean
  hasPrompted: boolean
}

export type Agent = Plan & {
  about?: About
  /** Where its policy and its project's config are looked for. */
  cwd?: string
  /** Set once its limits have been worked out for a model of relay's. Until then it may send no request there. */
  isRelayed?: boolean
  /** Why it may neither send a request nor call a tool. */
  stop?: string
  /** Set from its first relayed request to the end of its turn. */
  details?: string
  /** When its turn began, in milliseconds since 1970. */
  startedAt?: number
  /** The token of the gateway that has its turn; empty if that gateway was another copy of the mod's. */
  gateway?: string
  /** In auto mode the report comes through a tool, not as the last message. */
  handedBack?: string
  /** Set while the gateway answers that the agent's chain has come to `native`. */
  isSentBack?: boolean
  /** Lines for its report, such as a fallback. */
  notes?: string[]
  /** The line for its report about the actions that have been denied in its turn. */
  denials?: string
  /** Settles when the end of its last turn has been recorded. */
  recording?: Promise<void>
  /** By the call's id, for this turn. */
  checked?: Map<string, CheckedCall>
  /** By the call's id, for this turn: whether a call that got as far as `tool.run` was run. */
  wasRun?: Map<string, boolean>
}

export const agents = new Map<string, Agent>()
/** By agent type: a workflow retries a stalled agent under a new id, with no spawn event. */
export const workflowAgents = new Map<string, About>()
/** An agent's first events can come before its spawn has given its id. */
export const starting = new Set<Promise<unknown>>()

export function isRelays(model: string | undefined): boolean {
  return model?.startsWith('relay/') ?? false
}

export function allows(agent: Agent, tool: string): boolean {
  const search = /^mcp__task-relay__(Glob|Grep)$/.exec(tool)?.[1]
  if (search) return agent.tools?.includes(search) ?? false
  // Only Anthropic's servers can run it.
  if (tool === 'WebSearch' && isRelays(agent.model)) return false
  return agent.tools?.some(name => tool === name || tool.startsWith(`${name}__`)) ?? true
}
