//! Keeping secrets and denied files out of a run's requests.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join_all;
use serde_json::Value;
use tokio::task::JoinError;

use super::{Gateway, locked};
use crate::config::{Config, Key};
use crate::error::UserError;
use crate::log;
use crate::routing::RouteOptions;
use crate::secrets::{self, DeniedFiles, Findings, MARKER, Mask, Secrets, ToolCall};
use crate::wire::{self, Object};

impl Gateway {
    pub fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets
    }

    /// A mask for every secret that is known by now, and from now on for the key `also`. The log
    /// hides them too.
    pub async fn mask(&self, config: &Arc<Config>, also: Option<&str>) -> Arc<Mask> {
        self.secrets.add_keys(also.map(str::to_owned));
        let mut keys_read_for = self.keys_read_for.lock().await;
        if !keys_read_for.ptr_eq(&Arc::downgrade(config)) {
            let keys = config
                .endpoints
                .values()
                .filter_map(|endpoint| endpoint.key.as_ref());
            let values = join_all(keys.map(Key::value)).await;
            self.secrets
                .add_keys(values.into_iter().flatten().chain(config.available_keys()));
            *keys_read_for = Arc::downgrade(config);
        }
        let mask = self.secrets.mask(&config.sent_secrets);
        log::hide_also(&self.secrets, &mask);
        mask
    }

    /// Finds the credential files around `folder`. The search begins at once, and ends even if
    /// nobody waits for it.
    pub fn search(&self, folder: &Path) -> impl Future<Output = Result<(), UserError>> + use<> {
        let secrets = Arc::clone(&self.secrets);
        let folder = folder.to_owned();
        let search = tokio::task::spawn_blocking(move || secrets.search(&folder));
        async { search.await.map_err(|error| search_failed(&error))? }
    }
}

fn search_failed(error: &JoinError) -> UserError {
    UserError::new(format!("the search for secrets failed: {error}"))
}

/// Fails if the folder's path holds a secret. A worker that is shown a masked path could open none
/// of its files.
pub fn check_folder(folder: &Path, mask: &Mask) -> Result<(), UserError> {
    if mask.finds_in(&folder.to_string_lossy()) {
        let message = "this folder's path holds a key or an id of your account, \
                       which relay never sends to an endpoint";
        return Err(UserError::new(message).hint("work in a copy at another path"));
    }
    Ok(())
}

/// The filter that keeps secrets and denied files out of one run's tool results.
///
/// Each request repeats the conversation. A tool's result is judged once, so that it is sent the
/// same way each time and the provider's cache goes on hitting.
pub struct Screen {
    folder: PathBuf,
    has_searched: bool,
    denied: Option<DeniedFiles>,
    /// By the hash of each result that has been judged: the text to send, if it is another.
    judged: HashMap<u64, Option<String>>,
    hasher: foldhash::quality::RandomState,
    pub findings: Findings,
    /// How many of the findings the user has been told of.
    reported: usize,
}

/// A screen that the requests of one run share.
pub type SharedScreen = Arc<std::sync::Mutex<Screen>>;

/// A tool's result that has not been judged.
struct NewResult {
    hash: u64,
    tool: String,
    input: Value,
    output: String,
    is_error: bool,
}

impl Screen {
    pub fn for_run(options: &RouteOptions) -> SharedScreen {
        let folder = options.folder();
        let screen = Self {
            denied: DeniedFiles::of(&options.read_rules, &folder),
            folder,
            has_searched: false,
            judged: HashMap::default(),
            hasher: foldhash::quality::RandomState::default(),
            findings: Findings::default(),
            reported: 0,
        };
        Arc::new(screen.into())
    }

    /// Learns what a request's new results say about credential files, and judges them.
    pub async fn study(
        shared: &SharedScreen,
        gateway: &Gateway,
        request: &mut Object,
    ) -> Result<(), UserError> {
        if !locked(shared).has_searched {
            let folder = locked(shared).folder.clone();
            gateway.search(&folder).await?;
            locked(shared).has_searched = true;
        }
        let results = locked(shared).new_results(request);
        if results.is_empty() {
            return Ok(());
        }
        let shared = Arc::clone(shared);
        let secrets = Arc::clone(gateway.secrets());
        let judging = tokio::task::spawn_blocking(move || {
            for result in results {
                locked(&shared).judge(&result, &secrets);
            }
        });
        judging.await.map_err(|error| search_failed(&error))
    }

    fn new_results(&self, request: &mut Object) -> Vec<NewResult> {
        let mut new = Vec::new();
        wire::each_result(request, |result| {
            let hash = self.hasher.hash_one((result.id, &*result.text));
            if !self.judged.contains_key(&hash) {
                new.push(NewResult {
                    hash,
                    tool: result.tool.to_owned(),
                    input: result.input.clone(),
                    output: result.text.clone(),
                    is_error: result.is_error,
                });
            }
        });
        new
    }

    fn judge(&mut self, result: &NewResult, secrets: &Secrets) {
        let call = ToolCall::of(&result.tool, &result.input, &self.folder);
        // A command that has run and failed says so first.
        let is_refusal = result.is_error && !result.output.starts_with("Exit code ");
        secrets.learn_from_call(&call);
        secrets.learn_from_output(&call, &result.output);
        let replacement = if !is_refusal && let Some(file) = secrets.encoded_by(&call) {
            self.findings.kept_back.insert(secrets::Origin::File(file));
            Some(format!(
                "{MARKER} This prints a credential file encoded or cut up. \
                 Print it plainly to see its names."
            ))
        } else if let Some(denied) = &mut self.denied {
            denied.filter(&call, &result.output, is_refusal, &mut self.findings)
        } else {
            None
        };
        self.judged.insert(result.hash, replacement);
    }

    /// Puts the judged results into a request that has been studied.
    pub fn replace_results(&self, request: &mut Object) {
        if self.judged.values().all(Option::is_none) {
            return;
        }
        wire::each_result(request, |result| {
            let hash = self.hasher.hash_one((result.id, &*result.text));
            if let Some(Some(replacement)) = self.judged.get(&hash) {
                replacement.clone_into(result.text);
            }
        });
    }

    /// Tells the user what has been kept back since the last notice.
    pub fn take_notice(&mut self, config: &Config) -> Option<String> {
        let notice = self.findings.notice(self.reported, &self.folder, config);
        self.reported = self.findings.kept_back.len();
        notice
    }
}
