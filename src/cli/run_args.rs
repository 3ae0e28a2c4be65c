//! Reading the words after `relay <model>`, `relay run` and `relay fork <model>`.
//!
//! clap cannot do it: a task may begin with `-`, and flags that relay has never heard of go on to
//! `claude`.

use std::iter::Peekable;
use std::time::Duration;

use crate::backend::RunFlags;
use crate::error::UserError;
use crate::permissions::{Arity, Flag};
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

/// What the words of a command that starts a run ask for.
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
    let (task, flags) = split(words)?;
    let mut args = RunArgs::default();
    args.request.target = target;
    let mut for_claude = Vec::new();
    for flag in flags {
        if !args.take_own(&flag)? {
            for_claude.push(flag);
        }
    }
    let request = &mut args.request;
    args.is_one_run |= task.is_some() || request.task_id.is_some() || args.detach || args.json;
    args.is_one_run |= matches!(request.target, Target::Fork { .. } | Target::Call(_));
    request.task = task.unwrap_or_default();
    check(request, &for_claude)?;
    request.flags = RunFlags::parse(for_claude)?;
    Ok(args)
}

type Words<'a> = Peekable<std::slice::Iter<'a, String>>;

/// Tells the task from the flags.
fn split(words: &[String]) -> Result<(Option<String>, Vec<Flag>), UserError> {
    let mut words = words.iter().peekable();
    let mut task = None;
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        if word == "--" && task.is_none() {
            task = words.next().cloned();
            continue;
        }
        // Where the task is due, a flag that relay does not know is the task, unless a word that
        // could be the task follows it.
        let is_followed_by_text = words.peek().is_some_and(|next| as_flag(next).is_none());
        let is_flag = |flag: &Flag| {
            task.is_some() || arity(flag).is_some() || flag.check().is_err() || is_followed_by_text
        };
        if let Some(mut flag) = as_flag(word).filter(is_flag) {
            flag.check()?;
            read_values(&mut flag, &mut words, task.is_some())?;
            flags.push(flag);
        } else if task.replace(word.clone()).is_some() {
            return Err(UserError::new("the task is more than one word")
                .hint("put all of it in one pair of quotes"));
        }
    }
    Ok((task, flags))
}

/// Takes a flag's values from the words after it. Before the task, it takes only one that it needs.
fn read_values(
    flag: &mut Flag,
    words: &mut Words<'_>,
    is_after_task: bool,
) -> Result<(), UserError> {
    let arity = arity(flag);
    if arity.is_none() && !is_after_task {
        let message = format!("relay cannot tell whether `{}` takes a value", flag.name);
        return Err(UserError::new(message).hint("write it after the task"));
    }
    // `--dangerously-skip-permissions=false` must not be read as the flag itself.
    if flag.arity() == Some(Arity::None) && !flag.values.is_empty() {
        let message = format!("`{}` takes no value", flag.name);
        return Err(UserError::new(message).hint("write it alone, or leave it out"));
    }
    if matches!(arity, Some(Arity::One | Arity::Many)) && flag.values.is_empty() {
        let value = words.next().ok_or_else(|| {
            UserError::new(format!("`{}` needs a value", flag.name)).hint("write it after the flag")
        })?;
        flag.values.push(value.clone());
    }
    let max_further_values = match arity {
        _ if !is_after_task => 0,
        // Its values would be passed on apart, and the first might then be read as a flag.
        None if !flag.values.is_empty() => 0,
        Some(Arity::Many) | None => usize::MAX,
        Some(Arity::Optional) if flag.values.is_empty() => 1,
        Some(Arity::None | Arity::One | Arity::Optional) => 0,
    };
    let further = std::iter::from_fn(|| words.next_if(|next| as_flag(next).is_none()));
    flag.values
        .extend(further.take(max_further_values).cloned());
    Ok(())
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
    /// Applies a flag if it is one of relay's own, and says whether it was.
    fn take_own(&mut self, flag: &Flag) -> Result<bool, UserError> {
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
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn check(request: &RunRequest, for_claude: &[Flag]) -> Result<(), UserError> {
    let continues = request.session.is_some();
    match request.target {
        Target::Call(_) if !request.task.is_empty() || continues || !for_claude.is_empty() => {
            Err(UserError::new("a stored call has its own task and flags")
                .hint("run the command as it was given"))
        }
        Target::Fork { .. } if continues => Err(UserError::new("a fork starts a new session")
            .hint("continue one with `relay run --session-id <id>`")),
        _ => Ok(()),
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
            assert_eq!(read(line).unwrap().request.task, task, "{line}");
            let (_, flags) = split(&shlex::split(line).unwrap()).unwrap();
            let for_claude = flags
                .iter()
                .filter(|flag| OWN.iter().all(|(own, _)| *own != flag.name));
            let arguments: Vec<_> = for_claude.flat_map(Flag::arguments).collect();
            assert_eq!(arguments.join(" "), passed, "{line}");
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
            ("task --dangerously-skip-permissions=false", "leave it out"),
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
            let flags = [
                request.flags.permissions.claude_flags,
                request.flags.options.claude_flags,
            ]
            .concat();
            for argument in flags.iter().flat_map(Flag::arguments) {
                if let Some(passed) = as_flag(&argument) {
                    assert!(flags.iter().any(|flag| flag.name == passed.name));
                }
            }
        });
    }
}
