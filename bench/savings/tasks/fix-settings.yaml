request: One tenant's settings show up for other tenants. Fix it.
brief: >-
  After one tenant sets a dark theme, tenants who have set nothing get it too, until the server restarts. tenants.js
  looks up what a tenant has saved, and settings.js lays that over the defaults. The settings are flat, so no deep
  merge is needed. A tenant's own values must win over the defaults, false and 0 included, and no call may change
  what a later call returns, or what an earlier one has returned.
files:
  tenants.js: |
    const { withDefaults } = require('./settings');

    exports.settingsOf = (saved, tenant) => withDefaults(saved.get(tenant) ?? {});
  settings.js: |
    const DEFAULTS = { theme: 'light', pageSize: 25, digest: true };

    exports.withDefaults = (own) => Object.assign(DEFAULTS, own);
fix:
  edit: { file_path: settings.js, old_string: "Object.assign(DEFAULTS, own)", new_string: "({ ...DEFAULTS, ...own })" }
  test: |
    const saved = new Map([['a', { theme: 'dark', digest: false }]]);
    const [a, b] = ['a', 'b'].map((tenant) => require('./tenants').settingsOf(saved, tenant));
    assert.deepEqual([a.theme, a.digest, b.theme, b.digest], ['dark', false, 'light', true]);
report: withDefaults wrote each tenant's values into the shared defaults. It now builds a new object, and the test passes.
