//! Reading configs, with the helpers that other modules' tests use too.

use super::*;

pub const EXAMPLE: &str = "
agents:
  Explore:
    model: minimax-m27
    tools: Read,Glob,Grep,Bash   # a comment
    bare: true
  Plan:
    model: minimax-m27
    tools: Read,Glob,Grep
    bare: true

endpoints:
  minimax:
    base_url: https://api.minimaxi.com/anthropic
    api_key: sk-xxx

models:
  minimax-m27:
    endpoint: minimax
    capabilities: [text, code, agent]
    context_window: 256000

preferences:
  coding: [minimax-m27]
  code_review: [minimax-m27]
  default: [minimax-m27]
";

pub fn source(text: &str) -> Source {
    Source {
        path: "relay.yaml".into(),
        text: text.into(),
    }
}

pub fn parse(text: &str) -> Result<Config, UserError> {
    Config::parse(source(text))
}

/// A project's config from each file's text and whether it is trusted, outermost first.
pub fn project(user: &Config, files: &[(&str, bool)]) -> ProjectConfig {
    let file = |&(text, is_trusted): &(&str, bool)| ProjectFile {
        is_trusted,
        ..ProjectFile::parse(&source(text), user).unwrap()
    };
    ProjectConfig {
        files: files.iter().map(file).collect(),
    }
}

#[test]
fn a_preset_supplies_the_providers_model_id() {
    let model = parse(EXAMPLE).unwrap().model("minimax-m27").unwrap();
    assert_eq!(model.id, "MiniMax-M2.7");
    assert_eq!(model.context_window.unwrap().get(), 256_000);
    assert_eq!(
        model.endpoint.url().as_str(),
        "https://api.minimaxi.com/anthropic/v1/messages"
    );
}

#[test]
fn a_preset_is_recognised_by_its_host_or_its_name() {
    for endpoint in [
        "mm: { base_url: 'https://api.minimaxi.com/anthropic' }",
        "mm: { preset: minimax, base_url: 'http://localhost:1' }",
        "minimax: { base_url: 'http://localhost:1' }",
        "minimax:",
    ] {
        let name = endpoint.split(':').next().unwrap();
        let config = parse(&format!(
            "endpoints:\n  {endpoint}\nmodels:\n  minimax-m27: {{ endpoint: {name} }}"
        ))
        .unwrap();
        assert_eq!(
            config.models["minimax-m27"].id, "MiniMax-M2.7",
            "{endpoint}"
        );
    }
}

#[test]
fn a_providers_usual_key_goes_only_to_the_provider() {
    let key = |url: &str| {
        let config = parse(&format!("endpoints:\n  minimax: {{ base_url: '{url}' }}")).unwrap();
        config.endpoints["minimax"]
            .key
            .as_ref()
            .map(ToString::to_string)
    };
    assert_eq!(
        key("https://api.minimax.io/anthropic").unwrap(),
        "the variable MINIMAX_API_KEY"
    );
    assert_eq!(key("http://api.minimax.io/anthropic"), None);
    assert_eq!(key("https://proxy.example/anthropic"), None);
}

#[test]
fn every_preset_gives_a_working_config() {
    for preset in Preset::all() {
        let config = edit::add_endpoint(&parse("").unwrap(), preset, None).unwrap();
        for name in preset.model_names() {
            assert!(
                config.model(name).unwrap().context_window.is_some(),
                "{name}"
            );
        }
    }
}

#[test]
fn an_openai_address_is_understood_however_much_of_it_is_written() {
    for (written, root) in [
        ("http://h", "http://h/v1"),
        ("http://h/v1/", "http://h/v1"),
        ("http://h/api", "http://h/api/v1"),
        ("http://h/api/paas/v4", "http://h/api/paas/v4"),
        ("http://h/v1beta/openai/", "http://h/v1beta/openai"),
        ("http://h/chat/completions", "http://h"),
    ] {
        let config = parse(&format!(
            "endpoints: {{ e: {{ base_url: '{written}?a=1', api: openai-chat }} }}"
        ))
        .unwrap();
        assert_eq!(
            config.endpoints[0].url().as_str(),
            format!("{root}/chat/completions?a=1")
        );
    }
    let whole = parse("endpoints: { e: { base_url: 'http://h/v1/responses' } }").unwrap();
    assert_eq!(whole.endpoints[0].api, Api::OpenaiResponses);
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let meaning = |text: &str| format!("{:?}", parse(text).unwrap()).to_lowercase();
    let url = "https://api.minimaxi.com/anthropic";
    for variant in [
        format!("\u{feff}{EXAMPLE}"),
        format!("---{EXAMPLE}"),
        EXAMPLE.replace('\n', "\r\n"),
        EXAMPLE.replace('\n', "  \n"),
        EXAMPLE.replace("Read,Glob,Grep,Bash", "[Read, Glob, Grep, Bash]"),
        EXAMPLE.replace("Read,Glob,Grep,Bash", "\"read, glob,  grep，bash,\""),
        EXAMPLE.replace("Read,Glob,Grep,Bash", "Read Glob Grep Bash"),
        EXAMPLE
            .replace("Explore", "EXPLORE")
            .replace("endpoint: minimax", "endpoint: MiniMax"),
        EXAMPLE.replace("[minimax-m27]", "minimax-m27"),
        EXAMPLE.replace(url, &format!("{url}/")),
        EXAMPLE.replace(url, &format!("{url}/v1")),
        EXAMPLE.replace(url, &format!("{url}/v1/messages")),
        EXAMPLE.replace(url, &format!("' {url}/v1/ '")),
    ] {
        assert_eq!(meaning(&variant), meaning(EXAMPLE), "{variant}");
    }
}

