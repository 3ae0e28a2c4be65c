// Reporting the calls that did not get to run. `mod_api/denial.rs` says which of them were denied.

import type { Args, EngineInterface } from 'claude-code'
import type { Agent } from './agents'
import { ask, messageOf } from './gateway'
import { addNotes, turnOf } from './turns'

/** A `tool_result` block. */
type Result = { tool_use_id?: string; is_error?: boolean; content?: string | { text?: string }[] }

/** The first note stands: Claude Code (2.1.358) reports a call denied at `tool.run` as failed. */
export function noteRun(agent: Agent, callId: string | undefined, wasRun: boolean): void {
  agent.wasRun ??= new Map()
  if (callId !== undefined && !agent.wasRun.has(callId)) agent.wasRun.set(callId, wasRun)
}

async function inputOf($: EngineInterface, agentId: string, result: Result): Promise<unknown> {
  const messages = await $.session.messages({ agentId })
  if ('deny' in messages) return undefined
  const calls = messages.flatMap(message => message.toolUses)
  return calls.findLast(call => call.tool_use_id === result.tool_use_id)?.input
}

function textOf({ content = '' }: Result): string {
  return Array.isArray(content) ? content.map(block => block.text).join('\n') : content
}

/** Takes a row that holds a call's error. If the tool was run, it has merely failed. */
export async function noteError(
  $: EngineInterface,
  agent: Agent,
  row: Args<'session.append'>,
): Promise<void> {
  const id = row.agentId ?? ''
  const tool = row.origin.kind === 'tool' ? row.origin.tool : 'a tool'
  for (const result of row.message.content as readonly Result[]) {
    if (!agent.details || !result.is_error || agent.wasRun?.get(result.tool_use_id ?? '')) continue
    const input = await inputOf($, id, result).catch(() => undefined)
    const call = { tool, input, error: textOf(result) }
    try {
      const denials = await ask($, 'not-run', { turn: turnOf(id, agent), call })
      agent.denials = denials ?? agent.denials
    } catch (error) {
      const note = `a call of ${tool} was not run, and that was not recorded: ${messageOf(error)}`
      addNotes($, agent, [note])
    }
  }
}
