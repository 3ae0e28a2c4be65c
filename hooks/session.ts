// What the mod knows of the session that it runs in.

import type { EngineInterface } from 'claude-code'

/** What relay has to know of the session to work out an agent's limits. */
type Surroundings = { sessionId: string; cwd: string; sessionModel: string; permissions: unknown }

export const session = {
  id: '',
  /** In a process run's worker, every request goes to a gateway already. */
  isInRun: false,
  /** Under an organization's guard, Claude Code does not show its requests to a user's mod. */
  isBlind: false,
  hasSeenRequest: false,
}

/** Tells the PreToolUse hook to leave this session's Agent calls to the mod. */
export async function claimSession($: EngineInterface, id: string): Promise<void> {
  session.id = id
  await $.env.set('RELAY_MOD_SESSION', id)
}

export async function surroundings($: EngineInterface): Promise<Surroundings> {
  const [cwd, sessionModel, permissions] = await Promise.all([
    $.session.cwd(),
    $.session.model(),
    $.settings.read({ key: 'permissions' }),
  ])
  return { sessionId: session.id, cwd, sessionModel, permissions }
}
