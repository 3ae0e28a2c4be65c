//! `relay task`

mod print;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args as Flags, Subcommand};

use super::output;
use crate::caller::Caller;
use crate::config::{Config, ProjectNotes};
use crate::store::Store;
use crate::tasks::{
    Archival, Assignment, Board, Changes, Filter, Lookup, Many, NewTask, Parent, TaskId,
    TaskStatus, Transition,
};

/// The arguments of `relay task`.
#[derive(Debug, Flags)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Add a task, and print its id
    Create {
        title: String,
        #[command(flatten)]
        fields: Fields,
        /// The task to put it under
        #[arg(long, value_name = "TASK")]
        parent: Option<TaskId>,
        /// Start it in this status, not as a draft
        #[arg(long, value_parser = status())]
        status: Option<TaskStatus>,
    },
    /// List the tasks that have not ended, as a tree (the default)
    List(ListArgs),
    /// Show a task with its criteria, links and history
    Show { task: TaskId },
    /// Change a task; a list that is given replaces the old one
    Update {
        task: TaskId,
        /// What is to be done, in a few words
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        fields: Fields,
        /// The task to put it under, or `none`
        #[arg(long, value_name = "TASK")]
        parent: Option<Parent>,
    },
    /// Move a task to another status
    Move {
        task: TaskId,
        #[arg(value_parser = status())]
        status: TaskStatus,
        /// Why; for `blocked`, the cause
        #[arg(long, short = 'm')]
        comment: Option<String>,
    },
    /// Let an agent write a task and all that is under it
    Assign {
        task: TaskId,
        /// A run or a session, or `none`
        agent: String,
    },
    /// Put a task away
    Archive {
        task: TaskId,
        /// Why
        #[arg(long, short = 'm')]
        comment: Option<String>,
    },
    /// Add a comment to a task
    Comment { task: TaskId, text: String },
}

#[derive(Debug, Flags)]
struct Fields {
    /// What whoever does it needs to know
    #[arg(long, short)]
    description: Option<String>,
    /// An acceptance criterion; repeat it for more
    #[arg(long = "criterion", short, value_name = "TEXT")]
    criteria: Option<Vec<String>>,
    /// The tasks that must be done first, with commas between; no value for none
    #[arg(long, value_name = "TASKS", value_delimiter = ',', num_args = 0..=1)]
    depends_on: Option<Vec<TaskId>>,
}

#[derive(Debug, Default, Flags)]
struct ListArgs {
    /// Only these statuses, with commas between
    #[arg(long, value_delimiter = ',', value_parser = status())]
    status: Vec<TaskStatus>,
    /// Ended tasks too
    #[arg(long, conflicts_with = "status")]
    all: bool,
    /// Only this task's children
    #[arg(long, value_name = "TASK")]
    parent: Option<TaskId>,
    /// Only those assigned to this run or session
    #[arg(long)]
    agent: Option<String>,
    /// How many to list [default: 50]
    #[arg(long, short = 'n')]
    limit: Option<usize>,
    /// Go on after this task
    #[arg(long, value_name = "TASK")]
    after: Option<TaskId>,
}

fn status() -> impl TypedValueParser<Value = TaskStatus> {
    let names = [
        "draft",
        "ready",
        "in_progress",
        "review",
        "done",
        "blocked",
        "superseded",
        "archived",
    ];
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

pub fn run(Args { command, json }: Args) -> Result<()> {
    let store = Store::open()?;
    let config = Config::load()?;
    let caller = Caller::detect(&store)?;
    let cwd = std::env::current_dir()?;
    let mut notes = ProjectNotes::default();
    let retention = caller.retention(&config, &cwd, &mut notes)?;
    for line in notes.lines() {
        output::note(format!("[relay] {line}"));
    }
    let board = Board::open(&store, &caller.project(&cwd), caller.actor(), retention)?;
    let command = command.unwrap_or_else(|| Command::List(ListArgs::default()));
    execute(&board, command, json)
}

fn execute(board: &Board<'_>, command: Command, json: bool) -> Result<()> {
    let is_new = matches!(command, Command::Create { .. });
    let outcome = match command {
        Command::List(args) => return list(board, args, json),
        Command::Show { task } => {
            let details = board.get(Lookup { task_id: task })?;
            return if json {
                output::json(&details)
            } else {
                print::details(&details)
            };
        }
        Command::Create {
            title,
            fields,
            parent,
            status,
        } => board.create(NewTask {
            title,
            description: fields.description,
            acceptance_criteria: fields.criteria.map(Many),
            parent_id: parent,
            depends_on: fields.depends_on.map(Many),
            status,
        }),
        Command::Update {
            task,
            title,
            fields,
            parent,
        } => board.update(Changes {
            title,
            description: fields.description,
            acceptance_criteria: fields.criteria.map(Many),
            parent_id: parent,
            depends_on: fields.depends_on.map(Many),
            ..Changes::to(task)
        }),
        Command::Move {
            task,
            status,
            comment,
        } => board.transition(Transition {
            task_id: task,
            status,
            comment,
        }),
        Command::Assign { task, agent } => board.assign(Assignment {
            task_id: task,
            agent_id: agent,
        }),
        Command::Archive { task, comment } => board.archive(Archival {
            task_id: task,
            comment,
        }),
        Command::Comment { task, text } => board.update(Changes {
            comment: Some(text),
            ..Changes::to(task)
        }),
    }?;
    if json {
        return output::json(&outcome);
    }
    output::say(if is_new {
        outcome.task.task_id.to_string()
    } else {
        print::line(&outcome.task)
    })?;
    print::warnings(&outcome.warnings);
    Ok(())
}

fn list(board: &Board<'_>, args: ListArgs, json: bool) -> Result<()> {
    let is_filtered = !args.status.is_empty()
        || args.parent.is_some()
        || args.agent.is_some()
        || args.after.is_some();
    let statuses = if args.all {
        TaskStatus::all()
    } else {
        args.status
    };
    let listing = board.list(Filter {
        status: Some(Many(statuses)),
        parent_id: args.parent,
        agent_id: args.agent,
        limit: args.limit,
        after: args.after,
    })?;
    if json {
        output::json(&listing)
    } else if !listing.tasks.is_empty() || listing.left_out > 0 {
        print::tree(&listing)
    } else if is_filtered {
        output::say("No task matches.")
    } else if has_tasks(board)? {
        output::say("Every task has ended; `relay task list --all` lists them.")
    } else {
        output::say(
            "No tasks in this project; add one with \
             `relay task create \"<title>\" -c \"<acceptance criterion>\"`.",
        )
    }
}

fn has_tasks(board: &Board<'_>) -> Result<bool> {
    let all = Filter {
        status: Some(Many(TaskStatus::all())),
        ..Filter::default()
    };
    Ok(!board.list(all)?.tasks.is_empty())
}
