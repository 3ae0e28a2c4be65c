// Tasks and runs as the rows of a tree view.

import { ThemeColor, ThemeIcon, TreeItem, TreeItemCollapsibleState } from 'vscode'
import type { Run, Task } from './feed'

export type Row = TreeItem & { children?: Row[] }

const ICONS: Record<string, [icon: string, colour: string]> = {
  ready: ['circle-large-outline', 'charts.green'],
  in_progress: ['play-circle', 'charts.blue'],
  review: ['eye', 'charts.purple'],
  blocked: ['circle-slash', 'charts.red'],
  running: ['play-circle', 'charts.blue'],
  waiting: ['question', 'charts.yellow'],
}

/** A task comes after its parent. */
export function taskRows(tasks: Task[]): Row[] {
  const top: Row[] = []
  const line: Row[] = []
  for (const { task_id, title, status, depth, agent_id, depends_on, cause } of tasks) {
    const links = [agent_id && `agent ${agent_id.slice(0, 8)}`, depends_on && `depends on ${depends_on.join(', ')}`]
    const own = row(task_id, status, title, [task_id, cause ? `${status}: ${cause}` : status, ...links])
    const parent = line[depth - 1]
    if (parent) parent.collapsibleState = TreeItemCollapsibleState.Expanded
    const siblings = parent ? (parent.children ??= []) : top
    siblings.push(own)
    line[depth] = own
  }
  return top
}

export function runRows(runs: Run[]): Row[] {
  return runs.map(({ id, status, title, model, started_at, activity, task_id }) => {
    const doing = status === 'waiting' ? 'waits for an answer: run `relay asks`' : activity
    return row(id, status, title, [model, elapsed(started_at), doing, task_id, id])
  })
}

function row(id: string, status: string, title: string, facts: (string | null | undefined)[]): Row {
  const [icon, colour] = ICONS[status] ?? ['circle-large-outline', 'disabledForeground']
  const known = facts.flatMap(fact => (fact ? [oneLine(fact)] : []))
  const label = oneLine(title)
  const iconPath = new ThemeIcon(icon, new ThemeColor(colour))
  return { id, label, iconPath, description: known.join(' · '), tooltip: [label, ...known].join('\n') }
}

function oneLine(text: string): string {
  return text.replace(/\s+/g, ' ').replace(/\p{Cc}/gu, '\ufffd')
}

function elapsed(since: string): string {
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(since)) / 1000))
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m ${seconds % 60}s`
}
