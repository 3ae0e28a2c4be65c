//! The list of tools. Models pay for each word here.

use anyhow::Result;
use futures_util::future::BoxFuture;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::Call;
use super::client::Client;
use super::{Context, Server, asks, flow, runs};
use crate::asks::AskInput;
use crate::caller::Audience;
use crate::config::Config;
use crate::error::UserError;
use crate::runs::batch::Batch;
use crate::structured_output;
use crate::tasks::{Archival, Assignment, Board, Changes, Filter, Lookup, NewTask, Transition};

pub struct Tool {
    pub name: &'static str,
    about: &'static str,
    effect: Effect,
    schema: fn() -> JsonObject,
    pub audience: Audience,
    work: Work,
}

#[derive(PartialEq)]
enum Effect {
    Reads,
    /// In relay's store, and nowhere else.
    Records,
    StartsAgents,
}

enum Work {
    OnBoard(fn(&Board<'_>, JsonObject) -> Result<String>),
    OnRuns(for<'a> fn(Call<'a>, JsonObject) -> BoxFuture<'a, Result<String>>),
}

macro_rules! on_board {
    ($name:literal, $effect:ident, $method:ident($input:ty), $about:literal) => {
        Tool {
            name: $name,
            about: $about,
            effect: Effect::$effect,
            schema: structured_output::of::<$input>,
            audience: Audience::OnBoard,
            work: Work::OnBoard(|board, arguments| json(board.$method(read(arguments)?)?)),
        }
    };
}

macro_rules! on_runs {
    ($name:literal, $audience:ident, $effect:ident, $method:ident($input:ty), $about:literal) => {
        Tool {
            name: $name,
            about: $about,
            effect: Effect::$effect,
            schema: structured_output::of::<$input>,
            audience: Audience::$audience,
            work: Work::OnRuns(|call, arguments| {
                Box::pin(async { json(call.$method(read(arguments)?).await?) })
            }),
        }
    };
}

#[rustfmt::skip]
pub static TOOLS: [Tool; 15] = [
    on_runs!("spawn_agents", Delegating, StartsAgents, spawn(Batch),
        "Run agents in parallel on Claude, Codex, Gemini or the user's own models, and get their results. They work in this folder, with no more permission than you."),
    on_runs!("wait_runs", Delegating, Reads, wait(runs::Wait), "Wait until these runs end, or one asks something."),
    on_runs!("read_run", Delegating, Reads, read(runs::Read), "Read a run's whole result, in pages."),
    on_runs!("cancel_runs", Delegating, Records, cancel(runs::Cancel), "Stop runs."),
    on_runs!("answer_ask", Delegating, Records, answer(runs::Reply), "Answer a run's question, or refuse what it asks for; then wait for it."),
    on_runs!("flow", Leading, StartsAgents, flow(flow::Arguments),
        "Plan, implement, test, review and fix a change on a branch of its own, with other models. Do what `next` in the reply says."),
    on_runs!("ask", Everyone, Records, ask(AskInput),
        "Ask instead of guessing, and wait for the answer: for a fact, a choice, a file or an approval that your task does not settle."),
    on_runs!("list_asks", Leading, Reads, list_asks(asks::Nothing), "List the asks that wait for an answer."),
    on_board!("create_task", Records, create(NewTask), "Add a task to this project's board."),
    on_board!("update_task", Records, update(Changes), "Change a task's fields, or comment on it."),
    on_board!("transition_task", Records, transition(Transition), "Change a task's status. Only review leads to done, and not by whoever did the work."),
    on_board!("assign_agent", Records, assign(Assignment), "Give a task, with its subtree, to an agent."),
    on_board!("archive_task", Records, archive(Archival), "Archive a task."),
    on_board!("get_task", Reads, get(Lookup), "Read a task with its links and history."),
    on_board!("list_tasks", Reads, list(Filter), "List this project's tasks."),
];

fn read<T: DeserializeOwned>(mut arguments: JsonObject) -> Result<T, UserError> {
    // Gemini (0.72.0) adds this to every tool, for its own use, and passes it on.
    arguments.retain(|name, value| name != "wait_for_previous" && !value.is_null());
    structured_output::read(arguments.into())
        .map_err(|fault| UserError::new(fault).hint("correct that, and call again"))
}

fn json(outcome: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&outcome)?)
}

impl Tool {
    pub fn listed(&self) -> rmcp::model::Tool {
        // Codex (0.177.4) asks the person before any call that these do not mark as harmless.
        let hints = match self.effect {
            Effect::Reads => ToolAnnotations::new().read_only(true),
            Effect::Records => ToolAnnotations::new().destructive(false).open_world(false),
            Effect::StartsAgents => ToolAnnotations::new().open_world(true),
        };
        rmcp::model::Tool::new(self.name, self.about, (self.schema)()).with_annotations(hints)
    }

    /// Gives the outcome as JSON.
    pub async fn call(
        &self,
        server: &Server,
        arguments: JsonObject,
        context: &Context,
    ) -> Result<String> {
        let (client, config) = (
            server.with_store(|store| Client::of(context, store))?,
            Config::load()?,
        );
        match self.work {
            Work::OnBoard(work) => server.with_store(|store| {
                work(
                    &client.caller.board(store, &config, &server.cwd)?,
                    arguments,
                )
            }),
            Work::OnRuns(work) => {
                work(
                    Call {
                        server,
                        client,
                        config,
                        context,
                    },
                    arguments,
                )
                .await
            }
        }
    }
}
