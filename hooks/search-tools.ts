// The Glob and Grep that the mod supplies. `src/search.rs` runs them.

import type { EngineInterface, ToolSpec } from 'claude-code'
import type { Agent } from './agents'
import { ask } from './gateway'
import { rulings, stricter } from './policy'

const common = {
  path: { type: 'string', description: 'The file or folder to search. Default: the working directory.' },
  head_limit: { type: 'integer', description: 'Most lines to return. Default 100, at most 1000.' },
  offset: { type: 'integer', description: 'Lines to skip.' },
}
const traits = { isDeferred: false, isReadOnly: true, isConcurrencySafe: true } as const

const SEARCH_TOOLS: ToolSpec[] = [
  {
    name: 'Glob',
    description: 'Find files by name. Skips what .gitignore lists, unless `path` points into it.',
    inputSchema: {
      type: 'object',
      properties: { pattern: { type: 'string', description: 'A glob such as `src/**/*.{ts,tsx}`.' }, ...common },
      required: ['pattern'],
    },
    ...traits,
  },
  {
    name: 'Grep',
    description: 'Search the text of files, as ripgrep does. Skips binary files and what .gitignore lists.',
    inputSchema: {
      type: 'object',
      properties: {
        pattern: { type: 'string', description: 'A regular expression.' },
        glob: { type: 'string', description: 'Only files whose names match, such as `*.py`.' },
        type: { type: 'string', description: 'Only files of a ripgrep type, such as `rust` or `js`.' },
        output_mode: { type: 'string', enum: ['files_with_matches', 'content', 'count'] },
        '-i': { type: 'boolean', description: 'Ignore letter case.' },
        '-A': { type: 'integer', description: 'Lines to show after each match, with `content`.' },
        '-B': { type: 'integer', description: 'Lines to show before each match.' },
        '-C': { type: 'integer', description: 'Lines to show around each match.' },
        multiline: { type: 'boolean', description: 'Let a match span lines.' },
        ...common,
      },
      required: ['pattern'],
    },
    ...traits,
  },
]

let registered: Promise<unknown> | undefined

/** Left until they are needed, since merely having them slows the start of every agent. */
export function addSearchTools($: EngineInterface): Promise<unknown> {
  return (registered ??= Promise.all(SEARCH_TOOLS.map(tool => $.tool.register(tool))))
}

export function namesSearchTool(limit: string[] | undefined): boolean {
  return SEARCH_TOOLS.some(tool => limit?.includes(tool.name))
}

/** Leaves out each file that a rule of the user's keeps from being read. The folder has been checked already. */
export async function search($: EngineInterface, agent: Agent, call: object): Promise<{ result: string }> {
  const query = { ...call, cwd: await $.session.cwd() }
  const found = await ask<string[]>($, 'search/files', query)
  const reads = found.map(file_path => ({ tool: 'Read', input: { file_path } }) as const)
  const ruled = await rulings($, agent, reads)
  const checked = reads.map(async (read, at) => {
    const { decision, rule } = stricter(await $.tool.check(read), ruled[at])
    return decision === 'allow' || (decision === 'ask' && !rule && !ruled[at]) ? [read.input.file_path] : []
  })
  return { result: await ask<string>($, 'search/report', [query, (await Promise.all(checked)).flat()]) }
}
