//! The MCP server: parallel agents and the task board, for any CLI that speaks the protocol.

mod asks;
mod call;
mod client;
mod flow;
pub mod http;
mod runs;
mod stdio;
mod tools;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;

use self::stdio::Stdio;
use self::tools::TOOLS;
use crate::assets::VERSION;
use crate::backend::SERVER;
use crate::caller::{Audience, Caller};
use crate::error::suggest;
use crate::os::environment;
use crate::store::Store;
use crate::text::one_line;
use crate::types::RunId;

/// Takes each call's tool, with its error if it has one.
type Log = fn(&str, Option<&str>);
type Context = RequestContext<RoleServer>;

struct Server {
    cwd: PathBuf,
    /// How long a call may wait, where the client is known to allow more than its default.
    longest_wait: Option<Duration>,
    /// Opened for the first call.
    store: Mutex<Option<Store>>,
    /// The runs that it has started and that may still be going, oldest first.
    started: tokio::sync::Mutex<Vec<RunId>>,
    client_gone: CancellationToken,
    log: Log,
}

/// Serves on stdin and stdout until the client closes them.
pub async fn serve(longest_wait: Option<Duration>, log: Log) -> Result<()> {
    let (cwd, client_gone) = (std::env::current_dir()?, CancellationToken::new());
    let transport = Stdio::open(client_gone.clone());
    let server = Server {
        cwd,
        longest_wait,
        store: Mutex::default(),
        started: Default::default(),
        client_gone,
        log,
    };
    match server.serve(transport).await {
        Ok(running) => drop(running.waiting().await?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

impl Server {
    fn with_store<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let mut store = self
            .store
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        work(match &mut *store {
            Some(store) => store,
            unopened => unopened.insert(Store::open()?),
        })
    }

    /// With a store that cannot be opened, every tool is listed, so that a call can say what is wrong.
    fn audience(&self) -> Audience {
        // Most sessions never call a tool, and so need not open the store. Each call is checked anyway.
        if [environment::FOR_WORKER, environment::RUN]
            .into_iter()
            .all(|name| environment::text(name).is_none())
        {
            return Audience::Leading;
        }
        self.with_store(|store| Caller::detect(store)?.audience(store))
            .unwrap_or(Audience::Leading)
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

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let audience = self.audience();
        let offered = TOOLS.iter().filter(|tool| tool.audience <= audience);
        Ok(ListToolsResult::with_all_items(
            offered.map(tools::Tool::listed).collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == call.name) else {
            let hint = suggest(
                &call.name,
                TOOLS.iter().map(|tool| tool.name),
                "see tools/list",
            );
            return Err(ErrorData::invalid_params(
                format!("no tool named `{}`; {hint}", one_line(&call.name, 80)),
                None,
            ));
        };
        let outcome = tool
            .call(self, call.arguments.unwrap_or_default(), &context)
            .await
            .map_err(|it| format!("{it:#}"));
        (self.log)(tool.name, outcome.as_ref().err().map(String::as_str));
        Ok(match outcome {
            Ok(json) => CallToolResult::success(vec![ContentBlock::text(json)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error)]),
        }
        .into())
    }
}
