//! A request's tools as plain functions.

use serde_json::Value;

use super::{ApiError, Shape, keep_only, kind, text};
use crate::text::digest;
use crate::types::SEARCH_PREFIX;

const SEARCH_TOOLS: [&str; 2] = ["Glob", "Grep"];
const LONGEST_NAME: usize = 64;
/// What fits after `mcp_`, a digest and `__`.
const KEPT_OF_LONG_NAME: usize = LONGEST_NAME - 14;

/// The first marks where deferred tools go. The second needs Anthropic's servers.
const NEVER_OFFERED: [&str; 2] = ["DeferredToolPlaceholder", "WebSearch"];

/// The tools that a model is offered.
pub struct Offered {
    pub tools: Vec<Value>,
    pub names: Vec<ToolName>,
}

/// The two names of one tool.
#[derive(Debug, Clone)]
pub struct ToolName {
    pub for_model: String,
    pub in_claude_code: String,
}

/// The plain name of one of the mod's search tools.
fn plain_name(name: &str) -> Option<&str> {
    name.strip_prefix(SEARCH_PREFIX)
        .filter(|name| SEARCH_TOOLS.contains(name))
}

/// The name by which the model knows a tool. An MCP tool's own can be longer than endpoints allow.
pub fn name_for_model(name: &str) -> String {
    if name.len() > LONGEST_NAME
        && let Some(end) = name.get(name.len() - KEPT_OF_LONG_NAME..)
    {
        return format!("mcp_{}__{end}", digest(name));
    }
    plain_name(name).unwrap_or(name).to_owned()
}

/// Whether the model is told of a tool. The mod enforces the agent's limit at each call, but having
/// it hide the tools too would cost every agent 4 ms (Claude Code 2.1.358).
pub fn is_offered(tool: &str, shape: Shape<'_>) -> bool {
    !NEVER_OFFERED.contains(&tool)
        && shape
            .tools
            .is_none_or(|limit| limit.allows(tool.trim_start_matches(SEARCH_PREFIX)))
}

/// Makes plain functions of a request's tools. `loaded` names the deferred tools that the
/// conversation has loaded, in order.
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
    keep_useful(&mut tools, shape);
    // Claude Code sorts a loaded tool in among the others. At the end, it leaves the cached prefix
    // longer.
    tools.sort_by_cached_key(|tool| {
        is_deferred(tool).then(|| {
            let position = loaded.iter().position(|name| tool["name"] == *name);
            position.unwrap_or(usize::MAX)
        })
    });
    let mut fields = vec!["name", "description", "input_schema"];
    if shape.cache_control {
        fields.push("cache_control");
    }
    let mut names = Vec::new();
    for tool in &mut tools {
        keep_only(tool, &fields);
        let in_claude_code = text(&tool["name"]).to_owned();
        let for_model = name_for_model(&in_claude_code);
        if let Some(name) = tool.get_mut("name") {
            *name = for_model.as_str().into();
        }
        names.push(ToolName {
            for_model,
            in_claude_code,
        });
    }
    Ok(Offered { tools, names })
}

/// Drops the tools that the model may not call, and those that it has no use for.
fn keep_useful(tools: &mut Vec<Value>, shape: Shape<'_>) {
    let native_search_tools: Vec<_> = SEARCH_TOOLS
        .into_iter()
        .filter(|name| tools.iter().any(|tool| tool["name"] == *name))
        .collect();
    let is_at_hand = |name: &str| {
        SEARCH_TOOLS.contains(&name)
            || tools
                .iter()
                .any(|tool| tool["name"] == name && !is_deferred(tool))
    };
    let has_nothing_to_load = shape
        .tools
        .is_some_and(|limit| limit.chosen().all(is_at_hand));
    tools.retain(|tool| {
        let name = text(&tool["name"]);
        let is_function = matches!(kind(tool), "" | "custom");
        let is_needless = (has_nothing_to_load && name == "ToolSearch")
            || plain_name(name).is_some_and(|name| native_search_tools.contains(&name));
        is_function && is_offered(name, shape) && !is_needless
    });
}

fn is_deferred(tool: &Value) -> bool {
    tool["defer_loading"] == true
}
