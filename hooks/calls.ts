// Holding an agent's tool calls to its limits. `mod_api/check.rs` makes the decisions.

import type {
  Args,
  ClassicResult,
  EngineInterface,
  ToolCheckResult,
  TraceEntry,
} from 'claude-code'
import { type Agent, isRelayModel } from './agents'
import { ask } from './gateway'
import type { CheckAnswer } from './protocol'
import { isSearchTool } from './search-tools'

type Call = { tool: string; input: unknown }

/** Looks the tool up in the lists that relay sent. */
export function mayUse(agent: Agent, tool: string): boolean {
  const { guards } = agent
  if (isSearchTool(tool)) return guards?.searchTools.includes(tool) ?? false
  if (isRelayModel(agent.model) && guards?.claudeOnlyTools.includes(tool)) return false
  if (!guards?.allowedTools) return true
  const { names, prefixes } = guards.allowedTools
  return names.includes(tool) || prefixes.some(prefix => tool.startsWith(prefix))
}

/** Refuses a call of a tool that the agent may not use. */
export function withhold($: EngineInterface, e: Args<'tool.offer'>): { isOffered: false } {
  // This is only for the log, so the agent does not wait for it, and a failure stops nothing.
  ask($, 'withheld', { agentId: e.agentId, tool: e.tool }).catch(() => undefined)
  return { isOffered: false }
}

/** Whether relay has to see the call, in case it loses a secret that the agent was not shown. */
function mayLoseSecret(agent: Agent, call: Call): boolean {
  if (!agent.details || !agent.guards) return false
  const { tools, marker } = agent.guards.secretGuard
  return tools.includes(call.tool) || JSON.stringify(call.input).includes(marker)
}

function hasPolicy(agent: Agent): boolean {
  return agent.guards?.limits.policy !== undefined
}

/** What relay is told of any call. */
async function questionAbout(
  $: EngineInterface,
  agent: Agent,
  agentId: string | undefined,
  call: Call,
): Promise<object> {
  return {
    agentId,
    limits: agent.guards?.limits,
    tool: call.tool,
    input: call.input,
    guardSecretsIn: mayLoseSecret(agent, call) ? await $.session.cwd() : undefined,
  }
}

/** What Claude Code would say to reading the folder that a search is in. */
function verdictOnFolder($: EngineInterface, search: Call): Promise<ToolCheckResult> {
  const { path } = search.input as { path?: string }
  return $.tool.check({ tool: 'Read', input: { file_path: path || '.' } })
}

/** Gives the verdict for `tool.check`, where `own` is Claude Code's. */
export async function checkCall(
  $: EngineInterface,
  agent: Agent,
  e: Args<'tool.check'>,
  own: ToolCheckResult,
): Promise<ToolCheckResult> {
  if (agent.stop) return { decision: 'deny', reason: `relay stopped the agent: ${agent.stop}` }
  const isSearch = isSearchTool(e.tool)
  if (!isSearch && !hasPolicy(agent) && !mayLoseSecret(agent, e)) return own
  const ownOnFolder = isSearch ? await verdictOnFolder($, e) : undefined
  const question = await questionAbout($, agent, e.agentId, e)
  const answer = await ask($, 'check', { ...question, own, ownOnFolder })
  const verdict = answer.verdict ?? own
  noteCheck(agent, e, verdict, answer)
  return verdict
}

/** Keeps what `objectionToRun` has to know of the check. */
function noteCheck(
  agent: Agent,
  e: Args<'tool.check'>,
  verdict: ToolCheckResult,
  answer: CheckAnswer,
): void {
  if (!hasPolicy(agent) || e.tool_use_id === undefined) return
  agent.checked ??= new Map()
  const input = JSON.stringify(e.input)
  const earlier = agent.checked.get(e.tool_use_id)
  agent.checked.set(e.tool_use_id, {
    tool: e.tool,
    input,
    isAllowed: verdict.decision === 'allow',
    isEscalated: answer.isEscalated,
    hasPrompted: earlier?.input === input && earlier.hasPrompted,
  })
}

/** Notes a permission prompt, which does not give its call's id. Says if the policy raised it. */
export function notePrompt(agent: Agent | undefined, tool: string, input: unknown): boolean {
  const json = JSON.stringify(input)
  const calls = [...(agent?.checked?.values() ?? [])]
  const prompted = calls.findLast(
    call => call.tool === tool && call.input === json && !call.hasPrompted,
  )
  if (!prompted) return false
  prompted.hasPrompted = true
  return prompted.isEscalated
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
  e: { tool: string; tool_use_id?: string; agentId?: string },
): Promise<string | undefined> {
  if (!mayUse(agent, e.tool)) {
    return `${e.tool} is outside this agent's tool limit, so it was not run.`
  }
  if (agent.stop) return `relay stopped the agent: ${agent.stop}`
  const checked = agent.checked?.get(e.tool_use_id ?? '')
  agent.checked?.delete(e.tool_use_id ?? '')
  const hasPrompted = checked?.hasPrompted ?? false
  // At a prompt the call can be changed, so what relay allowed before it no longer counts.
  const isSettled = !hasPolicy(agent) || (checked?.isAllowed === true && !hasPrompted)
  // Here the call's arguments stand beside its name.
  const call = { tool: e.tool, input: e }
  if (isSettled && !mayLoseSecret(agent, call)) return undefined
  const question = await questionAbout($, agent, e.agentId, call)
  const cwd = await $.session.cwd()
  return (await ask($, 'before-run', { ...question, cwd, isSettled, hasPrompted })) ?? undefined
}
