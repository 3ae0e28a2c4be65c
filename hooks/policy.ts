// The user's policy, for an agent that has one. `src/policy` decides.

import type { EngineInterface, ToolCheckResult } from 'claude-code'
import { agentOf } from './agents'
import { ask } from './gateway'

type Call = { tool: string; input: unknown }

/** One for each call: `null` where no rule applies. */
export async function rulings(
  $: EngineInterface,
  agentId: string | undefined,
  calls: Call[],
): Promise<(ToolCheckResult | null)[]> {
  const { bounds } = await agentOf($, agentId)
  return bounds ? ask($, 'check', [bounds, calls]) : calls.map(() => null)
}

/** The policy lifts no denial of Claude Code's, and no rule of the user's that asks. */
export function stricter(own: ToolCheckResult, ruled: ToolCheckResult | null | undefined): ToolCheckResult {
  return !ruled || own.decision === 'deny' || (ruled.decision === 'allow' && own.rule) ? own : ruled
}
