request: Uploads fail at the first network error, although we retry them. Fix it.
brief: >-
  An upload should be tried three times, but the server's log shows one attempt before the user sees the error.
  upload.js wraps the transport in the helper from retry.js. The transport is asynchronous and rejects on a network
  error. After the last attempt the caller must get the last error itself, not a wrapper, and a success must end the
  attempts at once. Do not add a delay between attempts: the transport has its own.
files:
  upload.js: |
    const { retry } = require('./retry');

    exports.upload = (transport, file) => retry(3, () => transport(`/files/${encodeURIComponent(file.name)}`, file.body));
  retry.js: |
    exports.retry = async (attempts, action) => {
      for (let attempt = 1; ; attempt++) {
        try {
          return action();
        } catch (error) {
          if (attempt >= attempts) throw error;
        }
      }
    };
fix:
  edit: { file_path: retry.js, old_string: return action(), new_string: return await action() }
  test: |
    const { upload } = require('./upload');
    const failing = (times, calls = 0) => async () => (++calls > times ? calls : Promise.reject(new Error(`no ${calls}`)));
    upload(failing(2), { name: 'a' }).then((calls) => assert.equal(calls, 3));
    assert.rejects(upload(failing(9), { name: 'a' }), /no 3/);
report: retry returned the promise without awaiting it, so a rejection escaped the catch. It now awaits, and the test passes.
