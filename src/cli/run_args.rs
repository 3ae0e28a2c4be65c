//! Reading the words after `relay <model>`, `relay run` and `relay fork <model>`.
//!
//! Not with clap: a task may begin with `-`, and flags that relay has never heard of go on to `claude`.

use std::time::Duration;

use crate::backend::{Arity, Flag};
use crate::error::UserError;
use crate::runs::{RunRequest, Target};

/// relay's own flags.
const OWN: [(&str, Arity); 14] = [
    ("--call", Arity::One),
    ("--detach", Arity::None),
    ("--for", Arity::One),
    ("--from", Arity::One),
    ("--help", Arity::None),
    ("--json", Arity::None),
    ("--print", Arity::None),
    ("--resume", Arity::One),
    ("--session-id", Arity::One),
    ("--task", Arity::One),
    ("--timeout", Arity::One),
    ("-h", Arity::None),
    ("-p", Arity::None),
    ("-r", Arity::One),
];

#[derive(Debug, Default, PartialEq)]
pub struct RunArgs {
    pub request: RunRequest,
    pub detach: bool,
    pub json: bool,
    pub help: bool,
    /// Set by a task, or by a word that makes sense only with one. Without it, the shell may open.
    pub is_one_run: bool,
}

pub fn parse(target: Target, words: &[String]) -> Result<RunArgs, UserError> {
    let mut parsed = RunArgs {
        request: RunRequest {
            target,
            ..RunRequest::default()
        },
        ..RunArgs::default()
    };
    let (mut words, mut task, mut is_text) = (words.iter().peekable(), None, false);
    while let Some(word) = words.next() {
        if word == "--" && !is_text && task.is_none() {
            is_text = true;
            continue;
        }
        let flag = as_flag(word).filter(|_| !std::mem::take(&mut is_text));
        // Where the task is due, only a flag that relay knows is a flag, unless it is plainly not the task.
        let is_last = words.peek().is_none_or(|next| as_flag(next).is_some());
        let flag = flag.filter(|flag| {
            task.is_some() || arity(flag).is_some() || flag.check().is_err() || !is_last
        });
        let Some(mut flag) = flag else {
            is_text = false;
            if task.replace(word.clone()).is_some() {
                return Err(UserError::new("the task is more than one word")
                    .hint("put all of it in one pair of quotes"));
            }
            continue;
        };
        flag.check()?;
        let needs_value = || {
            UserError::new(format!("`{}` needs a value", flag.name)).hint("write it after the flag")
        };
        match (arity(&flag), flag.values.is_empty()) {
            (Some(Arity::One | Arity::Many), true) => flag
                .values
                .push(words.next().ok_or_else(needs_value)?.clone()),
            (None, _) if task.is_none() => {
                let message = format!("relay cannot tell whether `{}` takes a value", flag.name);
                return Err(UserError::new(message).hint("write it after the task"));
            }
            _ => {}
        }
        let more = match arity(&flag) {
            _ if task.is_none() => 0,
            // Its values would be passed on apart, and the first might then be read as a flag.
            None if !flag.values.is_empty() => 0,
            Some(Arity::Many) | None => usize::MAX,
            Some(Arity::Optional) => usize::from(flag.values.is_empty()),
            Some(Arity::None | Arity::One) => 0,
        };
        flag.values.extend(
            std::iter::from_fn(|| words.next_if(|next| as_flag(next).is_none()))
                .take(more)
                .cloned(),
        );
        parsed.take(flag)?;
    }
    let RunRequest {
        target, task_id, ..
    } = &parsed.request;
    parsed.is_one_run |= task.is_some() || task_id.is_some() || parsed.detach || parsed.json;
    parsed.is_one_run |= matches!(target, Target::Fork { .. } | Target::Call(_));
    parsed.request.task = task.unwrap_or_default();
    parsed.check()?;
    Ok(parsed)
}

fn as_flag(word: &str) -> Option<Flag> {
    let (name, value) = word
        .split_once('=')
        .map_or((word, None), |(name, value)| (name, Some(value)));
    let letters = name.strip_prefix("--").or(name.strip_prefix('-'))?;
    let is_name = letters.starts_with(|c: char| c.is_ascii_alphabetic())
        && letters
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_name.then(|| Flag::new(name, value))
}

fn arity(flag: &Flag) -> Option<Arity> {
    OWN.iter()
        .find(|(name, _)| *name == flag.name)
        .map(|(_, arity)| *arity)
        .or_else(|| flag.arity())
}

