//! A request's tools as plain functions.

use serde_json::Value;

use super::{ApiError, Shape, keep_only, kind, text};
use crate::text::digest;
use crate::types::SEARCH_PREFIX;

const SEARCH_TOOLS: [&str; 2] = ["Glob", "Grep"];
const LONGEST_NAME: usize = 64;

/// The first marks where deferred tools go. The second needs Anthropic's servers.
const NEVER_OFFERED: [&str; 2] = ["DeferredToolPlaceholder", "WebSearch"];

pub struct Offered {
    pub tools: Vec<Value>,
    /// Each one's name as the model is told it, and as Claude Code knows it.
    pub names: Vec<(String, String)>,
}

/// The plain name of one of the mod's search tools.
fn plain_name(name: &str) -> Option<&str> {
    name.strip_prefix(SEARCH_PREFIX)
        .filter(|name| SEARCH_TOOLS.contains(name))
}

/// The name by which the model knows a tool. An MCP tool's own can be longer than endpoints allow.
pub fn told_name(name: &str) -> String {
    match name
        .get(name.len().saturating_sub(LONGEST_NAME - 14)..)
        .filter(|_| name.len() > LONGEST_NAME)
    {
        Some(end) => format!("mcp_{}__{end}", digest(name)),
        None => plain_name(name).unwrap_or(name).to_owned(),
    }
}

/// The mod enforces a limit at each call. Having it hide the tools too would cost every agent 4 ms (2.1.358).
pub fn is_offered(tool: &str, shape: Shape<'_>) -> bool {
    !NEVER_OFFERED.contains(&tool)
        && shape
            .tools
            .is_none_or(|it| it.allows(tool.trim_start_matches(SEARCH_PREFIX)))
}

/// `loaded` names the deferred tools that the conversation has loaded, in order.
pub fn offer(
    mut tools: Vec<Value>,
    loaded: &[String],
    shape: Shape<'_>,
) -> Result<Offered, ApiError> {
    if tools
        .iter()
        .any(|tool| kind(tool).starts_with("web_search"))
    {
        // Without the tool, the model would make up the results.
        return Err(ApiError::new(
            424,
            "web search needs Anthropic's servers; fetch a known page with WebFetch instead",
        ));
    }
    let native: Vec<_> = SEARCH_TOOLS
        .into_iter()
        .filter(|name| tools.iter().any(|tool| tool["name"] == *name))
        .collect();
    let is_at_hand = |name: &str| {
        SEARCH_TOOLS.contains(&name)
            || tools
                .iter()
                .any(|tool| tool["name"] == name && tool["defer_loading"] != true)
    };
    let has_all = shape
        .tools
        .is_some_and(|limit| limit.chosen().all(is_at_hand));
    tools.retain(|tool| {
        matches!(kind(tool), "" | "custom")
            && is_offered(tool["name"].as_str().unwrap_or_default(), shape)
            && !(has_all && tool["name"] == "ToolSearch")
            && !plain_name(text(&tool["name"])).is_some_and(|name| native.contains(&name))
    });
    // Claude Code sorts a loaded tool in among the others. At the end, it leaves the cached prefix longer.
    tools.sort_by_cached_key(|tool| {
        let position = || {
            loaded
                .iter()
                .position(|name| tool["name"] == *name)
                .unwrap_or(usize::MAX)
        };
        (tool["defer_loading"] == true).then(position)
    });
    let fields = [
        "name",
        "description",
        "input_schema",
        if shape.cache_control {
            "cache_control"
        } else {
            "name"
        },
    ];
    let mut names = Vec::new();
    for tool in &mut tools {
        keep_only(tool, &fields);
        let name = text(&tool["name"]).to_owned();
        let told = told_name(&name);
        if let Some(field) = tool.get_mut("name") {
            *field = told.as_str().into();
        }
        names.push((told, name));
    }
    Ok(Offered { tools, names })
}
