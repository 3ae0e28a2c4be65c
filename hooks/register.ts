// The mod. A subagent stays Claude Code's own, and only its model requests go to relay.
//
// This file has every hook. A mod's hooks on one event nest in order, the first outermost.

import type { On, Register } from 'claude-code'
import { agents } from './agents'
import { checkCall, isAllowedByMod, mayUse, notePrompt, objectionToRun, withhold } from './calls'
import { noteError, noteRun } from './denials'
import { findBinary, messageOf, warmUp } from './gateway'
import { agentOf, recoverAgents } from './limits'
import { modelsThatMayGoNative, stepOrGoNative } from './native'
import { COMMAND, PANE, drawPane, runCommand } from './pane'
import { failure, relayModelOf, routeRequest } from './requests'
import { SEARCH_TOOL_NAMES, addSearchTools, isSearchTool, search } from './search-tools'
import { claimSession, session } from './session'
import { isolations, spawnAgent } from './spawn'
import { endTurn, takeLinesForReport, turns } from './turns'
import { restoreView, saveView } from './view'

const UNCHECKED = "task-relay could not check this against the user's policy."

const SUBAGENT = { agentId: /./ }
/** This keeps the main conversation's requests from ever reaching the mod's code. */
const SUBAGENT_REQUEST = { init: { headers: { 'x-claude-code-agent-id': /./ } } }
const SEARCH = { tool: SEARCH_TOOL_NAMES }
/** The result of a subagent's call that was denied or failed. Other results never reach the mod. */
const FAILED_CALL = {
  ...SUBAGENT,
  door: 'tool-result',
  message: { content: { is_error: true } },
} as const

function hookSession(on: On): void {
  on('session.start', async ($, e, next) => {
    const listing = modelsThatMayGoNative($)
    void findBinary($)
    void restoreView($)
    $.command.register(COMMAND).catch((error: unknown) => {
      $.ui.log(`there is no /${COMMAND.name}: ${messageOf(error)}`)
    })
    const [path, run] = await Promise.all([$.env.get('PATH'), $.env.get('RELAY_RUN')])
    session.isInRun = Boolean(run)
    await $.env.set('PATH', `${path ?? ''}:${$.plugin.root}/plugin/bin`)
    await claimSession($, await $.session.id())
    // What fails here is done again when each agent next acts.
    recoverAgents($).catch(() => undefined)
    hookSteps(on, await listing)
    return next(e)
  })

  // The id changes with `/clear` and `/resume`.
  on('classic.SessionStart', async ($, e, next) => {
    void saveView($, e.session_id)
    await claimSession($, e.session_id)
    return next(e)
  })

  on('command.run', { command: COMMAND.name }, ($, e) => runCommand($, e.args))
  on('ui.render', { component: 'Pane', requestId: PANE }, ($, e) => drawPane($, e))
}

/** Claude Code (2.1.358) takes no more hooks once `session.start` has ended. */
function hookSteps(on: On, models: (string | RegExp)[]): void {
  if (models.length === 0) return
  on('turn.step', { ...SUBAGENT, model: models }, async function* ($, e, next) {
    return yield* stepOrGoNative($, e, next)
  })
}

function hookSpawns(on: On): void {
  on('tool.offer', { tool: ['Agent', 'Workflow'], for: 'call' }, async ($, e, next) => {
    if (!session.isInRun) warmUp($)
    // A workflow's agents get only the tools that existed when it began.
    if (e.tool === 'Workflow') await addSearchTools($)
    return next(e)
  })

  on('tool.call', { tool: 'Agent', isolation: ['worktree', 'remote'] }, (_$, e, next) => {
    isolations.set(e.tool_use_id, e.isolation)
    return next(e).finally(() => isolations.delete(e.tool_use_id))
  })

  on('agent.spawn', ($, e, next) => spawnAgent($, e, next))
}

function hookRequests(on: On): void {
  on('http.fetch', SUBAGENT_REQUEST, ($, e, next) => routeRequest($, e, next)).catch(
    (_$, e, next) => {
      // Left alone, a request that has not been sent yet would go to Anthropic.
      if (next.called || relayModelOf(e) === undefined) return next(e)
      const cause = next.error.message ?? 'it took too long'
      return failure(`task-relay could not send the request: ${cause}`)
    },
  )
}

