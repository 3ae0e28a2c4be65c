//! `relay asks`

use anyhow::Result;

use super::output;
use super::runs::Scope;
use crate::asks::how_to_answer;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let store = Store::open()?;
    let asks = store.open_asks(args.scope.project(&store)?.as_deref())?;
    if args.json {
        return output::json(&asks);
    }
    let entries = asks.iter().map(|ask| {
        let remark = ask
            .remark
            .as_ref()
            .map(|it| format!("({it})\n"))
            .unwrap_or_default();
        format!(
            "{} is waiting for {}\n{remark}To go on, {}.",
            ask.asker(),
            ask.subject,
            how_to_answer(ask)
        )
    });
    output::say(if asks.is_empty() {
        "No run is waiting.".into()
    } else {
        entries.collect::<Vec<_>>().join("\n\n")
    })
}
