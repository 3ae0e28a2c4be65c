// Keeps the Explorer's two views in step with relay.

import { EventEmitter, commands, window, workspace, type ExtensionContext } from 'vscode'
import { follow, type Run, type Snapshot } from './feed'
import { runRows, taskRows, type Row } from './rows'

export function activate({ subscriptions }: ExtensionContext): void {
  const tasks = view('relay.tasks', 'No open tasks. Add one with: relay task create "<title>"')
  const agents = view('relay.agents', 'No agent is running.')
  let live: Run[] = []
  let stop = () => {}

  const show = (snapshot: Snapshot) => {
    live = snapshot.runs.filter(run => run.ended_at === null)
    tasks.show(taskRows(snapshot.tasks))
    agents.show(runRows(live))
  }
  const explain = (problem: string) => {
    live = []
    for (const each of [tasks, agents]) each.show([], problem)
  }
  const start = () => {
    stop()
    const folder = workspace.workspaceFolders?.[0]
    const program = workspace.getConfiguration('relay').get<string>('path') || 'relay'
    if (folder) stop = follow(program, folder.uri.fsPath, show, explain)
    else explain('Open a folder to see its tasks and agents.')
  }
  const clock = setInterval(() => live.length > 0 && agents.show(runRows(live)), 1000)

  subscriptions.push(
    tasks,
    agents,
    commands.registerCommand('relay.refresh', start),
    workspace.onDidChangeWorkspaceFolders(start),
    workspace.onDidChangeConfiguration(change => change.affectsConfiguration('relay') && start()),
    { dispose: () => clearInterval(clock) },
    { dispose: () => stop() },
  )
  start()
}

function view(id: string, whenEmpty: string) {
  const changed = new EventEmitter<void>()
  let top: Row[] = []
  const tree = window.createTreeView<Row>(id, {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getTreeItem: row => row,
      getChildren: row => (row ? row.children : top),
    },
  })
  return {
    show(rows: Row[], message = whenEmpty) {
      tree.message = rows.length > 0 ? undefined : message
      // A run's every step brings a snapshot, and a redrawn tree loses its hover.
      if (JSON.stringify(rows) === JSON.stringify(top)) return
      top = rows
      changed.fire()
    },
    dispose: () => void tree.dispose(),
  }
}
