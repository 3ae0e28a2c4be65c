// Keeps what the person sees up to date, for as long as there is something to see.

import type { EngineInterface } from 'claude-code'
import { agents } from './agents'
import { ask, messageOf } from './gateway'
import type { Line, View } from './protocol'

/** Late enough that the agents of one message have all started. */
const FIRST_UPDATE_MS = 400
const UPDATE_INTERVAL_MS = 1000
const NOTICE_MS = 8000
/** A process run starts only when Claude has typed its command, which may need approval. */
const UPDATES_FOR_PROCESS_RUN = 120

export const shown: { isOff: boolean; lines: Line[] } = { isOff: false, lines: [] }
let status: string | undefined
/** What `RELAY_MOD_VIEW` holds. */
let saved = ''
let isUpdateDue = false
/** How many more updates to make even if nothing runs. */
let updatesOwed = 0
let lastUpdate: Promise<boolean> = Promise.resolve(false)

/** Draws what relay has to show. Says whether there is a reason to do so again. */
async function update($: EngineInterface): Promise<boolean> {
  const [session, panes] = await Promise.all([$.session.id(), $.ui.panes()])
  const hasPane = panes.length > 0
  let view: View | undefined
  try {
    view = await ask($, 'view', { session, isOff: shown.isOff, hasPane })
    shown.lines = view.lines
  } catch (error) {
    shown.lines = [{ text: messageOf(error), tone: 'bad' }]
  }
  if (view?.status !== status) {
    status = view?.status
    $.ui.status(status)
  }
  await saveView($, session)
  // The gateway's own note of a fallback comes with the next model's answer, maybe minutes later.
  for (const notice of view?.notices ?? []) $.ui.toast(notice, { timeoutMs: NOTICE_MS })
  if (hasPane) $.ui.invalidate('ui.render')
  // Going on after a failure would start a gateway every second.
  if (!view) return false
  return hasPane || view.hasLiveRuns || [...agents.values()].some(agent => agent.details)
}

/** Updates one at a time, so that an older view never replaces a newer one. */
export function refresh($: EngineInterface): Promise<boolean> {
  lastUpdate = lastUpdate.then(() => update($)).catch(() => false)
  return lastUpdate
}

async function refreshAndGoOn($: EngineInterface): Promise<void> {
  // An agent that starts during the update begins the next wait itself.
  isUpdateDue = false
  const hasMoreToShow = await refresh($)
  if (hasMoreToShow || updatesOwed > 0) watch($, UPDATE_INTERVAL_MS)
  updatesOwed = Math.max(0, updatesOwed - 1)
}

/** Starts the updates, unless they are going on already. */
export function watch($: EngineInterface, delay: number = FIRST_UPDATE_MS): void {
  if (isUpdateDue) return
  isUpdateDue = true
  $.clock.after(delay, () => void refreshAndGoOn($))
}

/** For `restoreView`. The id keeps a Claude Code that this one starts from taking it as its own. */
export async function saveView($: EngineInterface, session: string): Promise<void> {
  let state = ''
  if (shown.isOff) state = `${session} off`
  else if (status) state = `${session} on`
  if (state === saved) return
  saved = state
  await $.env.set('RELAY_MOD_VIEW', state)
}

/** A reload of the mod must neither turn relaying back on nor leave the status entry standing. */
export async function restoreView($: EngineInterface): Promise<void> {
  const state = (await $.env.get('RELAY_MOD_VIEW')) ?? ''
  const [session, word] = state.split(' ')
  if (!session || session !== (await $.session.id())) return
  saved = state
  shown.isOff = word === 'off'
  $.ui.status(undefined)
  watch($)
}

export function awaitProcessRun($: EngineInterface): void {
  updatesOwed = UPDATES_FOR_PROCESS_RUN
  watch($)
}
