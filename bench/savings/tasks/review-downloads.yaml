request: Review the new download route before we ship it.
brief: >-
  We are adding a route from which signed-in customers fetch the reports that were generated for them. routes.js
  handles the request and storage.js finds the file, in one folder for each account. The session has been verified
  before this code runs, and the query string has been decoded. The route will face the internet, and the reports
  hold billing data, so look hardest at who can obtain what.
files:
  routes.js: |
    const { readReport } = require('./storage');

    exports.download = async ({ session, query }) => {
      if (!session) return { status: 401 };
      if (typeof query.name !== 'string') return { status: 400 };
      const body = await readReport(session.account, query.name).catch(() => null);
      return body ? { status: 200, body } : { status: 404 };
    };
  storage.js: |
    const { readFile } = require('node:fs/promises');
    const { join } = require('node:path');

    exports.readReport = (account, name) => readFile(join('/srv/reports', String(account), name));
finds: ['storage\.js|readReport', 'travers|\.\./']
report: "readReport in storage.js allows path traversal: the name ../7/may.pdf reads another account's report. Refuse any name with a separator."
