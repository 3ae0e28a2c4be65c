// The mod. A subagent stays Claude Code's own; only its model requests go to relay, which makes every decision.

import type { Register, TurnStepChunk } from 'claude-code'
import { agents, allows, isRelays, starting } from './agents'
import { noteError, noteRun } from './denials'
import { addressed, findBinary, reach, reason, warmUp } from './gateway'
import { agentOf, recoverAgents, relayedAgentOf } from './limits'
import { COMMAND, PANE, drawPane, runCommand } from './pane'
import { checkCall, isAllowedByMod, lossOfSecret, notePrompt, objectionToRun, rulingOn } from './policy'
import { failure, gatewayDown, headersFor, relayedModelOf } from './requests'
import { addSearchTools, namesSearchTool, search } from './search-tools'
import { claim, session } from './session'
import { decide, isolations, remember } from './spawn'
import { endTurn, keepTurnOn, linesForReport, tell, turns } from './turns'
import { awaitProcessRun, restore, save, watch } from './view'

const SUBAGENT = { agentId: /./ }
/** A list: with a pattern, Claude Code (2.1.358) puts every tool to the mod, which costs each agent 4 ms. */
const SEARCH = { tool: ['mcp__task-relay__Glob', 'mcp__task-relay__Grep'] } as const
/** The result of a subagent's call that was denied or failed. Other results never reach the mod. */
const FAILED_CALL = { ...SUBAGENT, door: 'tool-result', message: { content: { is_error: true } } } as const
const UNCHECKED = "task-relay could not check this against the user's policy."
/** Marks an agent whose chain has `native`. Watching a step costs 0.14 ms for each piece of its answer (2.1.358). */
const THEN_NATIVE = /^relay\/.*\+native$/

