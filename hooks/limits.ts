// Finding an agent's limits, also where its spawn did not give them. `mod_api/running.rs` works
// them out.

import type { AgentInfo, EngineInterface } from 'claude-code'
import { type Agent, agents, isRelayModel, nameOf, starting, workflowAgents } from './agents'
import { ask, messageOf, withGateway } from './gateway'
import type { AgentIdentity, FoundLimits } from './protocol'
import { addSearchToolsFor } from './search-tools'
import { session, surroundings } from './session'
import { joinTurn, keepTurnOn, turns } from './turns'

/** By agent id, so that events that come together share one answer. */
const recovering = new Map<string, Promise<Agent>>()

function isInTurn(listed: AgentInfo): boolean {
  return ['pending', 'running', 'waiting'].includes(listed.status)
}

async function listingOf($: EngineInterface, id: string): Promise<AgentInfo | undefined> {
  const listing = await $.agent.list()
  return listing.find(listed => listed.id === id)
}

/** If relay cannot find the limits, a relayed agent stops, and one on Claude keeps its parent's. */
async function findLimits(
  $: EngineInterface,
  id: string,
  agent: Agent,
  isRelayed: boolean,
): Promise<void> {
  const parent = await agentOf($, agent.identity?.parentAgentId)
  const known = await surroundings($)
  const question = {
    ...known,
    agentId: id,
    cwd: agent.cwd ?? known.cwd,
    subagentType: agent.identity?.subagentType,
    isRelayed,
    parent: parent.guards?.limits,
  }
  const found = await ask($, 'limits', question).catch(
    (error: unknown): FoundLimits => ({
      type: 'failed',
      guards: parent.guards,
      problem: messageOf(error),
    }),
  )
  await addSearchToolsFor($, found.guards)
  agent.guards = found.guards
  agent.isRelayed = isRelayed
  agent.stop = parent.stop
  if (found.type === 'found') {
    // Only the spawn knew which of Claude's models the call asked for.
    const nativeModel = agent.requests?.nativeModel ?? found.requests.nativeModel
    agent.requests = { ...found.requests, nativeModel }
  } else if (isRelayed) {
    agent.stop =
      `its limits cannot be established: ${found.problem}. ` +
      'Once that is put right, SendMessage continues it'
    $.ui.log(`${nameOf(agent)} is stopped: ${agent.stop}`)
  }
}

/** All that is known of an unlisted agent that has never been relayed. */
function identityOfType(type: string | undefined): AgentIdentity | undefined {
  if (!type) return undefined
  return workflowAgents.get(type) ?? { subagentType: type, description: '' }
}

/** For an agent whose spawn this copy of the mod did not see. */
async function recover($: EngineInterface, id: string, type: string | undefined): Promise<Agent> {
  const listed = await listingOf($, id)
  const agent: Agent = { model: listed?.model, cwd: listed?.cwd }
  let isRelayed = isRelayModel(listed?.model)
  if (listed) {
    agent.identity = {
      subagentType: listed.type,
      description: listed.description,
      parentAgentId: listed.parentId,
    }
  } else {
    // Claude Code (2.1.358) does not list a workflow's agents.
    const recalled = await ask($, 'recall', { agentId: id }).catch(() => null)
    isRelayed = recalled !== null
    agent.identity = recalled ?? identityOfType(type)
  }
  await findLimits($, id, agent, isRelayed)
  if (!turns.has(id) && (!listed || isInTurn(listed))) turns.set(id, 'joined')
  if (isRelayed && turns.get(id) === 'joined') await joinTurn($, agent, listed?.startTime ?? 0)
  // It may have been resumed meanwhile.
  if (!agents.has(id)) agents.set(id, agent)
  return agents.get(id) ?? agent
}

/** The agent, with its limits. The main conversation has none. */
export async function agentOf(
  $: EngineInterface,
  id: string | undefined,
  type?: string,
): Promise<Agent> {
  if (id === undefined || session.isInRun) return {}
  if (!agents.has(id)) await Promise.allSettled(starting)
  const known = agents.get(id)
  if (known) return known
  const recovered = recovering.get(id) ?? recover($, id, type).finally(() => recovering.delete(id))
  recovering.set(id, recovered)
  return recovered
}

/** For an agent that is about to send a request to `model`, however it came by that model. */
export async function relayedAgentOf(
  $: EngineInterface,
  id: string,
  model: string,
): Promise<Agent> {
  const agent = await agentOf($, id)
  if (!isRelayModel(agent.model)) agent.model = model
  if (!agent.isRelayed) {
    const listed = await listingOf($, id)
    agent.cwd ??= listed?.cwd
    if (agent.identity) agent.identity.parentAgentId ??= listed?.parentId
    await findLimits($, id, agent, true)
  }
  return agent
}

/** After a reload of the mod, takes its agents' runs over while the old gateway waits for that. */
export async function recoverAgents($: EngineInterface): Promise<void> {
  const listing = await $.agent.list()
  const relayed = listing.filter(listed => isRelayModel(listed.model) && isInTurn(listed))
  const recoveries = relayed.map(async ({ id }): Promise<void> => {
    const agent = await agentOf($, id)
    await withGateway($, gateway => keepTurnOn($, gateway, id, agent))
  })
  await Promise.all(recoveries)
}
