// The mod. A subagent stays Claude Code's own; only its model requests go to relay, which makes every decision.

import type {
  AgentSpawnInput,
  AgentSpawnResult,
  EngineInterface,
  HttpResponse,
  Register,
  TurnStepChunk,
} from 'claude-code'
import { type Agent, agentOf, agents, allows, isRelays, starting, workflowPlans } from './agents'
import { type Plan, ask, findBinary, reach, reason, warmUp } from './gateway'
import { COMMAND, PANE, drawPane, runCommand } from './pane'
import { rulings, stricter } from './policy'
import { SEARCH_TOOLS, search } from './search-tools'
import { awaitProcessRun, restore, save, shown, watch } from './view'

const SUBAGENT = { agentId: /./ }
/** A list: with a pattern, Claude Code (2.1.358) puts every tool to the mod, which costs each agent 4 ms. */
const SEARCH = { tool: ['mcp__task-relay__Glob', 'mcp__task-relay__Grep'] } as const
/** Marks an agent whose chain has `native`. Watching a step costs 0.14 ms for each piece of its answer (2.1.358). */
const THEN_NATIVE = /^relay\/.*\+native$/
/** What the gateway puts in a secret's place (`src/wire/mask.rs`). */
const MARKER = '[hidden by relay]'

/** By the call's id: `agent.spawn` is not told. */
const isolations = new Map<string, string | undefined>()
let session = ''
let searchTools: Promise<unknown> | undefined
const inTurn = new Set<string>()
/** In a process run's worker, every request goes to a gateway already. */
let isInRun = false
/** Under an organization's guard, Claude Code does not show its requests to a user's mod. */
let isBlind = false
let hasSeenRequest = false

/** Tells the PreToolUse hook to leave this session's Agent calls to the mod. */
async function claim($: EngineInterface, id: string): Promise<void> {
  session = id
  await $.env.set('RELAY_MOD_SESSION', id)
}

/** Left until they are needed, since merely having them slows the start of every agent. */
function addSearchTools($: EngineInterface): Promise<unknown> {
  return (searchTools ??= Promise.all(SEARCH_TOOLS.map(tool => $.tool.register(tool))))
}

async function decide($: EngineInterface, e: AgentSpawnInput): Promise<Plan> {
  const parentTools = (await agentOf($, e.parentAgentId)).tools
  const [cwd, sessionModel] = await Promise.all([$.session.cwd(), $.session.model()])
  const isolation = isolations.get(e.tool_use_id)
  const mainCall = e.parentAgentId || e.workflow || e.resume ? undefined : { ...e, session, isolation }
  const known = { cwd, sessionModel, parentTools, isRemote: isolation === 'remote', isBlind, mainCall }
  return ask<Plan>($, 'plan', { ...e, prompt: '', ...known, isOff: shown.isOff }).catch(error => ({
    model: isRelays(e.parentModel) ? (e.model ?? sessionModel) : undefined,
    tools: agents.get(e.resume?.agentId ?? '')?.tools ?? parentTools,
    problem: reason(error),
  }))
}

function remember($: EngineInterface, e: AgentSpawnInput, plan: Plan, started: AgentSpawnResult): AgentSpawnResult {
  if (started.agentId === undefined) return started
  const { subagentType, description, parentAgentId } = e
  const agent: Agent = { ...plan, model: started.model, about: { subagentType, description, parentAgentId } }
  // Under a policy that has been broken since, a continued agent keeps the one that it had.
  if (plan.problem) agent.bounds ??= agents.get(started.agentId)?.bounds
  if (isRelays(started.model)) agent.problem = undefined
  else if (isRelays(plan.model) && !e.resume) {
    agent.problem = `Claude Code's settings do not allow the model; add "${plan.model}" to availableModels`
  }
  agents.set(started.agentId, agent)
  const why = agent.problem ?? agent.remark
  if (why || isRelays(started.model)) $.ui.log(`${subagentType} runs on ${started.model}${why ? `: ${why}` : ''}`)
  return started
}