impl RunArgs {
    fn take(&mut self, flag: Flag) -> Result<(), UserError> {
        let value = flag.values.first().cloned().unwrap_or_default();
        match (flag.name.as_str(), &mut self.request.target) {
            ("--print" | "-p", _) => self.is_one_run = true,
            ("--help" | "-h", _) => self.help = true,
            ("--detach", _) => self.detach = true,
            ("--json", _) => self.json = true,
            ("--timeout", _) => self.request.timeout = Some(duration(&value)?),
            ("--session-id" | "--resume" | "-r", _) => self.request.session = Some(value),
            ("--task", _) => self.request.task_id = Some(value.parse()?),
            ("--for", target @ Target::Unnamed) => *target = Target::Preference(value),
            ("--call", target @ Target::Unnamed) => *target = Target::Call(value),
            ("--from", Target::Fork { from, .. }) => *from = Some(value),
            (name @ ("--for" | "--call" | "--from"), _) => {
                return Err(UserError::new(format!("`{name}` does not belong here"))
                    .hint("see `relay run --help`"));
            }
            _ => self.request.flags.push(flag),
        }
        Ok(())
    }

    fn check(&self) -> Result<(), UserError> {
        let RunRequest {
            target,
            task,
            session,
            flags,
            ..
        } = &self.request;
        match target {
            Target::Call(_)
                if !task.is_empty() || session.is_some() || flags.arguments().next().is_some() =>
            {
                Err(UserError::new("a stored call has its own task and flags")
                    .hint("run the command as it was given"))
            }
            Target::Fork { .. } if session.is_some() => {
                Err(UserError::new("a fork starts a new session")
                    .hint("continue one with `relay run --session-id <id>`"))
            }
            _ => Ok(()),
        }
    }
}

/// `90`, `90s`, `5m`, `1h 30m`.
pub fn duration(text: &str) -> Result<Duration, UserError> {
    let parsed = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    parsed.map_err(|_| {
        UserError::new(format!("`{text}` is not a length of time"))
            .hint("write it like `90s`, `5m` or `1h`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<RunArgs, UserError> {
        parse(Target::Model("m".into()), &shlex::split(line).unwrap())
    }

    #[test]
    fn the_task_is_told_from_the_flags() {
        for (line, task, passed) in [
            (
                "'review code' --allowedTools 'Read,Glob' Grep --bare",
                "review code",
                "--allowedTools=Read,Glob --allowedTools=Grep --bare",
            ),
            (
                "--allowed-tools Read 'do it'",
                "do it",
                "--allowedTools=Read",
            ),
            ("-p task --worktree", "task", "--worktree"),
            ("-w task", "task", "--worktree"),
            ("task -w name --json", "task", "--worktree=name"),
            (
                "task --append-system-prompt '- 用中文回复'",
                "task",
                "--append-system-prompt=- 用中文回复",
            ),
            (
                "task --new-flag a --other=b",
                "task",
                "--new-flag=a --other=b",
            ),
            ("'- fix it'", "- fix it", ""),
            ("'--bare is broken, a=b'", "--bare is broken, a=b", ""),
            ("--version --bare", "--version", "--bare"),
            ("-- --bare --bare", "--bare", "--bare"),
            ("-- task --bare", "task", "--bare"),
            ("- --tools ''", "-", "--tools="),
        ] {
            let request = read(line).unwrap().request;
            assert_eq!(
                (
                    &*request.task,
                    &*request.flags.arguments().collect::<Vec<_>>().join(" ")
                ),
                (task, passed),
                "{line}"
            );
        }
    }

    #[test]
    fn only_words_that_need_no_task_leave_room_for_the_shell() {
        for line in ["", "--resume id", "--permission-mode plan --timeout 5m"] {
            assert!(!read(line).unwrap().is_one_run, "{line}");
        }
        for line in ["task", "''", "-p", "--json", "--detach"] {
            assert!(read(line).unwrap().is_one_run, "{line}");
        }
    }

    #[test]
    fn a_mistake_names_its_fix() {
        for (line, fix) in [
            ("fix the bug", "one pair of quotes"),
            ("task --timeout soon", "`90s`"),
            ("task --session-id", "after the flag"),
            ("task --model opus", "name the model first"),
            ("--output-format json task", "`--json`"),
            ("--new-flag task", "after the task"),
            ("task --new-flag=--model opus", "one pair of quotes"),
            ("task --for coding", "relay run --help"),
        ] {
            assert!(read(line).unwrap_err().to_string().contains(fix), "{line}");
        }
    }

    #[test]
    fn fuzzed_words_pass_on_only_the_flags_that_were_checked() {
        let lines = [
            "task --allowedTools Read Grep -w name --timeout 5m",
            "-p --task 7 --tools=a -- --bare --new a",
        ];
        crate::fuzz::texts(&lines, |line| {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            let Ok(RunArgs { request, .. }) = parse(Target::Unnamed, &words) else {
                return;
            };
            assert!(request.task.is_empty() || words.contains(&request.task));
            let passed = request
                .flags
                .arguments()
                .filter_map(|argument| as_flag(&argument));
            passed.for_each(|flag| assert!(request.flags.get(&flag.name).is_some()));
        });
    }
}
