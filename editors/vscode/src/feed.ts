// The snapshots that `relay visualize --json --watch` prints.

import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

export type Snapshot = { tasks: Task[]; runs: Run[] }

export type Task = {
  task_id: string
  title: string
  status: string
  /** 0 if its parent is not listed. */
  depth: number
  agent_id?: string
  depends_on?: string[]
  cause?: string
}

export type Run = {
  id: string
  status: string
  model: string
  title: string
  task_id: string | null
  activity: string | null
  started_at: string
  ended_at: string | null
}

/** Reports each snapshot, and at most one problem, after which it is silent. Gives the function that stops it. */
export function follow(
  program: string,
  cwd: string,
  onSnapshot: (snapshot: Snapshot) => void,
  onProblem: (problem: string) => void,
): () => void {
  // relay ends when its stdin closes, so it does not outlive an editor that crashes.
  const child = spawn(program, ['visualize', '--json', '--watch'], { cwd })
  let isStopped = false
  let complaint = ''
  const stop = () => {
    isStopped = true
    child.stdin.destroy()
  }
  const fail = (problem: string) => {
    if (!isStopped) onProblem(`${problem} Then run "Relay: Refresh Views".`)
    stop()
  }
  child.stderr.setEncoding('utf8').on('data', (text: string) => (complaint += text))
  child.on('error', (error: NodeJS.ErrnoException) => {
    const cause = error.code === 'ENOENT' ? 'was not found' : `cannot be started (${error.code})`
    fail(`"${program}" ${cause}. Install task-relay, or set relay.path to the program's full path.`)
  })
  child.on('close', (code, signal) => {
    fail(`relay has stopped: ${complaint.trim() || (signal ?? `exit code ${code}`)}.`)
  })
  createInterface(child.stdout).on('line', line => {
    const snapshot = parse(line)
    if (!snapshot) fail(`"${program}" is not task-relay's program. Set relay.path to the one that is.`)
    else if (!isStopped) onSnapshot(snapshot)
  })
  return stop
}

function parse(line: string): Snapshot | undefined {
  try {
    const { tasks, runs } = JSON.parse(line) as Partial<Snapshot>
    return tasks && runs && { tasks, runs }
  } catch {
    return undefined
  }
}
