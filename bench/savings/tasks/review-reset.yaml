request: Review the password reset links before we ship them.
brief: >-
  Password reset is being rewritten. tokens.js issues and redeems the token that we send by e-mail, and reset.js is
  the handler behind the link. A link must be impossible to guess, work once, and stop working after 15 minutes. The
  tokens live in memory on purpose, since there is one process and a restart may void them. Rate limits and the rules
  for a good password are enforced elsewhere.
files:
  reset.js: |
    const { redeem } = require('./tokens');

    exports.reset = async (users, { token, password }) => {
      const user = redeem(token);
      if (!user) return { status: 403 };
      await users.setPassword(user, password);
      return { status: 204 };
    };
  tokens.js: |
    const { randomBytes } = require('node:crypto');

    const LIFETIME = 15 * 60 * 1000;
    const issued = new Map();
    const now = () => Math.floor(Date.now() / 1000);

    exports.issue = (user) => {
      const token = randomBytes(32).toString('hex');
      issued.set(token, { user, until: now() + LIFETIME });
      return token;
    };

    exports.redeem = (token) => {
      const entry = issued.get(token);
      issued.delete(token);
      return entry && entry.until > now() ? entry.user : null;
    };
finds: [lifetime, 'millisecond|\bms\b|\bdays\b']
report: "In tokens.js LIFETIME is in milliseconds but now() is in seconds, so a link lasts over ten days. Use one unit for both."