/** The details for the run's record, as JSON that fits in a header. */
async function describe($: EngineInterface, agent: Agent): Promise<string> {
  const cwd = await $.session.root()
  const description = agent.about && [...agent.about.description].slice(0, 200).join('')
  const json = JSON.stringify({ ...agent.about, description, cwd, sessionId: session })
  return json.replace(/[^ -~]/g, unit => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

function tell($: EngineInterface, agent: Agent, notes: string[]): void {
  for (const note of notes) $.ui.log(`${agent.about?.subagentType ?? 'an agent'}: ${note}`)
  agent.notes = [...(agent.notes ?? []), ...notes]
}

function gatewayDown(error: unknown): { value: HttpResponse } {
  const text = JSON.stringify({ error: { message: `task-relay's gateway is down: ${reason(error)}` } })
  return { value: { status: 424, ok: false, headers: { 'content-type': 'application/json' }, text } }
}

function isForRelay(body: unknown): body is string {
  if (typeof body !== 'string' || isInRun) return false
  return body.startsWith('{"model":"') ? isRelays(body.slice(10, 20)) : isRelays((JSON.parse(body) as Plan).model)
}

export const register: Register = on => {
  on('session.start', async ($, e, next) => {
    void findBinary($)
    void restore($)
    $.command.register(COMMAND).catch(error => $.ui.log(`there is no /${COMMAND.name}: ${reason(error)}`))
    const [path, run] = await Promise.all([$.env.get('PATH'), $.env.get('RELAY_RUN')])
    isInRun = Boolean(run)
    await $.env.set('PATH', `${path ?? ''}:${$.plugin.root}/plugin/bin`)
    await claim($, await $.session.id())
    return next(e)
  })

  // The id changes with `/clear` and `/resume`.
  on('classic.SessionStart', async ($, e, next) => {
    void save($, e.session_id)
    await claim($, e.session_id)
    return next(e)
  })

  on('tool.offer', { tool: ['Agent', 'Workflow'], for: 'call' }, async ($, e, next) => {
    if (!isInRun) warmUp($)
    // A workflow's agents get only the tools that existed when it began.
    if (e.tool === 'Workflow') await addSearchTools($)
    return next(e)
  })

  on('tool.call', { tool: 'Agent', isolation: ['worktree', 'remote'] }, (_$, e, next) => {
    isolations.set(e.tool_use_id, e.isolation)
    return next(e).finally(() => isolations.delete(e.tool_use_id))
  })

  on('agent.spawn', async ($, e, next) => {
    const plan = isInRun ? {} : await decide($, e)
    if (plan.refusal) {
      awaitProcessRun($)
      return { deny: plan.refusal }
    }
    if (SEARCH_TOOLS.some(tool => plan.tools?.includes(tool.name))) await addSearchTools($)
    if (e.workflow) workflowPlans.set(e.subagentType, plan)
    const start = next(plan.model && !e.resume ? { ...e, model: plan.model } : e).then(it => remember($, e, plan, it))
    starting.add(start)
    return start.finally(() => starting.delete(start))
  })

  on('turn.start', SUBAGENT, (_$, e, next) => {
    inTurn.add(e.agentId ?? '')
    return next(e)
  })

  // The matcher keeps the main conversation's requests from ever reaching the mod.
  on('http.fetch', { init: { headers: { 'x-claude-code-agent-id': /./ } } }, async ($, e, next) => {
    hasSeenRequest = true
    const body = e.init?.body
    if (!isForRelay(body)) return next(e)
    const id = e.init?.headers?.['x-claude-code-agent-id'] ?? ''
    const agent = await agentOf($, id)
    const headers: Record<string, string> = { 'x-relay-terms': agent.terms ?? '{}' }
    if (agent.tools) headers['x-relay-tools'] = JSON.stringify(agent.tools)
    if (inTurn.has(id)) {
      Object.assign(headers, { 'x-relay-agent': id, 'x-relay-run': (agent.details ??= await describe($, agent)) })
    }
    const path = e.url.includes('/count_tokens') ? '/v1/messages/count_tokens' : '/v1/messages'
    const answering = reach($, path, { body, headers }, (url, init) => next({ url, init })).catch(gatewayDown)
    watch($)
    const answer = await answering
    const said = answer.value?.headers ?? {}
    tell($, agent, JSON.parse(said['x-relay-notes'] ?? '[]') as string[])
    agent.isSentBack = 'x-relay-native' in said
    if (!agent.isSentBack || (said['x-relay-native'] === 'step' && THEN_NATIVE.test(agent.model ?? ''))) return answer
    // What the hook below does not see, such as a compaction, has to be sent back from here.
    const model = JSON.stringify(await $.session.model())
    return next({ ...e, init: { ...e.init, body: body.replace(/"relay\/[^"]*"/, model) } })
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
    const [ruled] = await rulings($, e.agentId, [{ tool: e.tool, input: e.input }])
    return stricter(await next(e), ruled)
  }).catch(() => ({ decision: 'deny', reason: "task-relay could not check this against the user's policy." }))

  // A search needs the permission that reading its folder needs, unless the user has a rule for the tool itself.
  on('tool.check', SEARCH, async ($, e, next) => {
    const [own, { path }] = [await next(e), e.input as { path?: string }]
    return own.decision === 'deny' || own.rule ? own : $.tool.check({ tool: 'Read', input: { file_path: path || '.' } })
  }).catch(() => ({ decision: 'deny' }))
  on('tool.run', SEARCH, ($, e) => search($, e).catch(error => ({ deny: reason(error) })))

  on('tool.check', { ...SUBAGENT, tool: ['Write', 'Edit', 'NotebookEdit', 'Bash'] }, (_$, e, next) =>
    agents.get(e.agentId ?? '')?.details && JSON.stringify(e.input).includes(MARKER)
      ? { decision: 'deny', reason: `${MARKER} stands for a secret, which this would lose. Edit only the text around it.` }
      : next(e),
  )

  on('turn.complete', SUBAGENT, async ($, e, next) => {
    const agent = await agentOf($, e.agentId)
    inTurn.delete(e.agentId ?? '')
    if (agent.details) {
      const { details, model = '' } = agent
      const end = { agentId: e.agentId, reason: e.reason, answer: agent.handedBack ?? e.answer, details, model }
      agent.details = agent.handedBack = undefined
      tell($, agent, await ask<string[]>($, 'end', end).catch(error => [`this run was not recorded: ${reason(error)}`]))
    } else if (isRelays(agent.model) && e.reason === 'error' && !hasSeenRequest && !isInRun) {
      isBlind = true
      $.ui.log((agent.problem = 'mods cannot see requests here; make the call again, and it will be a process run'))
    }
    return next(e)
  })

  on('command.run', { command: COMMAND.name }, ($, e) => runCommand($, e.args))
  on('ui.render', { component: 'Pane', requestId: PANE }, ($, e) => drawPane($, e))

  on('agent.report', async (_$, e, next) => {
    const [report, agent] = [await next(e), agents.get(e.agentId)]
    if (agent?.details) agent.handedBack = e.text
    const notes = [...(agent?.problem ? [`not relayed: ${agent.problem}`] : []), ...(agent?.notes?.splice(0) ?? [])]
    if (notes.length === 0 || report.text === undefined) return report
    return { text: `${report.text}\n${notes.map(note => `\n[relay] ${note}`).join('')}` }
  })
}
