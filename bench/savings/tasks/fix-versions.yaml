request: The updater offers 1.9.0 although 1.10.0 is out. Fix it.
brief: >-
  Since release 1.10.0 the updater names 1.9.0 as the newest, and even offers it to people who already run 1.10.0.
  updater.js picks the release, with the comparison in versions.js. Our versions are always three numbers with dots,
  with no prefix and no pre-release part, so do not bring in a semver package. The comparison is also handed to
  Array.sort, so it must still return a negative number, zero or a positive number.
files:
  updater.js: |
    const { compare } = require('./versions');

    exports.offer = (installed, releases) => {
      const newest = [...releases].sort(compare).at(-1);
      return newest && compare(newest, installed) > 0 ? newest : null;
    };
  versions.js: |
    const parts = (version) => version.split('.');

    exports.compare = (left, right) => {
      const [a, b] = [parts(left), parts(right)];
      const at = a.findIndex((part, index) => part !== b[index]);
      if (at < 0) return 0;
      return a[at] < b[at] ? -1 : 1;
    };
fix:
  edit: { file_path: versions.js, old_string: "split('.')", new_string: "split('.').map(Number)" }
  test: |
    const { offer } = require('./updater');
    assert.equal(offer('1.8.0', ['1.10.0', '1.9.0']), '1.10.0');
    assert.equal(offer('1.10.0', ['1.10.0', '1.9.0']), null);
report: versions.js compared the parts as text, so "9" came after "10". They are now numbers, and the test passes.
