//! The MCP server: parallel agents and the task board, for any CLI that speaks the protocol.

mod asks;
mod call;
mod client;
mod flow;
pub mod http;
mod runs;
mod startup;
mod stdio;
mod temporary_store;
mod tools;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;

pub use self::startup::{STARTUP_FLAG, Startup};
use self::stdio::Stdio;
pub use self::temporary_store::TemporaryStore;
use self::tools::TOOLS;
use crate::assets::VERSION;
use crate::caller::{Audience, Caller};
use crate::error::suggest;
use crate::os::environment;
use crate::permissions::SERVER;
use crate::store::Store;
use crate::text::one_line;
use crate::types::RunId;

/// Enough for a worker to be asked to end, and then killed.
const TIME_TO_STOP: Duration = Duration::from_secs(15);

/// A function that is told of each call: its tool, and its error if it has one.
pub type CallObserver = fn(&str, Option<&str>);
type Context = RequestContext<RoleServer>;

/// What all the calls of one client share.
struct Server {
    cwd: PathBuf,
    /// How long a call may wait, where the client is known to allow more than its default.
    longest_wait: Option<Duration>,
    /// Opened for the first call.
    store: Mutex<Option<Store>>,
    /// The runs that it has started and that may still be going, oldest first.
    started: tokio::sync::Mutex<Vec<RunId>>,
    client_gone: CancellationToken,
    on_call: CallObserver,
}

/// Serves on stdin and stdout until the client closes them.
pub async fn serve(longest_wait: Option<Duration>, on_call: CallObserver) -> Result<()> {
    let server = Server {
        cwd: std::env::current_dir()?,
        longest_wait,
        store: Mutex::default(),
        started: tokio::sync::Mutex::default(),
        client_gone: CancellationToken::new(),
        on_call,
    };
    let transport = Stdio::open(server.client_gone.clone());
    match server.serve(transport).await {
        Ok(running) => {
            running.waiting().await?;
            Ok(())
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

impl Server {
    fn with_store<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let mut slot = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        let store = match &mut *slot {
            Some(store) => store,
            unopened => unopened.insert(Store::open()?),
        };
        work(store)
    }

    /// Who the tools are listed for. Each call is checked anyway.
    fn audience(&self) -> Audience {
        // Most sessions never call a tool, and so need not open the store.
        let may_serve_worker = environment::text(environment::FOR_WORKER).is_some()
            || environment::text(environment::RUN).is_some();
        if !may_serve_worker {
            return Audience::Leading;
        }
        self.with_store(|store| Caller::detect(store)?.audience(store))
            .unwrap_or_else(|error| {
                // A call can then say what is wrong.
                tracing::warn!("every tool is listed, since the caller is unknown: {error:#}");
                Audience::Leading
            })
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.with_server_info(Implementation::new(SERVER, VERSION))
    }

    /// Later versions let a server ask the person nothing in the middle of a call.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(ProtocolVersion::known_up_to(&ProtocolVersion::V_2025_11_25))
    }

    fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> impl Future<Output = Result<ListToolsResult, ErrorData>> + Send {
        let audience = self.audience();
        let offered = TOOLS.iter().filter(|tool| tool.audience <= audience);
        let listed = offered.map(tools::Tool::listed).collect();
        std::future::ready(Ok(ListToolsResult::with_all_items(listed)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == call.name) else {
            return Err(unknown_tool(&call.name));
        };
        let arguments = call.arguments.unwrap_or_default();
        let result = match tool.call(self, arguments, &context).await {
            Ok(json) => {
                tracing::debug!("a call of the tool `{}` succeeded", tool.name);
                (self.on_call)(tool.name, None);
                CallToolResult::success(vec![ContentBlock::text(json)])
            }
            Err(error) => {
                let message = format!("{error:#}");
                tracing::info!("a call of the tool `{}` failed: {message}", tool.name);
                (self.on_call)(tool.name, Some(&message));
                CallToolResult::error(vec![ContentBlock::text(message)])
            }
        };
        Ok(result.into())
    }
}

fn unknown_tool(name: &str) -> ErrorData {
    let hint = suggest(name, TOOLS.iter().map(|tool| tool.name), "see tools/list");
    let message = format!("no tool named `{}`; {hint}", one_line(name, 80));
    ErrorData::invalid_params(message, None)
}
