request: Review the customer search before we ship it.
brief: >-
  The support console is getting a customer search with sortable columns. handler.js reads the request and
  customers.js queries PostgreSQL through the usual driver, where $1 and $2 are bound parameters. Support staff belong
  to one region and must see only its customers. Every value in the query string comes from the browser as it was
  typed. The table has about two million rows, with indexes on region and name.
files:
  handler.js: |
    const { search } = require('./customers');

    exports.handle = async (db, { staff, query }) => {
      const rows = await search(db, staff.region, String(query.text ?? ''), query.sort ?? 'name');
      return { status: 200, body: rows };
    };
  customers.js: |
    exports.search = async (db, region, text, sort) => {
      const statement = `SELECT id, name FROM customers WHERE region = $1 AND name LIKE $2 ORDER BY ${sort} LIMIT 50`;
      return (await db.query(statement, [region, `${text}%`])).rows;
    };
finds: ['sort|order by', inject]
report: "search in customers.js pastes sort into ORDER BY, which is SQL injection: a subquery there can read any region. Map it to a fixed list of columns."