function hookCalls(on: On): void {
  // The gateway keeps the tools beyond an agent's limit off its list, but a model can call any.
  on('tool.offer', { ...SUBAGENT, for: 'call' }, async ($, e, next) => {
    const agent = await agentOf($, e.agentId, e.subagentType)
    return mayUse(agent, e.tool) ? next(e) : withhold($, e)
  }).catch((_$, e, next) => (next.called ? next(e) : { isOffered: false }))

  on('tool.check', SUBAGENT, async ($, e, next) => {
    // A search has a hook of its own.
    if (isSearchTool(e.tool)) return next(e)
    const agent = await agentOf($, e.agentId)
    return checkCall($, agent, e, await next(e))
  }).catch(() => ({ decision: 'deny', reason: UNCHECKED }))

  // What the policy puts to the person is not another mod's to allow.
  on('classic.PermissionRequest', { agent_id: /./ }, async (_$, e, next) => {
    const isEscalated = notePrompt(agents.get(e.agent_id ?? ''), e.tool_name, e.tool_input)
    const answer = await next(e)
    return isEscalated && isAllowedByMod(answer, next.trace) ? {} : answer
  })

  // Another mod can overrule `tool.offer` and `tool.check`, but every tool that runs comes by here.
  on('tool.run', SUBAGENT, async ($, e, next) => {
    const agent = await agentOf($, e.agentId)
    const objection = await objectionToRun($, agent, e).catch(() => UNCHECKED)
    noteRun(agent, e.tool_use_id, objection === undefined)
    return objection === undefined ? next(e) : { deny: objection }
  }).catch((_$, e, next) => (next.called ? next(e) : { deny: UNCHECKED }))

  // For a tool that began to run before the mod was reloaded.
  on('classic.PostToolUseFailure', { agent_id: /./ }, async ($, e, next) => {
    noteRun(await agentOf($, e.agent_id), e.tool_use_id, true)
    return next(e)
  })

  on('session.append', FAILED_CALL, async ($, e, next) => {
    const agent = await agentOf($, e.agentId)
    const noting = noteError($, agent, e)
    agent.recordingDenials = Promise.allSettled([agent.recordingDenials, noting])
    await noting
    return next(e)
  })
}

/** These come after `hookCalls`, so that its `tool.run` guards a search too. */
function hookSearches(on: On): void {
  on('tool.offer', SEARCH, async ($, e, next) => {
    const agent = await agentOf($, e.agentId, e.subagentType)
    return mayUse(agent, e.tool) ? next(e) : { isOffered: false }
  })

  on('tool.check', SEARCH, async ($, e, next) => {
    const agent = await agentOf($, e.agentId)
    return checkCall($, agent, e, await next(e))
  }).catch(() => ({ decision: 'deny', reason: UNCHECKED }))

  on('tool.run', SEARCH, async ($, e) => {
    const agent = await agentOf($, e.agentId)
    return search($, agent, e).catch((error: unknown) => ({ deny: messageOf(error) }))
  })
}

function hookTurns(on: On): void {
  on('turn.start', SUBAGENT, (_$, e, next) => {
    turns.set(e.agentId ?? '', 'under way')
    return next(e)
  })

  on('turn.complete', SUBAGENT, async ($, e, next) => {
    const id = e.agentId ?? ''
    if (!turns.has(id)) turns.set(id, 'joined')
    await endTurn($, id, await agentOf($, id), e)
    return next(e)
  })

  on('agent.report', async (_$, e, next) => {
    const report = await next(e)
    const agent = agents.get(e.agentId)
    if (!agent) return report
    if (agent.details) agent.handedBack = e.text
    const lines = await takeLinesForReport(agent)
    if (lines.length === 0 || report.text === undefined) return report
    const added = lines.map(line => `[relay] ${line}`).join('\n')
    return { text: `${report.text}\n\n${added}` }
  })
}

export const register: Register = on => {
  hookSession(on)
  hookSpawns(on)
  hookRequests(on)
  hookCalls(on)
  hookSearches(on)
  hookTurns(on)
}
