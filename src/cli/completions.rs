//! `relay completions`

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};

/// The arguments of `relay completions`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will load them
    shell: Shell,
}

pub fn run(args: &Args) -> Result<()> {
    // clap_complete (4.6) would offer the hidden commands too.
    let cli = Cli::command();
    let mut offered = clap::Command::new("relay")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(
            cli.get_subcommands()
                .filter(|command| !command.is_hide_set()),
        );
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered, "relay", &mut script);
    output::say(String::from_utf8(script)?.trim_end())
}
