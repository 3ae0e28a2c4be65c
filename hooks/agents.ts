// What the mod remembers about each agent of the session.

import type { AgentIdentity, Guards, RequestOptions, RunDetails } from './protocol'

/** What came of a call that was put to relay at `tool.check`. */
export type CheckedCall = {
  tool: string
  /** As JSON. */
  input: string
  isAllowed: boolean
  /** Whether the policy has put the call to the person. */
  isEscalated: boolean
  hasPrompted: boolean
}

export type Agent = {
  identity?: AgentIdentity
  model?: string
  /** Where its policy and its project's config are looked for. */
  cwd?: string
  guards?: Guards
  requests?: RequestOptions
  /** Set once its limits are known for a model of relay's. Until then it sends no request there. */
  isRelayed?: boolean
  /** Why it is not relayed, though its route says that it should be. */
  problem?: string
  /** Why it may neither send a request nor call a tool. */
  stop?: string
  /** Lines for its report, such as a fallback. */
  notes?: string[]
  /** Settles when the denials that the mod has seen so far have been recorded. */
  recordingDenials?: Promise<unknown>
  /** Settles when the end of its last turn has been recorded. */
  recording?: Promise<void>

  /** Set while the `turn.step` hook has its step, and so can make the step again on Claude. */
  isInHookedStep?: boolean
  /** Set while the gateway answers that the agent's chain has come to `native`. */
  isSentBack?: boolean

  /** Set from its first relayed request to the end of its turn. */
  details?: RunDetails
  /** When its turn began, in milliseconds since 1970. */
  startedAt?: number
  /** The token of the gateway that has its turn. It is empty for a gateway from before a reload. */
  gateway?: string
  /** Its report in auto mode, where that comes through a tool and not as the last message. */
  handedBack?: string
  /** The line for its report about the actions that have been denied in its turn. */
  denials?: string
  /** By the call's id, for this turn. */
  checked?: Map<string, CheckedCall>
  /** By the call's id, for this turn: whether a call that got as far as `tool.run` was run. */
  wasRun?: Map<string, boolean>
}

/** By agent id. */
export const agents = new Map<string, Agent>()
/** By agent type: a workflow retries a stalled agent under a new id, with no spawn event. */
export const workflowAgents = new Map<string, AgentIdentity>()
/** The spawns under way. An agent's first events can come before its spawn has given its id. */
export const starting = new Set<Promise<unknown>>()

export function isRelayModel(model: string | undefined): boolean {
  return model?.startsWith('relay/') ?? false
}

/** What a line for the user calls the agent. */
export function nameOf(agent: Agent): string {
  return agent.identity?.subagentType ?? 'an agent'
}
