// The mod's line to `relay`: one child process, started when first needed and again if it dies.

import type { EngineInterface, HttpInit, HttpResponse } from 'claude-code'

/** What to do with an agent. `src/inline/mod.rs` has the same type. */
export type Plan = {
  model?: string
  tools?: string[]
  bounds?: object
  terms?: string
  native?: string
  refusal?: string
  problem?: string
  remark?: string
}

/** `src/gateway/server.rs` has the same type. */
export type Address = { url: string; token: string; socket: string }

/** Stands for a process that the mod holds open. */
type Child = Awaited<ReturnType<EngineInterface['process']['open']>>['token']

/** A gateway that had been working is gone, and this copy of the mod cannot start another. */
export class GatewayLost extends Error {}

/** Claude Code (2.1.358) refuses a body over 4 MiB, and a UTF-16 unit takes up to three bytes. */
const PART_LENGTH = 1_000_000
const ANSWER_TIMEOUT_MS = 120_000
/** Longer than the gateway waits for a busy store. */
const ADDRESS_TIMEOUT_MS = 30_000

let child: Child | undefined
/** Unset while there is no gateway, or its address is in doubt. */
let listening: Promise<Address> | undefined
let questionsInParts = 0
/** Found when the session starts, and used once: by the next start, it may have been replaced. */
let binary: string | undefined

function launcher($: EngineInterface): string {
  return `${$.plugin.root}/plugin/bin/relay`
}

/** Where the binary is missing, this starts its build, and says so. */
export async function findBinary($: EngineInterface): Promise<void> {
  const { stdout, stderr } = await $.process.run([launcher($), '--which'])
  binary = stdout.trim() || undefined
  if (stderr) $.ui.log(stderr.trim())
}

export function reason(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

async function readAddress($: EngineInterface, token: Child): Promise<Address> {
  const said = { stdout: '', stderr: '' }
  while (!said.stdout.endsWith('\n')) {
    const piece = await $.process.read({ token })
    if ('exit' in piece) throw new Error(said.stderr.trim() || 'relay ended before it was ready; run `relay doctor`')
    if ('text' in piece) said[piece.stream] += piece.text
  }
  // An earlier line answers a request that was given up.
  return JSON.parse(said.stdout.trimEnd().split('\n').at(-1) ?? '') as Address
}

function close($: EngineInterface, token: Child | undefined): void {
  if (token !== undefined) $.process.close({ token }).catch(() => undefined)
}

async function start($: EngineInterface): Promise<Address> {
  const argv = [binary ?? launcher($), 'gateway', '--for-mod']
  binary = undefined
  const { token } = await $.process.open({ argv, cwd: await $.session.root() })
  close($, child)
  child = token
  return readAddress($, token)
}

/** A gateway answers a line with its address, and first listens anew if its socket has been deleted. */
async function askForAddress($: EngineInterface, token: Child): Promise<Address> {
  const timer = $.clock.after(ADDRESS_TIMEOUT_MS, () => close($, token))
  try {
    await $.process.send({ token, text: '\n' })
    return await readAddress($, token)
  } finally {
    timer.cancel()
  }
}

/** Starts a gateway only if there is none that answers. */
function connect($: EngineInterface): Promise<Address> {
  if (listening) return listening
  const attempt = child === undefined ? start($) : askForAddress($, child).catch(() => start($))
  listening = attempt
  attempt.catch(() => doubt(attempt))
  return attempt
}

/** Of several requests that fail together, only the first has the address checked. */
function doubt(attempt: Promise<Address>): void {
  if (listening === attempt) listening = undefined
}

/** Lets the gateway start while Claude Code checks the call. If it fails, `reach` tries again. */
export function warmUp($: EngineInterface): void {
  void connect($)
}

/** Has `send` send something to the gateway, and once more if there is no answer and `signal` still wants one. */
export async function reach<T>(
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
    doubt(attempt)
  }
  const second = await connect($).catch((error: unknown) => {
    throw new GatewayLost(reason(error))
  })
  return send(second)
}

/** What a request needs to get to this gateway. */
export function addressed(gateway: Address, body: string, more: Record<string, string>): HttpInit {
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

/** Puts a question of any length to this gateway. `src/inline/parts.rs` joins a long one. */
export async function post(
  $: EngineInterface,
  gateway: Address,
  question: string,
  details: unknown,
): Promise<HttpResponse> {
  const headers: Record<string, string> = {}
  let body = JSON.stringify(details)
  if (body.length > PART_LENGTH) {
    headers['x-relay-parts'] = String(questionsInParts++)
    for (const part of partsOf(body)) await $.http.fetch(`${gateway.url}/mod/part`, addressed(gateway, part, headers))
    body = '{}'
  }
  const init = { ...addressed(gateway, body, headers), timeoutMs: ANSWER_TIMEOUT_MS }
  return $.http.fetch(`${gateway.url}/mod/${question}`, init)
}

/** Has relay decide something. */
export async function ask<T>($: EngineInterface, question: string, details: unknown): Promise<T> {
  const answer = await reach($, gateway => post($, gateway, question, details))
  if (!answer.ok) throw new Error(answer.text)
  return JSON.parse(answer.text) as T
}
