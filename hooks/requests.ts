// A relayed agent's model requests, on their way to the gateway.

import type { Args, EngineInterface, EventResult, HttpResponse, Next } from 'claude-code'
import { type Agent, isRelayModel } from './agents'
import { GatewayLost, messageOf, requestTo, withGateway } from './gateway'
import { relayedAgentOf } from './limits'
import { session } from './session'
import { addNotes, keepTurnOn, startRun } from './turns'
import { watch } from './view'

type Request = Args<'http.fetch'>
type Answer = EventResult<'http.fetch'>

/** The model that a request names, if it is one of relay's. A body can be megabytes long. */
export function relayModelOf(request: Request): string | undefined {
  const body = request.init?.body
  if (typeof body !== 'string') return undefined
  const atStart = /^\{"model":"([^"]*)"/.exec(body)?.[1]
  const model = atStart ?? (JSON.parse(body) as { model?: string }).model
  return isRelayModel(model) ? model : undefined
}

/** JSON that fits in a header. */
function asciiJson(value: unknown): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  return JSON.stringify(value).replace(/[^ -~]/g, escape)
}

/** `src/gateway/server.rs` reads them. */
function headersFor(id: string, agent: Agent): Record<string, string> {
  // The gateway refuses an empty one, where none would mean no limits.
  const options = agent.requests ? asciiJson(agent.requests.route) : ''
  const headers: Record<string, string> = { 'x-relay-terms': options }
  const tools = agent.guards?.limits.tools
  if (tools) headers['x-relay-tools'] = asciiJson(tools)
  if (agent.details) {
    headers['x-relay-agent'] = id
    headers['x-relay-run'] = asciiJson(agent.details)
  }
  return headers
}

/** An answer that ends the agent with these words. */
export function failure(message: string): { value: HttpResponse } {
  const text = JSON.stringify({ error: { message } })
  const headers = { 'content-type': 'application/json' }
  return { value: { status: 424, ok: false, headers, text } }
}

/**
 * A reload of the mod ends its gateway, and the request is then for the new copy to send. Claude
 * Code (2.1.358) sends a request again if its connection failed, but not after an answer that a mod
 * made up, whatever its status.
 */
function gatewayDown(error: unknown): { value: HttpResponse } {
  if (error instanceof GatewayLost) throw error
  return failure(`task-relay's gateway is down: ${messageOf(error)}`)
}

/** Sends a subagent's request to the gateway if it names one of relay's models. */
export async function routeRequest(
  $: EngineInterface,
  e: Request,
  next: Next<'http.fetch'>,
): Promise<Answer> {
  session.hasSeenRequest = true
  if (session.isInRun) return next(e)
  const id = e.init?.headers?.['x-claude-code-agent-id'] ?? ''
  const model = relayModelOf(e)
  const body = e.init?.body
  if (model === undefined || typeof body !== 'string') return next(e)

  const agent = await relayedAgentOf($, id, model)
  await startRun($, id, agent)
  if (agent.stop) return failure(`relay stopped the agent: ${agent.stop}`)
  const headers = headersFor(id, agent)
  const path = e.url.includes('/count_tokens') ? '/v1/messages/count_tokens' : '/v1/messages'
  const answering = withGateway(
    $,
    async gateway => {
      await keepTurnOn($, gateway, id, agent)
      return next({ url: gateway.url + path, init: requestTo(gateway, body, headers) })
    },
    next.signal,
  ).catch(gatewayDown)
  watch($)
  const answer = await answering

  const answerHeaders = answer.value?.headers ?? {}
  addNotes($, agent, JSON.parse(answerHeaders['x-relay-notes'] ?? '[]') as string[])
  const sentBack = answerHeaders['x-relay-native']
  agent.isSentBack = sentBack !== undefined
  const isMadeAgain = sentBack === 'step' && agent.isInHookedStep
  if (!agent.isSentBack || isMadeAgain) return answer
  // The `turn.step` hook sees no compaction, and no step on a model that was added to the config
  // after the session began. Such a request is sent to Claude as it is.
  const claudeModel = JSON.stringify(await $.session.model())
  return next({ ...e, init: { ...e.init, body: body.replace(/"relay\/[^"]*"/, claudeModel) } })
}
