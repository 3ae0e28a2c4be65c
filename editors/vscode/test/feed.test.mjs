import assert from 'node:assert/strict'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'
import { follow } from '../out/feed.js'

/** What is heard from a `relay` that is this script, up to its problem. With no script, there is no `relay`. */
function hear(context, script) {
  const folder = mkdtempSync(join(tmpdir(), 'relay-'))
  context.after(() => rmSync(folder, { recursive: true }))
  const program = join(folder, 'relay')
  if (script) writeFileSync(program, `#!/bin/sh\n${script}`, { mode: 0o700 })
  const snapshots = []
  return new Promise(resolve => {
    follow(program, folder, snapshot => snapshots.push(snapshot), problem => resolve({ snapshots, problem }))
  })
}

test('snapshots arrive whole, and an error in the words of relay', async context => {
  const script = `printf '{"tasks":[],'; sleep 0.1; echo '"runs":[]}'; echo 'the store is damaged' >&2; exit 1`
  const { snapshots, problem } = await hear(context, script)
  assert.deepEqual(snapshots, [{ tasks: [], runs: [] }])
  assert.match(problem, /relay has stopped: the store is damaged/)
})

test('a missing relay names the setting', async context => {
  assert.match((await hear(context)).problem, /was not found.*relay\.path/)
})

test('another program of that name is told from relay', async context => {
  assert.match((await hear(context, 'echo Usage; cat')).problem, /is not task-relay's/)
})
