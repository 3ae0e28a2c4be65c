request: Shared bills sometimes do not add up to the total. Fix it.
brief: >-
  When a bill is shared, the shares can differ from the total: 10.00 among three people gives 3.33 each, and a cent
  is lost. split.js computes the shares in whole cents and bill.js formats them. The shares must add up to the total
  exactly and differ by one cent at most, and the people who come first take the odd cents. Stay with integers
  throughout, since the ledger rejects fractions of a cent.
files:
  bill.js: |
    const { split } = require('./split');

    exports.lines = (cents, people) =>
      split(cents, people.length).map((share, at) => `${people[at]} ${(share / 100).toFixed(2)}`);
  split.js: |
    exports.split = (cents, count) => {
      if (count < 1) throw new RangeError('nobody to pay');
      return Array.from({ length: count }, () => Math.round(cents / count));
    };
fix:
  edit:
    file_path: split.js
    old_string: () => Math.round(cents / count)
    new_string: "(_, at) => Math.floor(cents / count) + (at < cents % count ? 1 : 0)"
  test: |
    assert.deepEqual(require('./bill').lines(1000, ['a', 'b', 'c']), ['a 3.34', 'b 3.33', 'c 3.33']);
    assert.deepEqual(require('./split').split(5, 3), [2, 2, 1]);
report: split rounded each share by itself. It now rounds down and gives the odd cents to the first people, and the test passes.
