// An agent's start: relay plans it, and the mod remembers what came of the plan.

import type { AgentSpawnInput, AgentSpawnResult, EngineInterface, TraceEntry } from 'claude-code'
import { type About, type Agent, agents, isRelays, workflowAgents } from './agents'
import { type Plan, ask, reason } from './gateway'
import { agentOf } from './limits'
import { session, surroundings } from './session'
import { shown, watch } from './view'

/** The later mods that a spawn went through, and last Claude Code itself. */
type Trace = readonly TraceEntry<'agent.spawn'>[]

/** By the call's id: `agent.spawn` is not told. */
export const isolations = new Map<string, string | undefined>()

export async function decide($: EngineInterface, e: AgentSpawnInput): Promise<Plan> {
  const { tools, bounds } = await agentOf($, e.parentAgentId)
  const around = await surroundings($)
  const isolation = isolations.get(e.tool_use_id)
  const mainCall = e.parentAgentId || e.workflow || e.resume ? undefined : { ...e, session: session.id, isolation }
  const known = { ...around, parent: { tools, bounds }, isRemote: isolation === 'remote', mainCall }
  const switches = { isBlind: session.isBlind, isOff: shown.isOff }
  return ask<Plan>($, 'plan', { ...e, prompt: '', ...known, ...switches }).catch(error => ({
    model: isRelays(e.parentModel) ? (e.model ?? around.sessionModel) : undefined,
    tools: agents.get(e.resume?.agentId ?? '')?.tools ?? tools,
    bounds,
    problem: reason(error),
  }))
}

/** Says why an agent did not get the model that was planned for it. */
async function whyNotOn($: EngineInterface, model: string, trace: Trace): Promise<string> {
  const lastToGetIt = trace.findLast(link => link.received.model === model)
  if (lastToGetIt && lastToGetIt.tier !== 'core') {
    return `the plugin "${lastToGetIt.plugin}" chose another model; turn that plugin off to have it run on ${model}`
  }
  const settings = await $.settings.read().catch(() => undefined)
  const available = settings?.availableModels
  if (Array.isArray(available) && !available.includes(model)) {
    return `Claude Code's settings do not allow the model; add "${model}" to availableModels`
  }
  return `Claude Code was asked for ${model} and chose another; look for a setting that forces the subagents' model`
}

export async function remember(
  $: EngineInterface,
  e: AgentSpawnInput,
  plan: Plan,
  started: AgentSpawnResult,
  trace: Trace,
): Promise<AgentSpawnResult> {
  if (started.agentId === undefined) return started
  // A later mod may have made it an agent of another type.
  const subagentType = e.resume ? e.subagentType : (trace.at(-1)?.received.subagentType ?? e.subagentType)
  const about: About = { subagentType, description: e.description, parentAgentId: e.parentAgentId }
  const agent: Agent = { ...plan, model: started.model, about }
  const isAsPlanned = started.model === plan.model && subagentType === e.subagentType && !e.resume
  agent.isRelayed = isRelays(started.model) && isAsPlanned && !plan.problem
  if (isRelays(started.model)) agent.problem = undefined
  else if (plan.model && isRelays(plan.model) && !e.resume) agent.problem = await whyNotOn($, plan.model, trace)
  agents.set(started.agentId, agent)
  if (e.workflow) workflowAgents.set(subagentType, about)
  const why = agent.problem ?? agent.remark
  if (why || isRelays(started.model)) $.ui.log(`${subagentType} runs on ${started.model}${why ? `: ${why}` : ''}`)
  if (agent.remark) watch($)
  return started
}
