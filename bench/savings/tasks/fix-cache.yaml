request: Our cache throws out the entries that we use most. Fix it.
brief: >-
  The profile cache has a poor hit rate, and the logs show that the busiest profiles are loaded again and again.
  cache.js is meant to evict the least recently used entry once it is over its capacity, and profiles.js is its only
  caller. A read should count as a use, and so should a write. It relies on the insertion order of a Map, which is
  fine: keep that design, keep both operations constant in time, and add no dependency.
files:
  profiles.js: |
    const { Cache } = require('./cache');

    exports.loader = (load, capacity) => {
      const cache = new Cache(capacity);
      return (id) => cache.get(id) ?? cache.set(id, load(id));
    };
  cache.js: |
    exports.Cache = class {
      entries = new Map();

      constructor(capacity) {
        this.capacity = capacity;
      }

      get(key) {
        return this.entries.get(key);
      }

      set(key, value) {
        this.entries.delete(key);
        this.entries.set(key, value);
        if (this.entries.size > this.capacity) this.entries.delete(this.entries.keys().next().value);
        return value;
      }
    };
fix:
  edit:
    file_path: cache.js
    old_string: return this.entries.get(key);
    new_string: "return this.entries.has(key) ? this.set(key, this.entries.get(key)) : undefined;"
  test: |
    const loaded = [];
    const profile = require('./profiles').loader((id) => loaded.push(id), 2);
    [...'abacab'].forEach(profile);
    assert.equal(loaded.join(''), 'abcb');
report: A read did not refresh an entry, so the oldest was evicted however busy. get now moves it to the end, and the test passes.
