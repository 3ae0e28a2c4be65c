// Keeps what the person sees up to date, for as long as there is something to see.

import type { EngineInterface } from 'claude-code'
import { agents } from './agents'
import { ask, reason } from './gateway'

export type Line = { text: string; tone: 'plain' | 'heading' | 'dim' | 'good' | 'warning' | 'bad'; isIndented?: boolean }
/** `src/inline/view.rs` has the same type. */
type View = { status?: string; notices: string[]; lines: Line[]; hasLiveRuns: boolean }

/** Late enough that the agents of one message have all started. */
const FIRST_LOOK_MS = 400
const PERIOD_MS = 1000
const NOTICE_MS = 8000
/** A process run starts only when Claude has typed its command, and the person may have to approve that. */
const LOOKS_FOR_PROCESS_RUN = 120

export const shown = { isOff: false, lines: [] as Line[] }
let status: string | undefined
let saved = ''
let isWatching = false
let looksOwed = 0
let latest: Promise<unknown> = Promise.resolve()

/** Says whether to look again. */
async function look($: EngineInterface): Promise<boolean> {
  const [session, panes] = await Promise.all([$.session.id(), $.ui.panes()])
  const hasPane = panes.length > 0
  const view = await ask<View>($, 'view', { session, isOff: shown.isOff, hasPane }).catch(error => {
    shown.lines = [{ text: reason(error), tone: 'bad' }]
  })
  if (view) shown.lines = view.lines
  if (view?.status !== status) $.ui.status((status = view?.status))
  await save($, session)
  // The gateway's own note of a fallback comes only with the next model's answer, which can take minutes.
  for (const notice of view?.notices ?? []) $.ui.toast(notice, { timeoutMs: NOTICE_MS })
  if (hasPane) $.ui.invalidate('ui.render')
  // Going on after a failure would start a gateway every second.
  return view ? hasPane || view.hasLiveRuns || [...agents.values()].some(agent => agent.details) : false
}

/** One at a time, so that an older view never replaces a newer one. */
export function refresh($: EngineInterface): Promise<boolean> {
  return (latest = latest.then(() => look($)).catch(() => false))
}

export function watch($: EngineInterface, delay = FIRST_LOOK_MS): void {
  if (isWatching) return
  isWatching = true
  $.clock.after(delay, () => {
    // An agent that starts during the look begins the next wait itself.
    isWatching = false
    void refresh($).then(goesOn => (looksOwed-- > 0 || goesOn) && watch($, PERIOD_MS))
  })
}

/** For `restore`. The session's id keeps a Claude Code that this one starts from taking it for its own. */
export async function save($: EngineInterface, session: string): Promise<void> {
  const state = shown.isOff ? `${session} off` : status ? `${session} on` : ''
  if (state !== saved) await $.env.set('RELAY_MOD_VIEW', (saved = state))
}

/** A reload of the mod must neither turn relaying back on nor leave the status entry standing. */
export async function restore($: EngineInterface): Promise<void> {
  const state = (await $.env.get('RELAY_MOD_VIEW')) ?? ''
  const [session, word] = state.split(' ')
  if (!session || session !== (await $.session.id())) return
  saved = state
  shown.isOff = word === 'off'
  $.ui.status(undefined)
  watch($)
}

export function awaitProcessRun($: EngineInterface): void {
  looksOwed = LOOKS_FOR_PROCESS_RUN
  watch($)
}
