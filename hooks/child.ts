// The gateway's process. Its output is read for as long as it lives, since Claude Code lets a child
// block on a write once a megabyte is unread.

import type { EngineInterface } from 'claude-code'
import { type Deferred, deferred } from './deferred'
import type { Address } from './protocol'

/** A process that the mod holds open. */
export type Child = {
  token: Awaited<ReturnType<EngineInterface['process']['open']>>['token']
  isBeingRead: boolean
  /** The start of a line that has not ended yet. */
  stdout: string
  /** The last of it, which says why the process ended. */
  stderr: string
  /** Settled by its next line, or by its end. */
  nextLine?: Deferred<string>
}

const MAX_STDERR_LENGTH = 4000
/** Longer than the gateway waits for a busy store. */
const ADDRESS_TIMEOUT_MS = 30_000

export async function openChild($: EngineInterface, argv: string[]): Promise<Child> {
  const { token } = await $.process.open({ argv, cwd: await $.session.root() })
  return { token, isBeingRead: false, stdout: '', stderr: '' }
}

export function closeChild($: EngineInterface, child: Child): void {
  // It fails only for a process that has ended already.
  $.process.close({ token: child.token }).catch(() => undefined)
}

function takeStdout(child: Child, text: string): void {
  const lines = (child.stdout + text).split('\n')
  child.stdout = lines.pop() ?? ''
  // An earlier line answers a request that was given up.
  const line = lines.at(-1)
  if (line === undefined) return
  child.nextLine?.resolve(line)
  child.nextLine = undefined
}

async function readToEnd($: EngineInterface, child: Child): Promise<void> {
  child.isBeingRead = true
  try {
    for (;;) {
      const piece = await $.process.read({ token: child.token })
      if ('exit' in piece) {
        const silent = 'relay ended before it was ready; run `relay doctor`'
        throw new Error(child.stderr.trim() || silent)
      }
      if (!('text' in piece)) continue
      if (piece.stream === 'stdout') takeStdout(child, piece.text)
      else child.stderr = (child.stderr + piece.text).slice(-MAX_STDERR_LENGTH)
    }
  } catch (error) {
    child.nextLine?.reject(error)
    child.nextLine = undefined
  }
  child.isBeingRead = false
}

/** Waits for the gateway to print its address. */
export async function nextAddress($: EngineInterface, child: Child): Promise<Address> {
  child.nextLine ??= deferred()
  const line = child.nextLine.promise
  if (!child.isBeingRead) void readToEnd($, child)
  return JSON.parse(await line) as Address
}

/** A gateway answers a line with its address, and first listens anew if its socket is gone. */
export async function askForAddress($: EngineInterface, child: Child): Promise<Address> {
  const timer = $.clock.after(ADDRESS_TIMEOUT_MS, () => closeChild($, child))
  try {
    const [address] = await Promise.all([
      nextAddress($, child),
      $.process.send({ token: child.token, text: '\n' }),
    ])
    return address
  } finally {
    timer.cancel()
  }
}
