//! `relay visualize`

use anyhow::Result;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<()> {
    Ok(())
}
