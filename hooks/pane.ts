// The pane, with the command that opens it. `mod_api/pane.rs` has its words.

import type {
  CommandRunResult,
  EngineInterface,
  RenderElement,
  RenderInput,
  TextProps,
} from 'claude-code'
import type { Line } from './protocol'
import { refresh, shown, watch } from './view'

export const PANE = 'relay'
export const COMMAND = {
  name: 'relay-pane',
  description: 'Show relayed runs and usage, or turn relaying off or on for this session',
  argumentHint: '[off|on]',
  immediate: true,
} as const

const SIZE = { rows: 20, columns: 64 }
const STYLES: Record<Line['tone'], TextProps> = {
  plain: {},
  heading: { bold: true },
  dim: { dimColor: true },
  good: { color: 'success' },
  warning: { color: 'warning' },
  bad: { color: 'error' },
}

/** Answers with no text, which Claude would be sent. */
export async function runCommand($: EngineInterface, args: string): Promise<CommandRunResult> {
  const word = args.trim().toLowerCase()
  if (!['', 'off', 'on'].includes(word)) {
    $.ui.log(`usage: /${COMMAND.name} ${COMMAND.argumentHint}`)
    return {}
  }
  if (word) shown.isOff = word === 'off'
  const { isPlaced } = await $.ui.open({
    id: PANE,
    title: 'task-relay',
    focus: true,
    closeOnEscape: true,
    ...SIZE,
  })
  await refresh($)
  if (isPlaced) {
    watch($)
    return {}
  }
  // A headless session has nowhere to draw it.
  for (const { text } of shown.lines) {
    if (text) $.ui.log(text)
  }
  await $.ui.close({ id: PANE })
  return {}
}

export function drawPane($: EngineInterface, e: RenderInput<'Pane'>): RenderElement {
  // The pane outlasts a reload of the mod.
  if (shown.lines.length === 0) watch($)
  const { Box, Button, Text } = $.ui.resolve(e)
  const [heading, ...rest] = shown.lines.map(({ text, tone, isIndented }) => {
    const children = Text({ ...STYLES[tone], children: text || ' ' })
    return Box({ paddingLeft: isIndented ? 2 : 0, children })
  })
  const onPress = (): void => {
    shown.isOff = !shown.isOff
    void refresh($)
  }
  const label = `turn relaying ${shown.isOff ? 'on' : 'off'}`
  // Other keys go on to the prompt, so a letter would be pressed by a message that began with it.
  const button = Button({ key: 'switch', hotkey: '0', plain: true, label, onPress })
  return Box({ flexDirection: 'column', children: [heading, button, rest] })
}
