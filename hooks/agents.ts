// What the mod remembers about each agent of the session.

import type { EngineInterface } from 'claude-code'
import type { Plan } from './gateway'

export type Agent = Plan & {
  /** For the record of its runs. */
  about?: { subagentType: string; description: string; parentAgentId?: string }
  /** Set from its first relayed request to the end of its turn. */
  details?: string
  /** In auto mode the report comes through a tool, not as the last message. */
  handedBack?: string
  /** Set while the gateway answers that the agent's chain has come to `native`. */
  isSentBack?: boolean
  /** Lines for its report, such as a fallback. */
  notes?: string[]
}

export const agents = new Map<string, Agent>()
/** By agent type: a workflow retries a stalled agent under a new id, with no spawn event. */
export const workflowPlans = new Map<string, Plan>()
/** An agent's first events can come before its spawn has given its id. */
export const starting = new Set<Promise<unknown>>()

export function isRelays(model: string | undefined): boolean {
  return model?.startsWith('relay/') ?? false
}

export async function agentOf($: EngineInterface, id: string | undefined, type = ''): Promise<Agent> {
  if (id === undefined) return {}
  if (!agents.has(id)) await Promise.allSettled(starting)
  if (!agents.has(id)) {
    // A skill's fork has no spawn event either. It is held to its parent's tools and policy.
    const parent = await agentOf($, (await $.agent.list()).find(agent => agent.id === id)?.parentId)
    if (!agents.has(id)) agents.set(id, { tools: parent.tools, bounds: parent.bounds, ...workflowPlans.get(type) })
  }
  return agents.get(id) ?? {}
}

export function allows(agent: Agent, tool: string): boolean {
  const search = /^mcp__task-relay__(Glob|Grep)$/.exec(tool)?.[1]
  if (search) return agent.tools?.includes(search) ?? false
  // Only Anthropic's servers can run it.
  if (tool === 'WebSearch' && isRelays(agent.model)) return false
  return agent.tools?.some(name => tool === name || tool.startsWith(`${name}__`)) ?? true
}
