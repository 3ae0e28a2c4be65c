//! The list of tools. Models pay for each word here.

use anyhow::Result;
use futures_util::future::BoxFuture;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::asks::NoInput;
use super::call::Call;
use super::client::Client;
use super::{Context, Server, flow, runs};
use crate::asks::AskInput;
use crate::caller::Audience;
use crate::config::Config;
use crate::error::UserError;
use crate::runs::batch::Batch;
use crate::structured_output;
use crate::tasks::{Archival, Assignment, Board, Changes, Filter, Lookup, NewTask, Transition};

/// One of the server's tools.
pub struct Tool {
    pub name: &'static str,
    about: &'static str,
    pub audience: Audience,
    effect: Effect,
    schema: fn() -> JsonObject,
    work: Work,
}

/// What a call of a tool can change.
enum Effect {
    Reads,
    /// It writes to relay's store, and nowhere else.
    Records,
    StartsAgents,
}

/// The function behind a tool. It takes the call's arguments, and gives its output as JSON.
enum Work {
    OnBoard(fn(&Board<'_>, JsonObject) -> Result<String>),
    Immediate(fn(&Call<'_>, JsonObject) -> Result<String>),
    Waiting(for<'a> fn(Call<'a>, JsonObject) -> BoxFuture<'a, Result<String>>),
}

pub static TOOLS: [Tool; 15] = [
    Tool {
        name: "spawn_agents",
        about: "Run agents in parallel on Claude, Codex, Gemini or the user's own models, and get \
                their results. They work in this folder, with no more permission than you.",
        audience: Audience::Delegating,
        effect: Effect::StartsAgents,
        schema: structured_output::of::<Batch>,
        work: Work::Waiting(|call, input| {
            Box::pin(async { to_json(call.spawn(parse(input)?).await?) })
        }),
    },
    Tool {
        name: "wait_runs",
        about: "Wait until these runs end, or one asks something.",
        audience: Audience::Delegating,
        effect: Effect::Reads,
        schema: structured_output::of::<runs::WaitInput>,
        work: Work::Waiting(|call, input| {
            Box::pin(async { to_json(call.wait(parse(input)?).await?) })
        }),
    },
    Tool {
        name: "read_run",
        about: "Read a run's whole result, in pages.",
        audience: Audience::Delegating,
        effect: Effect::Reads,
        schema: structured_output::of::<runs::ReadInput>,
        work: Work::Immediate(|call, input| to_json(call.read(&parse(input)?)?)),
    },
    Tool {
        name: "cancel_runs",
        about: "Stop runs.",
        audience: Audience::Delegating,
        effect: Effect::Records,
        schema: structured_output::of::<runs::CancelInput>,
        work: Work::Waiting(|call, input| {
            Box::pin(async { to_json(call.cancel(parse(input)?).await?) })
        }),
    },
    Tool {
        name: "answer_ask",
        about: "Answer a run's question, or refuse what it asks for; then wait for it.",
        audience: Audience::Delegating,
        effect: Effect::Records,
        schema: structured_output::of::<runs::AnswerInput>,
        work: Work::Waiting(|call, input| {
            Box::pin(async { to_json(call.answer(parse(input)?).await?) })
        }),
    },
    Tool {
        name: "flow",
        about: "Plan, implement, test, review and fix a change on a branch of its own, with other \
                models. Do what `next` in the reply says.",
        audience: Audience::Leading,
        effect: Effect::StartsAgents,
        schema: structured_output::of::<flow::Arguments>,
        work: Work::Waiting(|call, input| {
            Box::pin(async { to_json(call.flow(parse(input)?).await?) })
        }),
    },
    Tool {
        name: "ask",
        about: "Ask instead of guessing, and wait for the answer: for a fact, a choice, a file or \
                an approval that your task does not settle.",
        audience: Audience::Everyone,
        effect: Effect::Records,
        schema: structured_output::of::<AskInput>,
        work: Work::Waiting(|call, input| {
            Box::pin(async { to_json(call.ask(parse(input)?).await?) })
        }),
    },
    Tool {
        name: "list_asks",
        about: "List the asks that wait for an answer.",
        audience: Audience::Leading,
        effect: Effect::Reads,
        schema: structured_output::of::<NoInput>,
        work: Work::Immediate(|call, input| {
            parse::<NoInput>(input)?;
            to_json(call.list_asks()?)
        }),
    },
    Tool {
        name: "create_task",
        about: "Add a task to this project's board.",
        audience: Audience::OnBoard,
        effect: Effect::Records,
        schema: structured_output::of::<NewTask>,
        work: Work::OnBoard(|board, input| to_json(board.create(parse(input)?)?)),
    },
    Tool {
        name: "update_task",
        about: "Change a task's fields, or comment on it.",
        audience: Audience::OnBoard,
        effect: Effect::Records,
        schema: structured_output::of::<Changes>,
        work: Work::OnBoard(|board, input| to_json(board.update(parse(input)?)?)),
    },
    Tool {
        name: "transition_task",
        about: "Change a task's status. Only review leads to done, and not by whoever did the \
                work.",
        audience: Audience::OnBoard,
        effect: Effect::Records,
        schema: structured_output::of::<Transition>,
        work: Work::OnBoard(|board, input| to_json(board.transition(parse(input)?)?)),
    },
    Tool {
        name: "assign_agent",
        about: "Give a task, with its subtree, to an agent.",
        audience: Audience::OnBoard,
        effect: Effect::Records,
        schema: structured_output::of::<Assignment>,
        work: Work::OnBoard(|board, input| to_json(board.assign(parse(input)?)?)),
    },
    Tool {
        name: "archive_task",
        about: "Archive a task.",
        audience: Audience::OnBoard,
        effect: Effect::Records,
        schema: structured_output::of::<Archival>,
        work: Work::OnBoard(|board, input| to_json(board.archive(parse(input)?)?)),
    },
    Tool {
        name: "get_task",
        about: "Read a task with its links and history.",
        audience: Audience::OnBoard,
        effect: Effect::Reads,
        schema: structured_output::of::<Lookup>,
        work: Work::OnBoard(|board, input| to_json(board.get(parse(input)?)?)),
    },
    Tool {
        name: "list_tasks",
        about: "List this project's tasks.",
        audience: Audience::OnBoard,
        effect: Effect::Reads,
        schema: structured_output::of::<Filter>,
        work: Work::OnBoard(|board, input| to_json(board.list(parse(input)?)?)),
    },
];

fn parse<T: DeserializeOwned>(mut arguments: JsonObject) -> Result<T, UserError> {
    // Gemini (0.72.0) adds this to every tool, for its own use, and passes it on.
    arguments.retain(|name, value| name != "wait_for_previous" && !value.is_null());
    structured_output::read(arguments.into())
        .map_err(|fault| UserError::new(fault).hint("correct that, and call again"))
}

fn to_json(output: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&output)?)
}

impl Tool {
    /// The tool as `tools/list` shows it.
    pub fn listed(&self) -> rmcp::model::Tool {
        // Codex (0.177.4) asks the person before any call that these do not mark as harmless.
        let hints = match self.effect {
            Effect::Reads => ToolAnnotations::new().read_only(true),
            Effect::Records => ToolAnnotations::new().destructive(false).open_world(false),
            Effect::StartsAgents => ToolAnnotations::new().open_world(true),
        };
        rmcp::model::Tool::new(self.name, self.about, (self.schema)()).with_annotations(hints)
    }

    /// Runs one call, and gives its output as JSON.
    pub async fn call(
        &self,
        server: &Server,
        arguments: JsonObject,
        context: &Context,
    ) -> Result<String> {
        let call = Call {
            server,
            client: server.with_store(|store| Client::identify(context, store))?,
            config: Config::load()?,
            context,
        };
        match self.work {
            Work::OnBoard(work) => server.with_store(|store| {
                let board = call.client.caller.board(store, &call.config, &server.cwd)?;
                work(&board, arguments)
            }),
            Work::Immediate(work) => work(&call, arguments),
            Work::Waiting(work) => work(call, arguments).await,
        }
    }
}
