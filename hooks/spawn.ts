// An agent's start: relay plans it, and the mod remembers what came of the plan.

import type {
  AgentSpawnInput,
  AgentSpawnResult,
  EngineInterface,
  EventResult,
  Next,
  TraceEntry,
} from 'claude-code'
import { type Agent, agents, isRelayModel, starting, workflowAgents } from './agents'
import { ask, messageOf } from './gateway'
import { agentOf } from './limits'
import type { AgentIdentity, Guards, NativePlan, Plan, RelayPlan } from './protocol'
import { addSearchToolsFor } from './search-tools'
import { session, surroundings } from './session'
import { awaitProcessRun, shown, watch } from './view'

/** The later mods that a spawn went through, and last Claude Code itself. */
type Trace = readonly TraceEntry<'agent.spawn'>[]

/** The `isolation` of each Agent call under way, by the call's id: `agent.spawn` is not told. */
export const isolations = new Map<string, string | undefined>()

/** For when relay cannot be asked: a resumed agent keeps its tools, and any has its parent's. */
function inheritedGuards(e: AgentSpawnInput, parent: Agent): Guards | undefined {
  const own = agents.get(e.resume?.agentId ?? '')?.guards
  if (!own?.limits.tools) return parent.guards
  return { ...own, limits: { tools: own.limits.tools, policy: parent.guards?.limits.policy } }
}

async function askForPlan($: EngineInterface, e: AgentSpawnInput): Promise<Plan> {
  const parent = await agentOf($, e.parentAgentId)
  const known = await surroundings($)
  const isolation = isolations.get(e.tool_use_id)
  const isMainCall = !e.parentAgentId && !e.workflow && !e.resume
  const question = {
    ...e,
    ...known,
    // A task can be megabytes long, and only a process run needs it.
    prompt: undefined,
    mainCall: isMainCall ? { ...e, isolation } : undefined,
    parent: parent.guards?.limits,
    isRemote: isolation === 'remote',
    isBlind: session.isBlind,
    isOff: shown.isOff,
  }
  try {
    return await ask($, 'plan', question)
  } catch (error) {
    // Left alone, the child of a relayed agent would inherit its model.
    const model = isRelayModel(e.parentModel) ? (e.model ?? known.sessionModel) : undefined
    return { type: 'native', model, guards: inheritedGuards(e, parent), problem: messageOf(error) }
  }
}

/** Says why an agent did not get the model that was planned for it. */
async function whyNotOn($: EngineInterface, model: string, trace: Trace): Promise<string> {
  const lastToGetIt = trace.findLast(link => link.received.model === model)
  if (lastToGetIt && lastToGetIt.tier !== 'core') {
    const problem = `the plugin "${lastToGetIt.plugin}" chose another model`
    return `${problem}; turn that plugin off to have it run on ${model}`
  }
  const settings = await $.settings.read().catch(() => undefined)
  const available = settings?.availableModels
  if (Array.isArray(available) && !available.includes(model)) {
    return `Claude Code's settings do not allow the model; add "${model}" to availableModels`
  }
  const problem = `Claude Code was asked for ${model} and chose another`
  return `${problem}; look for a setting that forces the subagents' model`
}

/** Why an agent that has started on Claude was not relayed, if it should have been. */
async function problemOf(
  $: EngineInterface,
  e: AgentSpawnInput,
  plan: NativePlan | RelayPlan,
  trace: Trace,
): Promise<string | undefined> {
  if (plan.type === 'native') return plan.problem
  return e.resume ? undefined : whyNotOn($, plan.model, trace)
}

async function remember(
  $: EngineInterface,
  e: AgentSpawnInput,
  plan: NativePlan | RelayPlan,
  started: AgentSpawnResult,
  trace: Trace,
): Promise<void> {
  const { agentId, model } = started
  if (agentId === undefined) return
  // A later mod may have made it an agent of another type.
  const lastType = trace.at(-1)?.received.subagentType ?? e.subagentType
  const subagentType = e.resume ? e.subagentType : lastType
  const identity: AgentIdentity = {
    subagentType,
    description: e.description,
    parentAgentId: e.parentAgentId,
  }
  const agent: Agent = { identity, model, guards: plan.guards }
  if (plan.type === 'relay') {
    agent.requests = plan.requests
    agent.isRelayed = model === plan.model && subagentType === e.subagentType && !e.resume
  }
  if (!isRelayModel(model)) agent.problem = await problemOf($, e, plan, trace)
  agents.set(agentId, agent)
  if (e.workflow) workflowAgents.set(subagentType, identity)

  const why = agent.problem ?? plan.remark
  if (why) $.ui.log(`${subagentType} runs on ${model}: ${why}`)
  else if (isRelayModel(model)) $.ui.log(`${subagentType} runs on ${model}`)
  if (plan.remark) watch($)
  if (plan.type === 'relay' && !e.resume) {
    // This is only for the log, so the agent does not wait for it, and a failure stops nothing.
    const reason = agent.problem ?? plan.reason
    ask($, 'started', { agentId, model, reason }).catch(() => undefined)
  }
}

/** Starts an agent as relay plans it, or refuses the call. */
export async function spawnAgent(
  $: EngineInterface,
  e: AgentSpawnInput,
  next: Next<'agent.spawn'>,
): Promise<EventResult<'agent.spawn'>> {
  const plan: Plan = session.isInRun ? { type: 'native' } : await askForPlan($, e)
  if (plan.type === 'refuse') {
    awaitProcessRun($)
    return { deny: plan.message }
  }
  await addSearchToolsFor($, plan.guards)
  // A resumed agent keeps its model.
  const spawn = plan.model && !e.resume ? { ...e, model: plan.model } : e
  const start = next(spawn).then(async started => {
    await remember($, e, plan, started, next.trace)
    return started
  })
  starting.add(start)
  return start.finally(() => starting.delete(start))
}
