// The mod's line to `relay`: one child process, started when first needed and again if it dies.

import type { EngineInterface, HttpInit, HttpResponse } from 'claude-code'
import { type Child, askForAddress, closeChild, nextAddress, openChild } from './child'
import type { Address, Answers } from './protocol'

/** A gateway that had been working is gone, and this copy of the mod cannot start another. */
export class GatewayLost extends Error {}

/** Claude Code (2.1.358) refuses a body over 4 MiB, and a UTF-16 unit takes up to three bytes. */
const PART_LENGTH = 1_000_000
const ANSWER_TIMEOUT_MS = 120_000

let child: Child | undefined
/** Unset while there is no gateway, or its address is in doubt. */
let connection: Promise<Address> | undefined
let questionsInParts = 0
/** Found when the session starts, and used once: by the next start, it may have been replaced. */
let binary: string | undefined

export function launcher($: EngineInterface): string {
  return `${$.plugin.root}/plugin/bin/relay`
}

/** Where the binary is missing, this starts its build, and says so. */
export async function findBinary($: EngineInterface): Promise<void> {
  const { stdout, stderr } = await $.process.run([launcher($), '--which'])
  binary = stdout.trim() || undefined
  if (stderr) $.ui.log(stderr.trim())
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

async function start($: EngineInterface): Promise<Address> {
  const argv = [binary ?? launcher($), 'gateway', '--for-mod']
  binary = undefined
  const started = await openChild($, argv)
  if (child) closeChild($, child)
  child = started
  return nextAddress($, started)
}

/** Starts a gateway only if there is none that answers. */
function connect($: EngineInterface): Promise<Address> {
  if (connection) return connection
  const attempt = child ? askForAddress($, child).catch(() => start($)) : start($)
  connection = attempt
  attempt.catch(() => forget(attempt))
  return attempt
}

/** Of several requests that fail together, only the first has the address checked. */
function forget(attempt: Promise<Address>): void {
  if (connection === attempt) connection = undefined
}

/** Lets the gateway start while Claude Code checks the call. A failure is met again later. */
export function warmUp($: EngineInterface): void {
  void connect($)
}

/** Calls `send` with the gateway's address, and once more if that fails and is still wanted. */
export async function withGateway<T>(
  $: EngineInterface,
  send: (gateway: Address) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const attempt = connect($)
  const first = await attempt
  try {
    return await send(first)
  } catch (error) {
    if (signal?.aborted) throw error
    forget(attempt)
  }
  const second = await connect($).catch((error: unknown) => {
    throw new GatewayLost(messageOf(error))
  })
  return send(second)
}

/** What a request needs to get to this gateway. */
export function requestTo(gateway: Address, body: string, more: Record<string, string>): HttpInit {
  const headers = { ...more, 'content-type': 'application/json', 'x-api-key': gateway.token }
  return { method: 'POST', headers, body, socketPath: gateway.socket }
}

function partsOf(text: string): string[] {
  const parts: string[] = []
  let from = 0
  while (from < text.length) {
    const splitsCharacter = (text.codePointAt(from + PART_LENGTH - 1) ?? 0) > 0xffff
    const to = from + PART_LENGTH + (splitsCharacter ? 1 : 0)
    parts.push(text.slice(from, to))
    from = to
  }
  return parts
}

/** Puts a question of any length to this gateway. `mod_api/parts.rs` joins a long one. */
export async function post(
  $: EngineInterface,
  gateway: Address,
  question: keyof Answers,
  details: object,
): Promise<HttpResponse> {
  const headers: Record<string, string> = {}
  let body = JSON.stringify(details)
  if (body.length > PART_LENGTH) {
    questionsInParts += 1
    headers['x-relay-parts'] = String(questionsInParts)
    for (const part of partsOf(body)) {
      await $.http.fetch(`${gateway.url}/mod/part`, requestTo(gateway, part, headers))
    }
    body = '{}'
  }
  const init = { ...requestTo(gateway, body, headers), timeoutMs: ANSWER_TIMEOUT_MS }
  return $.http.fetch(`${gateway.url}/mod/${question}`, init)
}

/** Has relay decide something. */
export async function ask<Question extends keyof Answers>(
  $: EngineInterface,
  question: Question,
  details: object,
): Promise<Answers[Question]> {
  const answer = await withGateway($, gateway => post($, gateway, question, details))
  if (!answer.ok) throw new Error(answer.text)
  return JSON.parse(answer.text) as Answers[Question]
}
