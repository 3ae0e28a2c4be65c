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

type Address = { url: string; token: string; socket: string }
type Send<T> = (url: string, init: HttpInit) => Promise<T>

let running: Promise<Address> | undefined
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

async function start($: EngineInterface): Promise<Address> {
  const argv = [binary ?? launcher($), 'gateway', '--for-mod']
  binary = undefined
  const { token } = await $.process.open({ argv, cwd: await $.session.root() })
  const said = { stdout: '', stderr: '' }
  while (!said.stdout.includes('\n')) {
    const piece = await $.process.read({ token })
    if ('exit' in piece) throw new Error(said.stderr.trim() || 'relay ended before it was ready; run `relay doctor`')
    if ('text' in piece) said[piece.stream] += piece.text
  }
  return JSON.parse(said.stdout) as Address
}

/** Lets the gateway start while Claude Code checks the call. If it fails, `reach` tries again. */
export function warmUp($: EngineInterface): void {
  running ??= start($)
  running.catch(() => undefined)
}

/** Sends a request to the gateway. If there is no answer, starts a new gateway and sends it once more. */
export async function reach<T>($: EngineInterface, path: string, init: HttpInit, send: Send<T>): Promise<T> {
  for (let isLastTry = running === undefined; ; isLastTry = true) {
    const gateway = (running ??= start($))
    try {
      const { url, token, socket } = await gateway
      const headers = { ...init.headers, 'content-type': 'application/json', 'x-api-key': token }
      return await send(url + path, { ...init, method: 'POST', headers, socketPath: socket })
    } catch (error) {
      if (running === gateway) running = undefined
      if (isLastTry) throw error
    }
  }
}

/** Has relay decide something. */
export async function ask<T>($: EngineInterface, question: string, details: unknown): Promise<T> {
  const init = { body: JSON.stringify(details), timeoutMs: 120_000 }
  const answer: HttpResponse = await reach($, `/mod/${question}`, init, (url, sent) => $.http.fetch(url, sent))
  if (!answer.ok) throw new Error(answer.text)
  return JSON.parse(answer.text) as T
}
