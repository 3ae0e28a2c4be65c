// A relayed agent's turn, which relay records as a run. `src/inline/turn.rs` is the other half.

import type { EngineInterface, TurnCompleteInput } from 'claude-code'
import type { Agent } from './agents'
import { type Address, ask, post, reason } from './gateway'
import { session } from './session'

/** `src/inline/turn.rs` has the same type. */
type Turn = { agentId: string; model: string; details: string; startedAt: number }

/** By agent id. A turn is `joined` if it began before this copy of the mod did. */
export const turns = new Map<string, 'under way' | 'joined' | 'over'>()

export function turnOf(id: string, agent: Agent): Turn {
  return { agentId: id, model: agent.model ?? '', details: agent.details ?? '', startedAt: agent.startedAt ?? 0 }
}

/** The details for the run's record, as JSON that fits in a header. */
async function describe($: EngineInterface, agent: Agent): Promise<string> {
  const cwd = await $.session.root()
  const description = agent.about && [...agent.about.description].slice(0, 200).join('')
  const json = JSON.stringify({ ...agent.about, description, cwd, sessionId: session.id || (await $.session.id()) })
  return json.replace(/[^ -~]/g, unit => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/** Gives the details of the run that a request belongs to. A request between turns belongs to none. */
export async function detailsOf($: EngineInterface, id: string, agent: Agent): Promise<string | undefined> {
  if ((turns.get(id) ?? 'over') === 'over') return undefined
  agent.startedAt ??= Date.now()
  return (agent.details ??= await describe($, agent))
}

/** For a turn that an earlier copy of the mod, with its own gateway, has had so far. */
export async function joinTurn($: EngineInterface, agent: Agent, startedAt: number): Promise<void> {
  agent.details = await describe($, agent)
  agent.startedAt = startedAt
  agent.gateway = ''
}

/** Has this gateway take the turn over if another began it, so that its budget and its denials still count. */
export async function keepTurnOn($: EngineInterface, gateway: Address, id: string, agent: Agent): Promise<void> {
  if (!agent.details) return
  if (agent.gateway !== undefined && agent.gateway !== gateway.token) {
    const answer = await post($, gateway, 'take-over', turnOf(id, agent))
    // It fails only without a config, and then so does every request.
    if (!answer.ok) return
    agent.denials ??= (JSON.parse(answer.text) as string | null) ?? undefined
  }
  agent.gateway = gateway.token
}

export function tell($: EngineInterface, agent: Agent, notes: string[]): void {
  for (const note of notes) $.ui.log(`${agent.about?.subagentType ?? 'an agent'}: ${note}`)
  agent.notes = [...(agent.notes ?? []), ...notes]
}

export async function endTurn($: EngineInterface, id: string, agent: Agent, e: TurnCompleteInput): Promise<void> {
  turns.set(id, 'over')
  agent.checked = undefined
  agent.wasRun = undefined
  if (!agent.details) return
  const turn = turnOf(id, agent)
  const end = { reason: e.reason, answer: agent.handedBack ?? e.answer, stop: agent.stop }
  if (agent.denials) tell($, agent, [agent.denials])
  agent.details = undefined
  agent.startedAt = undefined
  agent.gateway = undefined
  agent.handedBack = undefined
  agent.denials = undefined
  // The cause may have been put right by its next turn.
  if (agent.stop) agent.isRelayed = false
  agent.recording = ask<string[]>($, 'end', [turn, end])
    .catch(error => [`this run was not recorded: ${reason(error)}`])
    .then(notes => tell($, agent, notes))
  await agent.recording
}

/** What the caller has not been told yet. In auto mode the report comes before the turn's end, and otherwise after. */
export async function linesForReport(agent: Agent): Promise<string[]> {
  // Claude Code (2.1.358) does not wait for `turn.complete`, and a headless session may exit soon after the report.
  await agent.recording
  const problem = agent.problem ? [`not relayed: ${agent.problem}`] : []
  const denials = agent.denials ? [agent.denials] : []
  agent.denials = undefined
  return [...problem, ...denials, ...(agent.notes?.splice(0) ?? [])]
}
