//! This repository as a git marketplace on loopback. Claude Code takes no `file://` address.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use axum::body::Bytes;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};
use test_support::LoopbackServer;

use super::World;

/// A git server with one repository.
pub struct Marketplace {
    pub url: String,
    _server: LoopbackServer,
}

impl Marketplace {
    /// Serves the working tree as it is now, without what git ignores.
    pub fn serve(world: &World) -> Self {
        copy_checkout(&world.path("served/task-relay.git"));
        world.make_repository();
        world.sh(
            "cd ../served/task-relay.git && git init -q && git add . && git commit -qm release",
        );

        let root = world.path("served");
        let backend = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            ask_git(&root, &method, &uri, &headers, &body)
        };
        let server = LoopbackServer::start(axum::Router::new().fallback(backend)).unwrap();
        Self {
            url: format!("{}/task-relay.git", server.url),
            _server: server,
        }
    }
}

fn copy_checkout(to: &Path) {
    let checkout = env!("CARGO_MANIFEST_DIR");
    let entries = ignore::WalkBuilder::new(checkout)
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    for file in entries.flatten().filter(|entry| entry.path().is_file()) {
        let copy = to.join(file.path().strip_prefix(checkout).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file.path(), copy).unwrap();
    }
}

/// Passes a request to git's CGI program.
fn ask_git(root: &Path, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
    let header = |name| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    let mut git = Command::new("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", method.as_str()),
            ("PATH_INFO", uri.path()),
            ("QUERY_STRING", uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", header(CONTENT_TYPE)),
            ("HTTP_CONTENT_ENCODING", header(CONTENT_ENCODING)),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    git.stdin.take().unwrap().write_all(body).unwrap();
    let output = git.wait_with_output().unwrap().stdout;
    let blank_line = output
        .array_windows()
        .position(|four| four == b"\r\n\r\n")
        .unwrap();
    let (head, body) = output.split_at(blank_line + 4);
    let kind = str::from_utf8(head)
        .unwrap()
        .lines()
        .find_map(|line| line.strip_prefix("Content-Type: "));
    ([(CONTENT_TYPE, kind.unwrap_or_default())], body.to_vec()).into_response()
}
