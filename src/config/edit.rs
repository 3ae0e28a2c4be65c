//! Adding a preset to a config as text, so that the user's lines and comments stay.

use serde_json::json;

use super::{Config, Endpoint, NATIVE, Preset, Source};
use crate::assets::CONFIG_TEMPLATE;
use crate::error::UserError;

/// One line to add under a section.
struct Addition {
    section: &'static str,
    entry: String,
}

/// A model to add.
pub struct NewModel {
    pub id: String,
    pub context_window: Option<u64>,
}

/// `config` with the preset's endpoint, at `url` if that is given.
pub fn add_endpoint(
    config: &Config,
    preset: &Preset,
    url: Option<&str>,
) -> Result<Config, UserError> {
    let mut settings = vec![format!(
        "base_url: {}",
        json!(url.unwrap_or(preset.base_url.as_str()))
    )];
    settings.extend(
        preset
            .api_key_env
            .as_ref()
            .map(|variable| format!("api_key_env: {variable}")),
    );
    let entry = format!("{}: {{ {} }}", preset.name, settings.join(", "));
    let addition = config.endpoint_of(preset).is_none().then_some(Addition {
        section: "endpoints",
        entry,
    });
    add(config, addition.as_slice(), |edited| {
        edited.endpoint_of(preset).is_some()
    })
}

/// `config` with a model at `endpoint`, which becomes the default unless there is one. Gives its name too.
pub fn add_model(
    config: &Config,
    endpoint: &Endpoint,
    model: &NewModel,
) -> Result<(Config, String), UserError> {
    let known = endpoint.preset.and_then(|preset| preset.model(&model.id));
    let id = known
        .and_then(|(_, entry)| entry.id.as_ref())
        .unwrap_or(&model.id);
    let present = config
        .models
        .values()
        .find(|it| it.endpoint.name == endpoint.name && it.id == *id);
    let mut name = known.map_or_else(|| name_for(id), |(name, _)| name.clone());
    let mut additions = Vec::new();
    if let Some(present) = present {
        name.clone_from(&present.name);
    } else {
        if name.is_empty() || name == NATIVE || config.models.contains_key(&name) {
            name = format!("{}-{name}", endpoint.name);
        }
        let mut settings = vec![format!("endpoint: {}", scalar(&endpoint.name))];
        if known.is_none_or(|(usual, _)| *usual != name) {
            settings.push(format!("id: {}", scalar(id)));
            settings.extend(
                model
                    .context_window
                    .map(|tokens| format!("context_window: {tokens}")),
            );
        }
        if endpoint.is_loopback() && endpoint.key.is_none() {
            settings.push("price: { input: 0, output: 0 }".into());
        }
        additions.push(Addition {
            section: "models",
            entry: format!("{}: {{ {} }}", scalar(&name), settings.join(", ")),
        });
    }
    if config.rules.default_chain().is_none() {
        additions.push(Addition {
            section: "preferences",
            entry: format!("default: [{}]", scalar(&name)),
        });
    }
    let is_done = |it: &Config| {
        it.models.contains_key(&name.to_lowercase()) && it.rules.default_chain().is_some()
    };
    Ok((add(config, &additions, is_done)?, name))
}

/// `/models/Qwen3-8B.gguf` gives `qwen3-8b`.
fn name_for(id: &str) -> String {
    let last = id
        .rsplit('/')
        .next()
        .unwrap_or(id)
        .trim_end_matches(".gguf")
        .trim_end_matches(":latest")
        .to_lowercase();
    let name = last.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.trim_matches(['-', '.']).to_owned()
}

/// In quotes, unless it is sure to be read as the text that it is.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if is_plain {
        text.to_owned()
    } else {
        json!(text).to_string()
    }
}

fn add(
    config: &Config,
    additions: &[Addition],
    is_done: impl Fn(&Config) -> bool,
) -> Result<Config, UserError> {
    let written = &config.source().text;
    let text = if written.trim().is_empty() {
        CONFIG_TEMPLATE.to_owned()
    } else {
        written.clone()
    };
    let text = additions
        .iter()
        .fold(text, |text, addition| insert(&text, addition));
    Config::parse(Source {
        path: config.path().to_owned(),
        text,
    })
    .ok()
    .filter(is_done)
    .ok_or_else(|| {
        let lines: Vec<_> = additions
            .iter()
            .map(|new| format!("`{}` under `{}`", new.entry, new.section))
            .collect();
        UserError::new(format!(
            "{} is laid out in a way that relay cannot add to safely",
            config.path().display()
        ))
        .hint(format!(
            "it is unchanged, so add {} yourself, and run this again",
            lines.join(", and ")
        ))
    })
}

