//! Adding a preset to a config as text, so that the user's lines and comments stay.

use serde_json::json;

use super::{Config, Endpoint, NATIVE, Preset};
use crate::assets::CONFIG_TEMPLATE;
use crate::error::UserError;

/// One line to add under a section.
struct Addition {
    section: &'static str,
    entry: String,
}

impl Addition {
    /// An entry such as `name: { a: 1, b: 2 }`.
    fn mapping(section: &'static str, name: &str, settings: &[String]) -> Self {
        Self {
            section,
            entry: format!("{name}: {{ {} }}", settings.join(", ")),
        }
    }
}

/// A model to add.
pub struct NewModel {
    pub id: String,
    pub context_window: Option<u64>,
}

/// Gives `config` with the preset's endpoint, at `url` if that is given.
pub fn add_endpoint(
    config: &Config,
    preset: &Preset,
    url: Option<&str>,
) -> Result<Config, UserError> {
    let mut additions = Vec::new();
    if config.endpoint_of(preset).is_none() {
        let url = url.unwrap_or(preset.base_url.as_str());
        let mut settings = vec![format!("base_url: {}", json!(url))];
        if let Some(variable) = &preset.api_key_env {
            settings.push(format!("api_key_env: {variable}"));
        }
        additions.push(Addition::mapping("endpoints", preset.name, &settings));
    }
    apply(config, &additions, |edited| {
        edited.endpoint_of(preset).is_some()
    })
}

/// Gives `config` with a model at `endpoint`, and that model's name. The model becomes the
/// default, unless there is one.
pub fn add_model(
    config: &Config,
    endpoint: &Endpoint,
    model: &NewModel,
) -> Result<(Config, String), UserError> {
    let known = endpoint.preset.and_then(|preset| preset.model(&model.id));
    let presets_name = known.map(|(name, _)| name.as_str());
    let id = known
        .and_then(|(_, entry)| entry.id.as_ref())
        .unwrap_or(&model.id);
    let existing = config
        .models
        .values()
        .find(|other| other.endpoint.name == endpoint.name && other.id == *id);
    let name = match existing {
        Some(existing) => existing.name.clone(),
        None => unused_name(config, endpoint, presets_name, id),
    };

    let mut additions = Vec::new();
    if existing.is_none() {
        let mut settings = vec![format!("endpoint: {}", scalar(&endpoint.name))];
        // Under the preset's name for it, the preset supplies these.
        if presets_name != Some(&name) {
            settings.push(format!("id: {}", scalar(id)));
            if let Some(tokens) = model.context_window {
                settings.push(format!("context_window: {tokens}"));
            }
        }
        if endpoint.is_loopback() && endpoint.key.is_none() {
            settings.push("price: { input: 0, output: 0 }".into());
        }
        additions.push(Addition::mapping("models", &scalar(&name), &settings));
    }
    if config.rules.default_chain().is_none() {
        additions.push(Addition {
            section: "preferences",
            entry: format!("default: [{}]", scalar(&name)),
        });
    }
    let edited = apply(config, &additions, |edited| {
        edited.models.contains_key(&name.to_lowercase()) && edited.rules.default_chain().is_some()
    })?;
    Ok((edited, name))
}

/// The preset's name for a model, else one made from its id. If that is taken, the endpoint's name
/// goes before it.
fn unused_name(
    config: &Config,
    endpoint: &Endpoint,
    presets_name: Option<&str>,
    id: &str,
) -> String {
    let name = presets_name.map_or_else(|| name_for(id), str::to_owned);
    if name.is_empty() || name == NATIVE || config.models.contains_key(&name) {
        format!("{}-{name}", endpoint.name)
    } else {
        name
    }
}

/// A short name for an id: `/models/Qwen3-8B.gguf` gives `qwen3-8b`.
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

/// A text as YAML: in quotes, unless it is sure to be read as the text that it is.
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

