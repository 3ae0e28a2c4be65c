// A relayed agent's turn, which relay records as a run. `mod_api/turn.rs` is the other half.

import type { EngineInterface, TurnCompleteInput } from 'claude-code'
import { type Agent, isRelayModel, nameOf } from './agents'
import { ask, messageOf, post } from './gateway'
import type { Address, Answers, RunDetails, Turn } from './protocol'
import { session } from './session'

/** The details go in a header, so they have to be short. */
const MAX_DESCRIPTION_LENGTH = 200

/** By agent id. A turn is `joined` if it began before this copy of the mod did. */
export const turns = new Map<string, 'under way' | 'joined' | 'over'>()

export function turnOf(id: string, agent: Agent): Turn {
  const { model = '', details, startedAt = 0 } = agent
  return { agentId: id, model, details, startedAt }
}

async function detailsOf($: EngineInterface, { identity }: Agent): Promise<RunDetails> {
  const cwd = await $.session.root()
  const sessionId = session.id || (await $.session.id())
  if (!identity) return { cwd, sessionId }
  const description = [...identity.description].slice(0, MAX_DESCRIPTION_LENGTH).join('')
  return { ...identity, description, cwd, sessionId }
}

/** A turn's first relayed request starts its run. A request between turns belongs to none. */
export async function startRun($: EngineInterface, id: string, agent: Agent): Promise<void> {
  if ((turns.get(id) ?? 'over') === 'over') return
  agent.startedAt ??= Date.now()
  agent.details ??= await detailsOf($, agent)
}

/** For a turn that an earlier copy of the mod, with its own gateway, has had so far. */
export async function joinTurn($: EngineInterface, agent: Agent, startedAt: number): Promise<void> {
  agent.details = await detailsOf($, agent)
  agent.startedAt = startedAt
  agent.gateway = ''
}

/** Has this gateway take over a turn that another began, so that its budget and denials count. */
export async function keepTurnOn(
  $: EngineInterface,
  gateway: Address,
  id: string,
  agent: Agent,
): Promise<void> {
  if (!agent.details) return
  if (agent.gateway !== undefined && agent.gateway !== gateway.token) {
    const answer = await post($, gateway, 'take-over', turnOf(id, agent))
    // It fails only without a config, and then so does every request.
    if (!answer.ok) return
    agent.denials ??= (JSON.parse(answer.text) as Answers['take-over']) ?? undefined
  }
  agent.gateway = gateway.token
}

/** Shows the notes to the user now, and keeps them for the agent's report. */
export function addNotes($: EngineInterface, agent: Agent, notes: string[]): void {
  for (const note of notes) {
    $.ui.log(`${nameOf(agent)}: ${note}`)
    agent.notes ??= []
    agent.notes.push(note)
  }
}

async function recordEnd(
  $: EngineInterface,
  id: string,
  agent: Agent,
  e: TurnCompleteInput,
): Promise<void> {
  const question = {
    turn: turnOf(id, agent),
    reason: e.reason,
    answer: agent.handedBack ?? e.answer,
    stop: agent.stop,
  }
  if (agent.denials) addNotes($, agent, [agent.denials])
  agent.details = undefined
  agent.startedAt = undefined
  agent.gateway = undefined
  agent.handedBack = undefined
  agent.denials = undefined
  // The cause may have been put right by its next turn.
  if (agent.stop) agent.isRelayed = false
  try {
    addNotes($, agent, await ask($, 'end', question))
  } catch (error) {
    addNotes($, agent, [`this run was not recorded: ${messageOf(error)}`])
  }
}

export async function endTurn(
  $: EngineInterface,
  id: string,
  agent: Agent,
  e: TurnCompleteInput,
): Promise<void> {
  turns.set(id, 'over')
  agent.checked = undefined
  agent.wasRun = undefined
  if (agent.details) {
    agent.recording = recordEnd($, id, agent, e)
    await agent.recording
    return
  }
  const hasGonePastMod = isRelayModel(agent.model) && !session.hasSeenRequest && !session.isInRun
  if (hasGonePastMod && e.reason === 'error') {
    session.isBlind = true
    agent.problem =
      'mods cannot see requests here; make the call again, and it will be a process run'
    $.ui.log(agent.problem)
  }
}

/**
 * Gives what the caller has not been told yet. In auto mode the report comes before the turn's end,
 * and otherwise after.
 */
export async function takeLinesForReport(agent: Agent): Promise<string[]> {
  // Claude Code (2.1.358) does not wait for `turn.complete`, and a headless session may exit soon
  // after the report.
  await agent.recording
  // In auto mode the report is a tool call, and an earlier call's denial may still be on its way.
  await agent.recordingDenials
  const lines: string[] = []
  if (agent.problem) lines.push(`not relayed: ${agent.problem}`)
  if (agent.denials) lines.push(agent.denials)
  lines.push(...(agent.notes ?? []))
  agent.denials = undefined
  agent.notes = undefined
  return lines
}
