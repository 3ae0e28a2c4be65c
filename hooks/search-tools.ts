// The Glob and Grep that the mod supplies. `src/search.rs` runs them.

import type { EngineInterface, ToolSpec } from 'claude-code'
import type { Agent } from './agents'
import { ask } from './gateway'
import type { Guards } from './protocol'

/** Their names in Claude Code, which puts the plugin's name before a mod's tool. */
export const SEARCH_TOOL_NAMES = ['mcp__task-relay__Glob', 'mcp__task-relay__Grep'] as const

const common = {
  path: {
    type: 'string',
    description: 'The file or folder to search. Default: the working directory.',
  },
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
      properties: {
        pattern: { type: 'string', description: 'A glob such as `src/**/*.{ts,tsx}`.' },
        ...common,
      },
      required: ['pattern'],
    },
    ...traits,
  },
  {
    name: 'Grep',
    description:
      'Search the text of files, as ripgrep does. Skips binary files and what .gitignore lists.',
    inputSchema: {
      type: 'object',
      properties: {
        pattern: { type: 'string', description: 'A regular expression.' },
        glob: { type: 'string', description: 'Only files whose names match, such as `*.py`.' },
        type: {
          type: 'string',
          description: 'Only files of a ripgrep type, such as `rust` or `js`.',
        },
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

export function isSearchTool(tool: string): boolean {
  return SEARCH_TOOL_NAMES.some(name => name === tool)
}

/** Left until they are needed, since merely having them slows the start of every agent. */
export async function addSearchTools($: EngineInterface): Promise<void> {
  registered ??= Promise.all(SEARCH_TOOLS.map(tool => $.tool.register(tool)))
  await registered
}

export async function addSearchToolsFor($: EngineInterface, guards?: Guards): Promise<void> {
  if (guards?.searchTools.length) await addSearchTools($)
}

/** relay finds the files, Claude Code says if each may be read, and relay reports on those. */
export async function search(
  $: EngineInterface,
  agent: Agent,
  call: { tool: string; agentId?: string },
): Promise<{ result: string }> {
  const query = { ...call, cwd: await $.session.cwd() }
  const paths = await ask($, 'search/files', query)
  const files = await Promise.all(
    paths.map(async path => {
      const own = await $.tool.check({ tool: 'Read', input: { file_path: path } })
      return { path, own }
    }),
  )
  const question = { agentId: call.agentId, limits: agent.guards?.limits, query, files }
  return { result: await ask($, 'search/report', question) }
}