/// Makes the additions, and checks with `is_done` that the new text means what it should.
fn apply(
    config: &Config,
    additions: &[Addition],
    is_done: impl Fn(&Config) -> bool,
) -> Result<Config, UserError> {
    let mut source = config.source().clone();
    if source.text.trim().is_empty() {
        source.text = CONFIG_TEMPLATE.into();
    }
    for addition in additions {
        source.text = insert(&source.text, addition);
    }
    match Config::parse(source) {
        Ok(edited) if is_done(&edited) => Ok(edited),
        _ => Err(cannot_edit(config, additions)),
    }
}

fn cannot_edit(config: &Config, additions: &[Addition]) -> UserError {
    let path = config.path().display();
    let lines: Vec<_> = additions
        .iter()
        .map(|addition| format!("`{}` under `{}`", addition.entry, addition.section))
        .collect();
    let lines = lines.join(", and ");
    UserError::new(format!(
        "{path} is laid out in a way that relay cannot add to safely"
    ))
    .hint(format!(
        "it is unchanged, so add {lines} yourself, and run this again"
    ))
}

fn insert(text: &str, Addition { section, entry }: &Addition) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    if let Some(last) = lines.last_mut()
        && !last.ends_with('\n')
    {
        last.push_str(newline);
    }
    let heading = lines
        .iter()
        .enumerate()
        .find_map(|(index, line)| Some((index, after_heading(line, section)?)));
    match heading {
        None => lines.push(format!("{newline}{section}:{newline}  {entry}{newline}")),
        Some((index, rest)) if rest.starts_with('{') => {
            lines[index] = lines[index].replacen('{', &format!("{{ {entry}, "), 1);
        }
        Some((index, _)) => append_to_block(&mut lines, index, &format!("{entry}{newline}")),
    }
    lines.concat()
}

/// What follows the colon, if the line is the heading of `section`.
fn after_heading<'a>(line: &'a str, section: &str) -> Option<&'a str> {
    let rest = line.trim_start_matches('\u{feff}').strip_prefix(section)?;
    Some(rest.trim_start().strip_prefix(':')?.trim())
}

/// Adds a line after the last entry under the heading, and indents it as the first one is.
fn append_to_block(lines: &mut Vec<String>, heading: usize, new_line: &str) {
    let block: Vec<_> = lines
        .iter()
        .enumerate()
        .skip(heading + 1)
        .filter(|(_, line)| !is_blank_or_comment(line))
        .take_while(|(_, line)| line.starts_with(' '))
        .collect();
    let indent = block
        .first()
        .map_or(2, |(_, line)| line.len() - line.trim_start().len());
    let last = block.last().map_or(heading, |(index, _)| *index);
    lines.insert(last + 1, format!("{:indent$}{new_line}", ""));
}

fn is_blank_or_comment(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ProjectNotes;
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
            assert_eq!(config.models[name].id, id);
            assert_eq!(config.max_depth(None, &mut ProjectNotes::default()), 2);
        }
    }

    #[test]
    fn every_line_of_the_file_stays_in_order() {
        let windows = format!("\u{feff}{}", EXAMPLE.trim_start().replace('\n', "\r\n"));
        let wide = "endpoints:\n    # mine\n    a:\n        base_url: http://localhost:1\n\n\
                    # later\nmodels: # none";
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
        let rich = "\
endpoints:
  a: { base_url: 'http://localhost:1/v1', api_key: sk-made-up, headers: { X-A: b },
    stall_timeout: 9, utc_offset: 8, errors: [{ status: 429, means: spent }], body: { a: 1 } }
models:
  m: { endpoint: a, price: { input: 1, output: 2 }, context_window: 9000 }
budget: { day: { cost: 10 } }
max_depth: 3
ask_timeout: 60
preferences: { default: 'm, codex:x' }
";
        parse(rich).unwrap();
        crate::fuzz::texts(&[EXAMPLE, rich], |text| match parse(text) {
            Err(error) => {
                let error = error.to_string();
                assert!(error.starts_with("relay.yaml"), "{error}");
                assert!(!error.contains('\x1b'), "{error}");
            }
            Ok(before) => {
                let Ok(after) = add(text, "deepseek") else {
                    return;
                };
                for key in before.available_keys() {
                    assert!(after.available_keys().any(|kept| kept == key));
                }
                for model in before.models.values() {
                    assert_eq!(after.models[&model.name].id, model.id);
                }
            }
        });
    }
}
