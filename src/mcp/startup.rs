//! Putting the server's settings into its environment, where its runs and flows find them.
//!
//! A process cannot safely change its own environment. So if a variable has to change, the server
//! replaces itself with a new relay that has it. That keeps its process id and its stdio.

use std::env;
use std::ffi::OsString;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::config::server::{self, Profile, ServerConfig, ServerFlags, Storage};
use crate::error::UserError;
use crate::os::{environment, files};

/// The hidden flag that tells the new relay on which descriptor its [`Startup`] is.
pub const STARTUP_FLAG: &str = "startup-fd";

/// What the server needs to know besides its environment.
#[derive(Serialize, Deserialize)]
pub struct Startup {
    pub profile: Option<Profile>,
    /// The token of the HTTP API. It is not in the environment, where a run would inherit it.
    pub http_token: Option<String>,
    /// The folder of a store that is to end with the server.
    pub temporary_folder: Option<OsString>,
    /// The variables that were set to a path, without which it must not serve.
    path_variables: Vec<String>,
}

/// A variable with the value that it is to have; `None` if it is to be unset.
type Change = (&'static str, Option<OsString>);

impl Startup {
    /// Works out the server's settings. It returns only if the environment has them already.
    /// Otherwise the command starts again, with [`STARTUP_FLAG`].
    pub fn apply(flags: &ServerFlags) -> Result<Self> {
        let settings = ServerConfig::load_with(flags)?;
        let store = StoreChoice::of(&settings)?;
        let mut paths = Vec::new();
        if let Some(folder) = &flags.config_dir {
            paths.push((server::CONFIG_DIR, path::absolute(folder)?));
        }
        if let Some(file) = store.file() {
            paths.push((environment::SQLITE, path::absolute(file)?));
        }
        let startup = Self {
            profile: settings.profile,
            http_token: environment::text(environment::HTTP_TOKEN),
            temporary_folder: store.temporary_folder(),
            path_variables: paths.iter().map(|(name, _)| (*name).to_owned()).collect(),
        };
        let mut changes = other_changes(flags, &settings);
        for (name, path) in paths {
            changes.push((name, Some(path.into())));
        }
        changes.retain(|(name, value)| env::var_os(name) != *value);
        if changes.is_empty() {
            return Ok(startup);
        }
        let Err(error) = startup.restart(changes);
        Err(error.context("cannot start the server with its settings"))
    }

    /// Replaces this process. No destructor runs, so a temporary folder stays for the new one.
    fn restart(&self, changes: Vec<Change>) -> Result<!> {
        let (reader, writer) = std::io::pipe()?;
        // Nobody reads yet, so a write that does not fit in the pipe would wait for ever.
        ioctl_fionbio(&writer, true)?;
        serde_json::to_writer(writer, self)?;
        fcntl_setfd(&reader, FdFlags::empty())?;

        let mut command = Command::new(files::own_program()?);
        // The command has no positional arguments, so a `--` only hides the flag that follows.
        command.args(env::args_os().skip(1).filter(|word| word != "--"));
        command.arg(format!("--{STARTUP_FLAG}={}", reader.as_raw_fd()));
        for (name, value) in changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Err(command.exec().into())
    }

    /// Reads what [`Self::apply`] has left for this process.
    pub fn receive(descriptor: RawFd) -> Result<Self> {
        let json = std::fs::read(format!("/dev/fd/{descriptor}"))
            .context("cannot read the server's settings")?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Fails if a path has been lost. Each relay drops a variable whose value is also in the
    /// project's Claude Code settings, and would then use another policy or store.
    pub fn check_environment(&self) -> Result<()> {
        for name in &self.path_variables {
            if environment::path(name).is_none() {
                let problem = format!("relay ignores {name}, since this project's settings set it");
                bail!(UserError::new(problem).hint("remove it from the `env` of those settings"));
            }
        }
        Ok(())
    }
}

/// The changes to the variables that hold no path.
fn other_changes(flags: &ServerFlags, settings: &ServerConfig) -> Vec<Change> {
    let word = |word: &str| Some(OsString::from(word));
    let mut changes = vec![(environment::HTTP_TOKEN, None)];
    if let Some(profile) = settings.profile {
        changes.push((server::PROFILE, word(profile.into())));
    }
    if flags.has_transport {
        changes.push((server::TRANSPORT, None));
    }
    // A server that one of its workers starts must use this store, and not make one in memory.
    if env::var_os(server::STORAGE).is_some() || settings.storage_in_file == Some(Storage::Memory) {
        changes.push((server::STORAGE, word(Storage::Sqlite.into())));
    }
    changes
}

/// The store that the server is to use.
enum StoreChoice {
    /// The one that every relay shares.
    Shared,
    File(PathBuf),
    /// Each run has a process of its own, so even a store "in memory" has to be a file.
    Temporary(TempDir),
}

impl StoreChoice {
    fn of(settings: &ServerConfig) -> Result<Self> {
        Ok(match (settings.storage, &settings.sqlite) {
            (Storage::Sqlite, None) => Self::Shared,
            (Storage::Sqlite, Some(given)) if let Some(file) = files::sqlite_file(given) => {
                Self::File(file)
            }
            _ => Self::Temporary(files::socket_folder()?),
        })
    }

    fn file(&self) -> Option<PathBuf> {
        match self {
            Self::Shared => None,
            Self::File(file) => Some(file.clone()),
            Self::Temporary(folder) => Some(folder.path().join("relay.db")),
        }
    }

    fn temporary_folder(&self) -> Option<OsString> {
        match self {
            Self::Shared | Self::File(_) => None,
            Self::Temporary(folder) => Some(folder.path().into()),
        }
    }
}