fn insert(text: &str, Addition { section, entry }: &Addition) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    if let Some(last) = lines.last_mut().filter(|last| !last.ends_with('\n')) {
        last.push_str(newline);
    }
    let after_heading = |line: &str| {
        let rest = line.trim_start_matches('\u{feff}').strip_prefix(section)?;
        Some(rest.trim_start().strip_prefix(':')?.trim().to_owned())
    };
    match lines
        .iter()
        .enumerate()
        .find_map(|(at, line)| Some((at, after_heading(line)?)))
    {
        None => lines.push(format!("{newline}{section}:{newline}  {entry}{newline}")),
        Some((at, rest)) if rest.starts_with('{') => {
            lines[at] = lines[at].replacen('{', &format!("{{ {entry}, "), 1)
        }
        Some((at, _)) => {
            let content = lines
                .iter()
                .enumerate()
                .skip(at + 1)
                .filter(|(_, line)| !is_blank_or_comment(line));
            let body: Vec<_> = content
                .take_while(|(_, line)| line.starts_with(' '))
                .collect();
            let indent = body
                .first()
                .map_or(2, |(_, line)| line.len() - line.trim_start().len());
            let end = body.last().map_or(at, |(last, _)| *last);
            lines.insert(end + 1, format!("{:indent$}{entry}{newline}", ""));
        }
    }
    lines.concat()
}

fn is_blank_or_comment(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{EXAMPLE, parse};

    fn add(text: &str, preset: &str) -> Result<Config, UserError> {
        let preset = Preset::named(preset).unwrap();
        add_listed(text, preset, preset.model_names().next().unwrap())
    }

    fn add_listed(text: &str, preset: &Preset, id: &str) -> Result<Config, UserError> {
        let config = add_endpoint(&parse(text).unwrap(), preset, None)?;
        let model = NewModel {
            id: id.into(),
            context_window: None,
        };
        Ok(add_model(&config, config.endpoint_of(preset).unwrap(), &model)?.0)
    }

    #[test]
    fn an_id_from_a_server_stays_text() {
        for (id, name) in [
            ("qwen3:8b", "qwen3-8b"),
            ("/models/Qwen3-8B.gguf", "qwen3-8b"),
            ("3.5", "3.5"),
            ("native", "ollama-native"),
            ("a\" }\nmax_depth: 9 #", "a----max-depth--9"),
        ] {
            let config = add_listed("", Preset::named("ollama").unwrap(), id).unwrap();
            assert_eq!(
                (
                    &*config.models[name].id,
                    config.max_depth(None, &mut Default::default())
                ),
                (id, 2)
            );
        }
    }

    #[test]
    fn every_line_of_the_file_stays_in_order() {
        let windows = format!("\u{feff}{}", EXAMPLE.trim_start().replace('\n', "\r\n"));
        let wide = "endpoints:\n    # mine\n    a:\n        base_url: http://localhost:1\n\n# later\nmodels: # none";
        for before in [
            CONFIG_TEMPLATE,
            EXAMPLE,
            &windows,
            wide,
            "# only a comment",
            "passthrough: [a]",
        ] {
            let after = add(before, "deepseek").unwrap();
            let mut lines = after.source().text.lines();
            assert!(
                before.lines().all(|kept| lines.any(|line| line == kept)),
                "{}",
                after.source().text
            );
            assert_eq!(
                after.models["deepseek-flash"].endpoint.host(),
                "api.deepseek.com"
            );
        }
        assert!(
            !add(&windows, "deepseek")
                .unwrap()
                .source()
                .text
                .replace("\r\n", "")
                .contains('\n')
        );
    }

    #[test]
    fn the_first_preset_becomes_the_default_and_stays_it() {
        let first = add("", "minimax").unwrap();
        let second = add(&first.source().text, "deepseek").unwrap();
        assert_eq!(
            second.rules.default_chain().unwrap().names(),
            ["minimax-m27"]
        );
        assert_eq!(
            add(&second.source().text, "deepseek").unwrap().source(),
            second.source()
        );
    }

    #[test]
    fn a_section_on_one_line_is_added_to() {
        let after = add(
            "endpoints: { a: { base_url: 'http://localhost:1' } }\nmodels: {}\n",
            "minimax",
        )
        .unwrap();
        assert_eq!(after.endpoints.len(), 2);
    }

    #[test]
    fn a_layout_that_cannot_be_edited_gets_the_lines_to_add() {
        let error = add(r#"{"passthrough": ["a"]}"#, "minimax")
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("api_key_env: MINIMAX_API_KEY }` under `endpoints`"),
            "{error}"
        );
    }

    #[test]
    fn fuzzed_configs_are_placed_in_their_errors_or_keep_their_keys_when_added_to() {
        let rich = "endpoints:\n  a: { base_url: 'http://localhost:1/v1', api_key: sk-made-up, headers: { X-A: b }, \
                    stall_timeout: 9, utc_offset: 8,\n    errors: [{ status: 429, means: spent }], body: { a: 1 } }\n\
                    models:\n  m: { endpoint: a, price: { input: 1, output: 2 }, context_window: 9000 }\n\
                    budget: { day: { cost: 10 } }\nmax_depth: 3\nask_timeout: 60\npreferences: { default: 'm, codex:x' }\n";
        assert!(parse(rich).is_ok(), "{}", parse(rich).unwrap_err());
        crate::fuzz::texts(&[EXAMPLE, rich], |text| match parse(text) {
            Err(error) => {
                assert!(
                    error.to_string().starts_with("relay.yaml")
                        && !error.to_string().contains('\x1b'),
                    "{error}"
                )
            }
            Ok(before) => {
                let Ok(after) = add(text, "deepseek") else {
                    return;
                };
                assert!(
                    before
                        .keys_at_hand()
                        .all(|key| after.keys_at_hand().any(|it| it == key))
                );
                assert!(
                    before
                        .models
                        .values()
                        .all(|model| after.models[&model.name].id == model.id)
                );
            }
        });
    }
}
