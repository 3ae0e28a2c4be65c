// Going on with Claude when a relayed agent's chain has come to `native`.
//
// The gateway says so by refusing the agent's request, with the header `x-relay-native`. That
// request was built for an unknown model, so the whole step is made again: Claude Code then builds
// the request for its own model, and sends it with its own login.

import type {
  Args,
  EngineInterface,
  StreamNext,
  TurnStepChunk,
  TurnStepResult,
} from 'claude-code'
import { deferred } from './deferred'
import { launcher } from './gateway'
import { agentOf } from './limits'

/** The output of `relay models --json`. */
type Listing = { models: { name: string }[] }

/** The model of any agent whose chain has `native`. */
const THEN_NATIVE = /^relay\/.*\+native$/
/** A headless session's first request waits for the list. It usually takes a few milliseconds. */
const LISTING_TIMEOUT_MS = 500

async function listModels($: EngineInterface): Promise<string[]> {
  const { stdout } = await $.process.run([launcher($), 'models', '--json'])
  const { models } = JSON.parse(stdout) as Listing
  return models.map(({ name }) => `relay/${name}+native`)
}

/**
 * The models whose steps have to be hooked, by name if relay can list them.
 *
 * Claude Code (2.1.358) compares a matcher's names itself. To test a pattern it sends every step
 * through the mod's thread, at 0.14 ms for each piece of the answer, whether it matches or not.
 */
export async function modelsThatMayGoNative($: EngineInterface): Promise<(string | RegExp)[]> {
  const { promise: timeout, reject } = deferred<never>()
  const timer = $.clock.after(LISTING_TIMEOUT_MS, () => reject(new Error('relay is too slow')))
  try {
    return await Promise.race([listModels($), timeout])
  } catch {
    // The user is told of a missing binary or a broken config elsewhere, and may yet mend it.
    return [THEN_NATIVE]
  } finally {
    timer.cancel()
  }
}

/** Makes a step, and makes it again on Claude if the gateway sends it back. */
export async function* stepOrGoNative(
  $: EngineInterface,
  e: Args<'turn.step'>,
  next: StreamNext<'turn.step'>,
): AsyncGenerator<TurnStepChunk, TurnStepResult> {
  const agent = await agentOf($, e.agentId)
  const held: TurnStepChunk[] = []
  const step = next(e)
  agent.isInHookedStep = true
  try {
    for await (const chunk of step) {
      if (agent.isSentBack) held.push(chunk)
      else yield chunk
    }
  } finally {
    agent.isInHookedStep = false
  }
  const result = await step.result
  if (agent.isSentBack && result.stopReason === null) {
    return yield* next({ ...e, model: agent.requests?.nativeModel ?? e.model })
  }
  yield* held
  return result
}
