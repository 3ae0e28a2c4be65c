// Holding an agent's calls to its limits. `src/policy` decides what the user's policy says of each.

import type { ClassicResult, EngineInterface, ToolCheckResult, TraceEntry } from 'claude-code'
import { type Agent, allows } from './agents'
import { ask } from './gateway'

type Call = { tool: string; input: unknown }
/** `null` where no rule applies. */
type Ruling = ToolCheckResult | null

/** What the gateway puts in a secret's place (`src/secrets/mod.rs`). */
const MARKER = '[hidden by relay]'

/** Why a relayed agent's call would lose a secret that the agent was not shown, if it would. */
export async function lossOfSecret($: EngineInterface, agent: Agent, call: Call): Promise<string | undefined> {
  const mayLose = agent.details && (call.tool === 'Write' || JSON.stringify(call.input).includes(MARKER))
  if (!mayLose) return undefined
  return (await ask<string | null>($, 'guard', [call, await $.session.cwd()])) ?? undefined
}

/** One for each call. */
export async function rulings($: EngineInterface, agent: Agent, calls: Call[]): Promise<Ruling[]> {
  if (agent.stop) return calls.map(() => ({ decision: 'deny', reason: `relay stopped the agent: ${agent.stop}` }))
  return agent.bounds ? ask($, 'check', [agent.bounds, calls]) : calls.map(() => null)
}

export async function rulingOn($: EngineInterface, agent: Agent, call: Call): Promise<Ruling> {
  return (await rulings($, agent, [call]))[0] ?? null
}

/** The policy lifts no denial of Claude Code's, and no rule of the user's that asks. */
export function stricter(own: ToolCheckResult, ruled: Ruling | undefined): ToolCheckResult {
  return !ruled || own.decision === 'deny' || (ruled.decision === 'allow' && own.rule) ? own : ruled
}

/** Gives the verdict for `tool.check`, and keeps it for `objectionToRun`. */
export function checkCall(
  agent: Agent,
  call: Call & { tool_use_id?: string },
  own: ToolCheckResult,
  ruled: Ruling,
): ToolCheckResult {
  const verdict = stricter(own, ruled)
  if (!agent.bounds || call.tool_use_id === undefined) return verdict
  agent.checked ??= new Map()
  const input = JSON.stringify(call.input)
  const earlier = agent.checked.get(call.tool_use_id)
  agent.checked.set(call.tool_use_id, {
    tool: call.tool,
    input,
    isAllowed: verdict.decision === 'allow',
    isEscalated: ruled?.decision === 'ask',
    hasPrompted: earlier?.input === input && earlier.hasPrompted,
  })
  return verdict
}

/** Notes a permission prompt, which does not give its call's id. Says whether the policy asked for it. */
export function notePrompt(agent: Agent | undefined, tool: string, input: unknown): boolean {
  const json = JSON.stringify(input)
  const calls = [...(agent?.checked?.values() ?? [])]
  const call = calls.findLast(it => it.tool === tool && it.input === json && !it.hasPrompted)
  if (call) call.hasPrompted = true
  return call?.isEscalated ?? false
}

/** Whether a prompt was allowed by a later mod, and not by a hook in the user's settings. */
export function isAllowedByMod(
  answer: ClassicResult,
  trace: readonly TraceEntry<'classic.PermissionRequest'>[],
): boolean {
  const bySettings = trace.find(link => link.tier === 'core')?.returned
  return answer.decision?.behavior === 'allow' && bySettings?.decision?.behavior !== 'allow'
}

/** Why a call that has been allowed may not run after all, if it may not. */
export async function objectionToRun(
  $: EngineInterface,
  agent: Agent,
  call: { tool: string; tool_use_id?: string },
): Promise<string | undefined> {
  if (!allows(agent, call.tool)) return `${call.tool} is outside this agent's tool limit, so it was not run.`
  const loss = await lossOfSecret($, agent, { tool: call.tool, input: call })
  if (loss !== undefined) return loss
  const checked = agent.checked?.get(call.tool_use_id ?? '')
  agent.checked?.delete(call.tool_use_id ?? '')
  if ((!agent.bounds && !agent.stop) || (checked?.isAllowed && !checked.hasPrompted)) return undefined
  // Here the call's arguments stand beside its name, and its paths are still relative.
  const ruled = await rulingOn($, agent, { tool: call.tool, input: { ...call, folder: await $.session.cwd() } })
  if (ruled?.decision === 'deny') return ruled.reason ?? ''
  if (ruled?.decision !== 'ask' || checked?.hasPrompted) return undefined
  const unasked = 'This was not run, since relay did not see the user being asked. Another mod may have allowed it.'
  return `${unasked} ${ruled.reason ?? ''}`
}
