//! This repository as a git marketplace on loopback. Claude Code takes no `file://` address.

use std::future::IntoFuture;
use std::io::Write;
use std::process::{Command, Stdio};

use axum::body::Bytes;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, Uri};
use tokio::runtime::Runtime;

use super::World;

pub struct Marketplace {
    pub url: String,
    _runtime: Runtime,
}

impl Marketplace {
    /// Serves the working tree as it is now, without what git ignores.
    pub fn serve(world: &World) -> Self {
        let checkout = env!("CARGO_MANIFEST_DIR");
        let mut files = ignore::WalkBuilder::new(checkout);
        files
            .hidden(false)
            .require_git(false)
            .filter_entry(|entry| entry.file_name() != ".git");
        for file in files
            .build()
            .flatten()
            .filter(|entry| entry.path().is_file())
        {
            let copy = world
                .path("served/task-relay.git")
                .join(file.path().strip_prefix(checkout).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(file.path(), copy).unwrap();
        }
        world.make_repository();
        world.sh(
            "cd ../served/task-relay.git && git init -q && git add . && git commit -qm release",
        );

        let root = world.path("served");
        let backend = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let header = |name| {
                headers
                    .get(name)
                    .map_or("", |value| value.to_str().unwrap())
            };
            let mut git = Command::new("git");
            git.arg("http-backend")
                .env("GIT_PROJECT_ROOT", &root)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .envs([
                    ("GIT_HTTP_EXPORT_ALL", "1"),
                    ("REQUEST_METHOD", method.as_str()),
                    ("PATH_INFO", uri.path()),
                    ("QUERY_STRING", uri.query().unwrap_or_default()),
                    ("CONTENT_TYPE", header(CONTENT_TYPE)),
                    ("HTTP_CONTENT_ENCODING", header(CONTENT_ENCODING)),
                ]);
            let mut git = git.spawn().unwrap();
            git.stdin.take().unwrap().write_all(&body).unwrap();
            let output = git.wait_with_output().unwrap().stdout;
            let (head, body) = output.split_at(
                output
                    .windows(4)
                    .position(|four| four == b"\r\n\r\n")
                    .unwrap()
                    + 4,
            );
            let kind = str::from_utf8(head)
                .unwrap()
                .lines()
                .find_map(|line| line.strip_prefix("Content-Type: "));
            (
                [(CONTENT_TYPE, kind.unwrap_or_default().to_owned())],
                body.to_vec(),
            )
        };
        let runtime = Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}/task-relay.git", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(backend)).into_future());
        Self {
            url,
            _runtime: runtime,
        }
    }
}
