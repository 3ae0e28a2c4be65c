//! From a spec to a recorded run. Whatever can be found wrong beforehand is found here, so that it
//! leaves no failed run behind.

use std::sync::Arc;

use anyhow::Result;

use super::Supervisor;
use crate::config::{Config, Mode, ModelRef, Retention};
use crate::gateway::{self, Address, Gateway, Server};
use crate::os::environment;
use crate::runs::RunSpec;
use crate::secrets::Findings;
use crate::store::{NewRun, Owner, Store};
use crate::tasks::Board;
use crate::types::RunId;
use crate::{asks, backend, git};

impl Supervisor {
    pub(super) async fn start(mut spec: RunSpec, gateway: Arc<Gateway>) -> Result<Self> {
        let config = gateway.config().current()?;
        let store = Store::open()?;
        let chain = spec
            .worker
            .chain
            .iter()
            .map(|name| config.model_ref(name))
            .collect::<Result<Vec<_>, _>>()?;
        backend::check_any(&chain, &spec.worker, &config)?;
        let (address, server) = serve(&spec, &chain, &gateway).await?;
        hide_secrets(&mut spec, &gateway, &config, &address.token).await?;
        spec.task += &asks::late_answers(&store, &spec.session)?;
        let owner = store.become_owner()?;
        Ok(Self {
            run: record(&spec, &store, &owner)?,
            spec,
            chain,
            store,
            config,
            gateway,
            address,
            _server: server,
            _owner: owner,
        })
    }
}

/// Gives the address of the run's gateway, with its server unless it is another process's.
async fn serve(
    spec: &RunSpec,
    chain: &[ModelRef],
    gateway: &Arc<Gateway>,
) -> Result<(Address, Option<Server>)> {
    // A worker has no keys, so its runs use the gateway of the run above.
    if spec.parent.is_some()
        && let Some(address) = environment::text(environment::GATEWAY)
    {
        return Ok((serde_json::from_str(&address)?, None));
    }
    if let Some(ModelRef::Model(first)) = chain.first() {
        first.endpoint.api_key().await?;
    }
    let server = Server::on_loopback(Arc::clone(gateway)).await?;
    Ok((server.address.clone(), Some(server)))
}

/// Masks the task and the flags, which are about to be stored and sent.
async fn hide_secrets(
    spec: &mut RunSpec,
    gateway: &Gateway,
    config: &Arc<Config>,
    token: &str,
) -> Result<()> {
    let worker = &mut spec.worker;
    let stays_with_claude = worker.stays_with_claude(config);
    if !stays_with_claude {
        gateway.search(worker.folder()).await?;
    }
    // This also has the gateway read the keys, which either mask needs.
    let mut mask = gateway.mask(config, Some(token)).await;
    if stays_with_claude {
        mask = gateway.secrets().key_mask().into();
    }
    if worker.chain.iter().any(|name| config.model(name).is_ok()) {
        gateway::check_folder(&worker.cwd, &mask)?;
    }
    let mut findings = Findings::default();
    spec.task = mask.hide(&spec.task, &mut findings).into_owned();
    spec.title = spec.title.as_deref().map(|title| mask.redact(title));
    // Unlike the task, a flag may be a path, which has to stay one.
    let rewrite = |value: &str| mask.restored(&mask.redact(value));
    worker.permissions.rewrite_texts(&rewrite);
    worker.options.rewrite_texts(&rewrite);
    spec.notes.extend(findings.notice(0, &worker.cwd, config));
    Ok(())
}

/// A run that loses the race for its task on the board is never recorded.
fn record(spec: &RunSpec, store: &Store, owner: &Owner) -> Result<RunId> {
    let project = git::project_of(&spec.worker.cwd);
    let new_run = NewRun {
        mode: Mode::Process,
        model: &spec.model,
        agent_type: spec.worker.agent_type.as_deref(),
        title: spec.title.as_deref().unwrap_or(&spec.task),
        task: &spec.task,
        project: &project,
        session: &spec.session,
        parent: spec.parent.as_ref(),
        caller_session: spec.caller_session.as_ref(),
        worker_config: serde_json::to_value(&spec.worker)?,
    };
    store.atomically(|| {
        let run = store.start_run(owner, &new_run)?;
        if let Some((task, actor)) = &spec.claim {
            let board = Board::open(store, &project, actor.clone(), Retention::default())?;
            board.claim(*task, &run, &spec.session)?;
        }
        Ok(run)
    })
}
