// A relayed agent's requests, on their way to the gateway.

import type { EngineInterface, HttpResponse } from 'claude-code'
import { type Agent, isRelays } from './agents'
import { GatewayLost, reason } from './gateway'
import { detailsOf } from './turns'

/** The model that a request names, if it is one of relay's. A body can be megabytes, so it is rarely parsed. */
export function relayedModelOf(body: string): string | undefined {
  const model = /^\{"model":"([^"]*)"/.exec(body)?.[1] ?? (JSON.parse(body) as { model?: string }).model
  return isRelays(model) ? model : undefined
}

/** `src/gateway/server.rs` reads them. */
export async function headersFor($: EngineInterface, id: string, agent: Agent): Promise<Record<string, string>> {
  const headers: Record<string, string> = { 'x-relay-terms': agent.terms ?? '' }
  if (agent.tools) headers['x-relay-tools'] = JSON.stringify(agent.tools)
  const details = await detailsOf($, id, agent)
  return details ? { ...headers, 'x-relay-agent': id, 'x-relay-run': details } : headers
}

/** An answer that ends the agent with these words. */
export function failure(message: string): { value: HttpResponse } {
  const text = JSON.stringify({ error: { message } })
  return { value: { status: 424, ok: false, headers: { 'content-type': 'application/json' }, text } }
}

/**
 * A reload of the mod ends its gateway, and the request is then for the new copy to send. Claude Code (2.1.358) sends
 * a request again if its connection failed, but not after an answer that a mod made up, whatever its status.
 */
export function gatewayDown(error: unknown): { value: HttpResponse } {
  if (error instanceof GatewayLost) throw error
  return failure(`task-relay's gateway is down: ${reason(error)}`)
}