/// One change to [`EXAMPLE`], with two parts of the error that it must cause.
struct Mistake {
    right: &'static str,
    wrong: &'static str,
    place: &'static str,
    fix: &'static str,
}

const MISTAKES: &[Mistake] = &[
    Mistake {
        right: "base_url:",
        wrong: "base_ulr:",
        place: ":14:5: endpoints.minimax",
        fix: "did you mean `base_url`?",
    },
    Mistake {
        right: "agents:",
        wrong: "agent:",
        place: ":2:1: unknown setting `agent`",
        fix: "did you mean `agents`?",
    },
    Mistake {
        right: "256000",
        wrong: "256k",
        place: ":21:21: models.minimax-m27.context_window",
        fix: "a whole number",
    },
    Mistake {
        right: "bare: true",
        wrong: "bare: maybe",
        place: ":6:11: agents.Explore.bare",
        fix: "`true` or `false`",
    },
    Mistake {
        right: "bare: true",
        wrong: "mode: proces",
        place: ":6:11: agents.Explore.mode",
        fix: "`inline` or `process`",
    },
    Mistake {
        right: "model: minimax-m27",
        wrong: "model: minimax-m2.7",
        place: ":4:12: agents.Explore.model",
        fix: "did you mean `minimax-m27`?",
    },
    Mistake {
        right: "default: [minimax-m27]",
        wrong: "default: []",
        place: ":26:12: preferences.default",
        fix: "name one of your `models`",
    },
    Mistake {
        right: "endpoint: minimax",
        wrong: "endpoint: minmax",
        place: ":19:15: models.minimax-m27.endpoint",
        fix: "did you mean `minimax`?",
    },
    Mistake {
        right: "sk-xxx",
        wrong: "a\n    needs: reasonig",
        place: "endpoints.minimax",
        fix: "one of `reasoning`",
    },
    Mistake {
        right: "256000",
        wrong: "9\n    price: { input: 1 }",
        place: "price: missing setting `output`",
        fix: "add it",
    },
    Mistake {
        right: "sk-xxx",
        wrong: "''",
        place: ":15:14: endpoints.minimax.api_key",
        fix: "fill it in",
    },
    Mistake {
        right: " sk-xxx",
        wrong: "",
        place: ":15:13: endpoints.minimax.api_key",
        fix: "fill it in",
    },
    Mistake {
        right: "sk-xxx",
        wrong: "${KEY}",
        place: ":15:14: endpoints.minimax.api_key",
        fix: "`api_key_env`",
    },
    Mistake {
        right: "sk-xxx",
        wrong: "a\n    api_key_env: B",
        place: ":14:5: endpoints.minimax",
        fix: "keep one",
    },
    Mistake {
        right: "https://",
        wrong: "",
        place: ":14:15: endpoints.minimax.base_url",
        fix: "`https://host/v1`",
    },
    Mistake {
        right: "Read,Glob,Grep,Bash",
        wrong: "Raed",
        place: ":5:12: agents.Explore.tools",
        fix: "did you mean `Read`?",
    },
    Mistake {
        right: "Read,Glob,Grep,Bash",
        wrong: "Bash(git log)",
        place: ":5:12: agents.Explore.tools",
        fix: "permission rule",
    },
    Mistake {
        right: "  Plan:",
        wrong: "  explore:",
        place: ":8:5: agents.explore",
        fix: "keep one",
    },
    Mistake {
        right: "  Plan:",
        wrong: "  Explore:",
        place: "duplicate entry",
        fix: "merge the two",
    },
    Mistake {
        right: "    bare",
        wrong: "\tbare",
        place: ":6:1:",
        fix: "spaces, not tabs",
    },
];

#[test]
fn a_mistake_is_reported_with_its_place_and_its_fix() {
    for Mistake {
        right,
        wrong,
        place,
        fix,
    } in MISTAKES
    {
        let error = parse(&EXAMPLE.replacen(right, wrong, 1))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("relay.yaml:"), "{wrong}: {error}");
        assert!(error.contains(place), "{wrong}: {error}");
        assert!(error.contains(fix), "{wrong}: {error}");
    }
}

#[test]
fn an_error_does_not_repeat_a_misplaced_key() {
    for endpoint in [
        "sk-very-secret",
        "{ base_url: sk-very-secret }",
        "{ base_url: 'http://h', api_key_env: sk-very-secret }",
        "{ base_url: 'http://h', api_key:sk-very-secret }",
        "{ base_url: 'http://h', auth: sk-very-secret }",
        "{ base_url: 'http://me:sk-very-secret@h' }",
    ] {
        let error = parse(&format!("endpoints:\n  a: {endpoint}"))
            .unwrap_err()
            .to_string();
        assert!(!error.contains("secret"), "{error}");
    }
}

#[test]
fn oversized_input_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "#".repeat(1_000_001)).unwrap();
    assert!(
        Source::read(file.path())
            .unwrap_err()
            .to_string()
            .contains("1 MB")
    );
    assert!(
        parse(&"[".repeat(900_000))
            .unwrap_err()
            .to_string()
            .contains("brackets")
    );
}

#[test]
fn a_project_cannot_add_an_endpoint_or_a_model() {
    let user = parse(EXAMPLE).unwrap();
    for text in [
        r#"{"endpoints": {"x": {"base_url": "http://h"}}}"#,
        "models:\n  x: { endpoint: minimax }",
    ] {
        let error = ProjectFile::parse(&source(text), &user)
            .unwrap_err()
            .to_string();
        assert!(error.contains("a project cannot set this"), "{error}");
    }
}
