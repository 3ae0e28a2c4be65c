// Going on with Claude when a relayed agent's chain has come to `native`.
//
// The gateway says so by refusing the agent's request, with the header `x-relay-native`. That
// request was built for an unknown model, so the whole step is made again: Claude Code then builds
// the request for its own model, and sends it with its own login.

import type { Args, EngineInterface, StreamNext, TurnStepChunk, TurnStepResult } from 'claude-code'
import { agentOf } from './limits'

/** Makes a step, and makes it again on Claude if the gateway sends it back. */
export async function* stepOrGoNative(
  $: EngineInterface,
  e: Args<'turn.step'>,
  next: StreamNext<'turn.step'>,
): AsyncGenerator<TurnStepChunk, TurnStepResult> {
  const agent = await agentOf($, e.agentId)
  const step = next(e)
  const held: TurnStepChunk[] = []
  for await (const chunk of step) {
    if (agent.isSentBack) held.push(chunk)
    else yield chunk
  }
  const result = await step.result
  if (agent.isSentBack && result.stopReason === null) {
    return yield* next({ ...e, model: agent.requests?.nativeModel ?? e.model })
  }
  yield* held
  return result
}
