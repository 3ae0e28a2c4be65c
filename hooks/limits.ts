// Finding an agent's limits, also where its spawn did not give them. `src/inline/running.rs` works them out.

import type { AgentInfo, EngineInterface } from 'claude-code'
import { type About, type Agent, agents, isRelays, starting, workflowAgents } from './agents'
import { type Plan, ask, reach, reason } from './gateway'
import { addSearchTools, namesSearchTool } from './search-tools'
import { session, surroundings } from './session'
import { joinTurn, keepTurnOn, turns } from './turns'

/** By agent id, so that events that come together share one answer. */
const recovering = new Map<string, Promise<Agent>>()

function isInTurn(listed: AgentInfo): boolean {
  return ['pending', 'running', 'waiting'].includes(listed.status)
}

async function listingOf($: EngineInterface, id: string): Promise<AgentInfo | undefined> {
  return (await $.agent.list()).find(listed => listed.id === id)
}

/** Has relay work the limits out. If it cannot, a relayed agent is stopped, and one of Claude's keeps its parent's. */
async function establish($: EngineInterface, agent: Agent, isRelayed: boolean): Promise<void> {
  const parent = await agentOf($, agent.about?.parentAgentId)
  const inherited: Plan = { tools: parent.tools, bounds: parent.bounds }
  const around = await surroundings($)
  const cwd = agent.cwd ?? around.cwd
  const running = { ...around, cwd, subagentType: agent.about?.subagentType, isRelayed, parent: inherited }
  const plan = await ask<Plan>($, 'limits', running).catch((error): Plan => ({ ...inherited, problem: reason(error) }))
  if (namesSearchTool(plan.tools)) await addSearchTools($)
  agent.tools = plan.tools
  agent.bounds = plan.bounds
  agent.terms = plan.terms
  agent.native ??= plan.native
  agent.isRelayed = isRelayed
  agent.stop = parent.stop
  if (isRelayed && plan.problem) {
    agent.stop = `its limits cannot be established: ${plan.problem}. Once that is put right, SendMessage continues it`
    $.ui.log(`${agent.about?.subagentType ?? 'an agent'} is stopped: ${agent.stop}`)
  }
}

/** For an agent whose spawn this copy of the mod did not see. */
async function recover($: EngineInterface, id: string, type: string | undefined): Promise<Agent> {
  const listed = await listingOf($, id)
  const agent: Agent = { model: listed?.model, cwd: listed?.cwd }
  let isRelayed = isRelays(listed?.model)
  if (listed) {
    agent.about = { subagentType: listed.type, description: listed.description, parentAgentId: listed.parentId }
  } else {
    // Claude Code (2.1.358) does not list a workflow's agents.
    const recalled = await ask<About | null>($, 'recall', id).catch(() => null)
    isRelayed = recalled !== null
    agent.about = recalled ?? (type ? (workflowAgents.get(type) ?? { subagentType: type, description: '' }) : undefined)
  }
  await establish($, agent, isRelayed)
  if (!turns.has(id) && (!listed || isInTurn(listed))) turns.set(id, 'joined')
  if (isRelayed && turns.get(id) === 'joined') await joinTurn($, agent, listed?.startTime ?? 0)
  // It may have been resumed meanwhile.
  if (!agents.has(id)) agents.set(id, agent)
  return agents.get(id) ?? agent
}

/** The agent, with its limits. The main conversation has none. */
export async function agentOf($: EngineInterface, id: string | undefined, type?: string): Promise<Agent> {
  if (id === undefined || session.isInRun) return {}
  if (!agents.has(id)) await Promise.allSettled(starting)
  const known = agents.get(id)
  if (known) return known
  const recovered = recovering.get(id) ?? recover($, id, type).finally(() => recovering.delete(id))
  recovering.set(id, recovered)
  return recovered
}

/** For an agent that is about to send a request to `model`, however it came by that model. */
export async function relayedAgentOf($: EngineInterface, id: string, model: string): Promise<Agent> {
  const agent = await agentOf($, id)
  if (!isRelays(agent.model)) agent.model = model
  if (!agent.isRelayed) {
    const listed = await listingOf($, id)
    agent.cwd ??= listed?.cwd
    if (agent.about) agent.about.parentAgentId ??= listed?.parentId
    await establish($, agent, true)
  }
  return agent
}

/** After a reload of the mod, takes its agents' runs over while the old gateway still waits for that. */
export async function recoverAgents($: EngineInterface): Promise<void> {
  const relayed = (await $.agent.list()).filter(listed => isRelays(listed.model) && isInTurn(listed))
  const recoveries = relayed.map(async ({ id }): Promise<void> => {
    const agent = await agentOf($, id)
    await reach($, gateway => keepTurnOn($, gateway, id, agent))
  })
  await Promise.all(recoveries)
}