export const register: Register = on => {
  on('session.start', async ($, e, next) => {
    void findBinary($)
    void restore($)
    $.command.register(COMMAND).catch(error => $.ui.log(`there is no /${COMMAND.name}: ${reason(error)}`))
    const [path, run] = await Promise.all([$.env.get('PATH'), $.env.get('RELAY_RUN')])
    session.isInRun = Boolean(run)
    await $.env.set('PATH', `${path ?? ''}:${$.plugin.root}/plugin/bin`)
    await claim($, await $.session.id())
    // What fails here is done again when each agent next acts.
    recoverAgents($).catch(() => undefined)
    return next(e)
  })

  // The id changes with `/clear` and `/resume`.
  on('classic.SessionStart', async ($, e, next) => {
    void save($, e.session_id)
    await claim($, e.session_id)
    return next(e)
  })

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

  on('agent.spawn', async ($, e, next) => {
    const plan = session.isInRun ? {} : await decide($, e)
    if (plan.refusal) {
      awaitProcessRun($)
      return { deny: plan.refusal }
    }
    if (namesSearchTool(plan.tools)) await addSearchTools($)
    const spawn = plan.model && !e.resume ? { ...e, model: plan.model } : e
    const start = next(spawn).then(started => remember($, e, plan, started, next.trace))
    starting.add(start)
    return start.finally(() => starting.delete(start))
  })

  on('turn.start', SUBAGENT, (_$, e, next) => {
    turns.set(e.agentId ?? '', 'under way')
    return next(e)
  })

  // The matcher keeps the main conversation's requests from ever reaching the mod.
  on('http.fetch', { init: { headers: { 'x-claude-code-agent-id': /./ } } }, async ($, e, next) => {
    session.hasSeenRequest = true
    const body = e.init?.body
    if (typeof body !== 'string' || session.isInRun) return next(e)
    const relayedModel = relayedModelOf(body)
    if (relayedModel === undefined) return next(e)
    const id = e.init?.headers?.['x-claude-code-agent-id'] ?? ''
    const agent = await relayedAgentOf($, id, relayedModel)
    const headers = await headersFor($, id, agent)
    if (agent.stop) return failure(`relay stopped the agent: ${agent.stop}`)
    const path = e.url.includes('/count_tokens') ? '/v1/messages/count_tokens' : '/v1/messages'
    const answering = reach(
      $,
      async gateway => {
        await keepTurnOn($, gateway, id, agent)
        return next({ url: gateway.url + path, init: addressed(gateway, body, headers) })
      },
      next.signal,
    ).catch(gatewayDown)
    watch($)
    const answer = await answering
    const said = answer.value?.headers ?? {}
    tell($, agent, JSON.parse(said['x-relay-notes'] ?? '[]') as string[])
    agent.isSentBack = 'x-relay-native' in said
    if (!agent.isSentBack || (said['x-relay-native'] === 'step' && THEN_NATIVE.test(agent.model ?? ''))) return answer
    // What the hook below does not see, such as a compaction, has to be sent back from here.
    const model = JSON.stringify(await $.session.model())
    return next({ ...e, init: { ...e.init, body: body.replace(/"relay\/[^"]*"/, model) } })
  }).catch((_$, e, next) => {
    // Left alone, a request that has not been sent yet would go to Anthropic.
    const isUnsent = !next.called && typeof e.init?.body === 'string' && relayedModelOf(e.init.body) !== undefined
    if (!isUnsent) return next(e)
    return failure(`task-relay could not send the request: ${next.error.message ?? 'it took too long'}`)
  })

  // For `native`, Claude Code builds the step's request anew for its own model, and sends it with its own login.
  on('turn.step', { ...SUBAGENT, model: THEN_NATIVE }, async function* ($, e, next) {
    const [agent, step, held] = [await agentOf($, e.agentId), next(e), [] as TurnStepChunk[]]
    for await (const chunk of step) {
      if (agent.isSentBack) held.push(chunk)
      else yield chunk
    }
    const result = await step.result
    if (agent.isSentBack && result.stopReason === null) return yield* next({ ...e, model: agent.native ?? e.model })
    yield* held
    return result
  })

  // This holds an agent to its limit at each call. The gateway keeps the other tools off its list.
  on('tool.offer', { ...SUBAGENT, for: 'call' }, async ($, e, next) =>
    allows(await agentOf($, e.agentId, e.subagentType), e.tool) ? next(e) : { isOffered: false },
  ).catch((_$, e, next) => (next.called ? next(e) : { isOffered: false }))
  on('tool.offer', SEARCH, async ($, e, next) =>
    allows(await agentOf($, e.agentId, e.subagentType), e.tool) ? next(e) : { isOffered: false },
  )

  on('tool.check', SUBAGENT, async ($, e, next) => {
    const agent = await agentOf($, e.agentId)
    const call = { tool: e.tool, input: e.input }
    const loss = await lossOfSecret($, agent, call)
    if (loss !== undefined) return { decision: 'deny', reason: loss }
    const ruled = await rulingOn($, agent, call)
    return checkCall(agent, e, await next(e), ruled)
  }).catch(() => ({ decision: 'deny', reason: UNCHECKED }))

  // What the policy puts to the person is not another mod's to allow.
  on('classic.PermissionRequest', { agent_id: /./ }, async (_$, e, next) => {
    const isEscalated = notePrompt(agents.get(e.agent_id ?? ''), e.tool_name, e.tool_input)
    const answer = await next(e)
    return isEscalated && isAllowedByMod(answer, next.trace) ? {} : answer
  })

  // Another mod can overrule `tool.offer` and `tool.check`, but no tool runs without coming through here.
  on('tool.run', SUBAGENT, async ($, e, next) => {
    const agent = await agentOf($, e.agentId)
    const objection = await objectionToRun($, agent, e).catch(() => UNCHECKED)
    noteRun(agent, e.tool_use_id, objection === undefined)
    return objection === undefined ? next(e) : { deny: objection }
  }).catch((_$, e, next) => (next.called ? next(e) : { deny: UNCHECKED }))

  // A search needs the permission that reading its folder needs, unless the user has a rule for the tool itself.
  on('tool.check', SEARCH, async ($, e, next) => {
    const [own, { path }] = [await next(e), e.input as { path?: string }]
    return own.decision === 'deny' || own.rule ? own : $.tool.check({ tool: 'Read', input: { file_path: path || '.' } })
  }).catch(() => ({ decision: 'deny' }))
  on('tool.run', SEARCH, async ($, e) =>
    search($, await agentOf($, e.agentId), e).catch(error => ({ deny: reason(error) })),
  )

  // For a tool that began to run before the mod was reloaded.
  on('classic.PostToolUseFailure', { agent_id: /./ }, async ($, e, next) => {
    noteRun(await agentOf($, e.agent_id), e.tool_use_id, true)
    return next(e)
  })

  on('session.append', FAILED_CALL, async ($, e, next) => {
    await noteError($, await agentOf($, e.agentId), e)
    return next(e)
  })

  on('turn.complete', SUBAGENT, async ($, e, next) => {
    const id = e.agentId ?? ''
    if (!turns.has(id)) turns.set(id, 'joined')
    const agent = await agentOf($, id)
    const hasGonePast = isRelays(agent.model) && !agent.details && !session.hasSeenRequest && !session.isInRun
    await endTurn($, id, agent, e)
    if (hasGonePast && e.reason === 'error') {
      session.isBlind = true
      $.ui.log((agent.problem = 'mods cannot see requests here; make the call again, and it will be a process run'))
    }
    return next(e)
  })

  on('command.run', { command: COMMAND.name }, ($, e) => runCommand($, e.args))
  on('ui.render', { component: 'Pane', requestId: PANE }, ($, e) => drawPane($, e))

  on('agent.report', async (_$, e, next) => {
    const report = await next(e)
    const agent = agents.get(e.agentId)
    if (agent?.details) agent.handedBack = e.text
    const lines = agent ? await linesForReport(agent) : []
    if (lines.length === 0 || report.text === undefined) return report
    return { text: `${report.text}\n${lines.map(line => `\n[relay] ${line}`).join('')}` }
  })
}
