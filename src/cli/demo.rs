//! `relay demo`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::output;
use crate::assets::PLUGIN;
use crate::backend;
use crate::claude_code::{self, PINNED_VERSION};
use crate::claude_plugin::install;
use crate::config::Backend;
use crate::demo::{DemoScenario, Request, Scratch, pinned_claude};
use crate::os::files;

const FILES: [(&str, &str); 4] = [
    ("README.txt", "A small HTTP client.\n"),
    ("config.txt", "retry_limit = 5\n"),
    ("client.txt", "retry while attempts < retry_limit\n"),
    ("tests.txt", "gives up after the retry limit\n"),
];

pub async fn run() -> Result<()> {
    let claude = supported_claude().await?;
    output::say(
        "The real Claude Code makes one delegation, in a scratch home.\n\
         Both models are scripted stand-ins on loopback: no key or account is used.",
    )?;
    let native = perform(&claude, "Without relay", false).await?;
    let relayed = perform(&claude, "With relay", true).await?;
    let kilobytes =
        |requests: &[Request]| requests.iter().map(|request| request.bytes).sum::<usize>() / 1000;
    output::say(format!(
        "\nClaude served {} requests ({} KB) without relay, and {} ({} KB) with it. It read the \
         same report both times.",
        native.len(),
        kilobytes(&native),
        relayed.len(),
        kilobytes(&relayed),
    ))
}

/// The user's Claude Code if it is new enough, or else the pinned one.
async fn supported_claude() -> Result<PathBuf> {
    if let Ok(program) = backend::program(Backend::Claude)
        && let Some(version) = version_in_scratch(&program).await
        && claude_code::is_supported(&version)
    {
        return Ok(program);
    }
    output::note(format!(
        "No Claude Code {PINNED_VERSION} or later is on PATH, so npm fetches it, once."
    ));
    pinned_claude(&files::state()?.join("demo"))
}

async fn version_in_scratch(claude: &Path) -> Option<String> {
    let scratch = Scratch::new(&[]).ok()?;
    backend::version_of(scratch.command(claude)).await.ok()
}

/// Shows who served each request, and gives those that Claude served.
async fn perform(claude: &Path, title: &str, with_relay: bool) -> Result<Vec<Request>> {
    let mut scratch = Scratch::new(&[])?;
    for (name, text) in FILES {
        scratch.write(Path::new("project").join(name), text)?;
    }
    let scenario = DemoScenario::start(FILES.map(|(name, _)| name.to_owned()).into())?;
    scratch.play_claude_at(scenario.claude.url());
    if with_relay {
        install::install(&scratch.path("home/.claude/skills").join(PLUGIN))?;
        scenario.write_config(&scratch.path("home/.relay.yaml"), "cheap-model")?;
    }
    let result = scenario.perform(scratch.command(claude)).await?;
    ensure!(
        result.contains(DemoScenario::REPORT),
        "the delegation failed: {result}"
    );

    let by_claude = scenario.claude.requests();
    let by_worker = scenario.worker.requests();
    ensure!(
        by_worker.is_empty() != with_relay,
        "the subagent was not relayed: {result}"
    );
    output::say(format!("\n{title}"))?;
    show_requests(&by_claude, &by_worker)?;
    Ok(by_claude)
}

fn show_requests(by_claude: &[Request], by_worker: &[Request]) -> Result<()> {
    let mut served: Vec<_> = by_claude
        .iter()
        .map(|request| (request, "Claude (stand-in)"))
        .collect();
    served.extend(
        by_worker
            .iter()
            .map(|request| (request, "cheap-model (stand-in)")),
    );
    served.sort_by_key(|(request, _)| request.at);
    let last = served.len() - 1;
    let rows = served.iter().enumerate().map(|(at, (request, server))| {
        let step = match FILES.get(request.results.len()) {
            _ if at == 0 => "main: delegate".to_owned(),
            _ if at == last => "main: answer".to_owned(),
            Some((file, _)) => format!("  subagent: read {file}"),
            None => "  subagent: report".to_owned(),
        };
        [
            step,
            (*server).to_owned(),
            format!("{} KB", request.bytes / 1000),
        ]
    });
    output::table(["REQUEST", "SERVED BY", "SIZE"], rows)
}
