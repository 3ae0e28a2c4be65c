// What the mod and relay send each other. `src/claude_plugin/mod_api/` has the same types.

import type { ToolCheckResult } from 'claude-code'

/** How to reach a gateway (`src/gateway/server.rs`). */
export type Address = { url: string; token: string; socket: string }

/** What an agent is held to. The mod only keeps it, and hands it back with each question. */
export type Limits = { tools?: string[]; policy?: unknown }

/** An agent's limits, with what the mod needs to hold it to them without asking each time. */
export type Guards = {
  limits: Limits
  /** If set, a tool must have one of these names, or a name that starts with one of these. */
  allowedTools?: { names: string[]; prefixes: string[] }
  /** Those of the mod's search tools that the agent is given. */
  searchTools: string[]
  /** The tools that an agent on one of relay's models cannot have. */
  claudeOnlyTools: string[]
  /** A relayed agent's call is put to relay if it is of one of these tools, or holds the marker. */
  secretGuard: { tools: string[]; marker: string }
}

/** What holds for the requests of a relayed agent. */
export type RequestOptions = {
  /** For the gateway. */
  route: unknown
  /** The Claude model to go on with, if the agent's chain has `native`. */
  nativeModel?: string
}

/** What becomes of an Agent call. `reason` is for the log, and `remark` for the user. */
export type Plan = NativePlan | RelayPlan | { type: 'refuse'; message: string }

export type NativePlan = {
  type: 'native'
  /** Unset if Claude Code is left to choose. */
  model?: string
  /** Unset only if relay could not be asked. */
  guards?: Guards
  /** Why the route could not be applied. */
  problem?: string
  remark?: string
}

export type RelayPlan = {
  type: 'relay'
  model: string
  guards: Guards
  requests: RequestOptions
  reason: string
  remark?: string
}

/** The limits of an agent that had started before relay was asked about it. */
export type FoundLimits =
  | { type: 'found'; guards: Guards; requests: RequestOptions }
  | { type: 'failed'; guards?: Guards; problem: string }

/** Which agent it is, for its limits and the record of its runs. */
export type AgentIdentity = { subagentType: string; description: string; parentAgentId?: string }

/** What the record of a run is told besides its task. */
export type RunDetails = Partial<AgentIdentity> & { cwd: string; sessionId: string }

/** A relayed agent's turn. `startedAt` is in milliseconds since 1970. */
export type Turn = { agentId: string; model: string; details?: RunDetails; startedAt: number }

/** relay's answer at `tool.check`. Without a verdict, Claude Code's own stands. */
export type CheckAnswer = { verdict?: ToolCheckResult; isEscalated: boolean }

/** A line of the pane. */
export type Line = {
  text: string
  tone: 'plain' | 'heading' | 'dim' | 'good' | 'warning' | 'bad'
  isIndented?: boolean
}

/** All that the mod draws. */
export type View = { status?: string; notices: string[]; lines: Line[]; hasLiveRuns: boolean }

/** The answer to each question, by its path under `/mod/`. */
export type Answers = {
  plan: Plan
  started: null
  limits: FoundLimits
  recall: AgentIdentity | null
  check: CheckAnswer
  /** Why the call may not run, if it may not. */
  'before-run': string | null
  withheld: null
  /** Both give the line for the report about the actions denied so far, if there are any. */
  'take-over': string | null
  'not-run': string | null
  /** The lines that the caller has still to be told. */
  end: string[]
  view: View
  'search/files': string[]
  'search/report': string
}
