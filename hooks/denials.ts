// Reporting the calls that did not get to run. `src/inline/denial.rs` says which of them were denied.

import type { Args, EngineInterface } from 'claude-code'
import type { Agent } from './agents'
import { ask, reason } from './gateway'
import { tell, turnOf } from './turns'

/** A `tool_result` block. */
type Result = { tool_use_id?: string; is_error?: boolean; content?: string | { text?: string }[] }

/** The first word on a call stands: Claude Code (2.1.358) reports one that was denied at `tool.run` as failed. */
export function noteRun(agent: Agent, callId: string | undefined, wasRun: boolean): void {
  agent.wasRun ??= new Map()
  if (callId !== undefined && !agent.wasRun.has(callId)) agent.wasRun.set(callId, wasRun)
}

async function inputOf($: EngineInterface, agentId: string, callId: string | undefined): Promise<unknown> {
  const messages = await $.session.messages({ agentId })
  if ('deny' in messages) return undefined
  return messages.flatMap(message => message.toolUses).findLast(call => call.tool_use_id === callId)?.input
}

/** Takes a row that holds a call's error. If the tool was run, it has merely failed. */
export async function noteError($: EngineInterface, agent: Agent, row: Args<'session.append'>): Promise<void> {
  const id = row.agentId ?? ''
  for (const result of row.message.content as readonly Result[]) {
    if (!agent.details || !result.is_error || agent.wasRun?.get(result.tool_use_id ?? '')) continue
    const tool = row.origin.kind === 'tool' ? row.origin.tool : 'a tool'
    const input = await inputOf($, id, result.tool_use_id).catch(() => undefined)
    const error = Array.isArray(result.content) ? result.content.map(block => block.text).join('\n') : result.content
    try {
      const denials = await ask<string | null>($, 'not-run', [turnOf(id, agent), { tool, input, error: error ?? '' }])
      agent.denials = denials ?? agent.denials
    } catch (failure) {
      tell($, agent, [`a call of ${tool} was not run, and that was not recorded: ${reason(failure)}`])
    }
  }
}
