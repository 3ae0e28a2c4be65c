//! Who does each stage, and who never may.
//!
//! A chain is cut to these rules before it is run, so no fallback can break them.

mod defaults;
mod resolve;
mod target;

use serde::{Deserialize, Serialize};

pub use self::resolve::Resolver;
use super::forms::Complexity;
use super::host::Host;
use crate::config::{Backend, CliModel, Config, ModelRef};

/// Claude's model families. Any two models of one family count as the same.
const FAMILIES: [&str; 4] = ["fable", "opus", "sonnet", "haiku"];

/// The models for each stage of a flow.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StageModels {
    pub plan: Executor,
    /// Who implements HIGH work.
    pub high: Executor,
    /// Who implements STANDARD work.
    pub standard: Executor,
    /// The chain that reviews when the host does not.
    pub review: Vec<Candidate>,
    /// Whether the host reviews, for as long as it has written none of the code.
    pub host_reviews: bool,
    /// Whether the host implements once the implementer's fix rounds are used up.
    pub host_takes_over: bool,
    /// The implementer's effort.
    pub effort: Option<String>,
    /// The implementer's effort in a fix round, if that differs.
    pub fix_effort: Option<String>,
}

/// The one who does a stage: the host, or the first model of a chain that is available.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Executor {
    Host,
    Models(Vec<Candidate>),
}

impl Default for Executor {
    fn default() -> Self {
        Self::Models(Vec::new())
    }
}

/// A model in a stage's chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub name: String,
    pub identity: Identity,
}

/// The mark that tells one model from another, whatever the config calls it and wherever it is
/// served.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The CLI, for a model on that CLI's own login.
    backend: Option<Backend>,
    /// `None` stands for the CLI's usual model, which may be any of its models.
    model: Option<String>,
}

impl StageModels {
    /// Who implements work of this complexity.
    pub fn implementer(&self, complexity: Complexity) -> Executor {
        let executor = match complexity {
            Complexity::High => &self.high,
            Complexity::Standard => &self.standard,
        };
        match executor {
            Executor::Host => Executor::Host,
            Executor::Models(chain) => only(chain, |identity| identity.may_implement(complexity)),
        }
    }

    /// Who reviews the code that `writers` have written.
    pub fn reviewer(&self, host: Option<&Host>, writers: &[Identity]) -> Executor {
        let has_written_none =
            |identity: &Identity| !writers.iter().any(|writer| writer.may_be(identity));
        if self.host_reviews && host.is_some_and(|host| has_written_none(&host.identity())) {
            Executor::Host
        } else {
            only(&self.review, has_written_none)
        }
    }

    /// The implementer's effort. Its first round is round 0.
    pub fn effort_in_round(&self, fix_round: u32) -> Option<&String> {
        match &self.fix_effort {
            Some(effort) if fix_round > 0 => Some(effort),
            _ => self.effort.as_ref(),
        }
    }
}

/// The models of a chain that are allowed.
fn only(chain: &[Candidate], is_allowed: impl Fn(&Identity) -> bool) -> Executor {
    let allowed = chain.iter().filter(|model| is_allowed(&model.identity));
    Executor::Models(allowed.cloned().collect())
}

impl Candidate {
    pub fn of(model: &ModelRef, config: &Config) -> Self {
        let identity = match model {
            ModelRef::Model(model) => Identity::new(None, Some(&model.id)),
            ModelRef::Native => {
                let (backend, id) = defaults::NATIVE_MODEL;
                Identity::new(Some(backend), Some(id))
            }
            ModelRef::Cli(model) => return Self::on_cli(model, config),
        };
        let name = model.name().to_owned();
        Self { name, identity }
    }

    fn on_cli(model: &CliModel, config: &Config) -> Self {
        let backend = model.backend;
        let id = model.id.clone().or(config.backend(backend).model);
        if matches!(id.as_deref(), None | Some("default"))
            && let Some(id) = defaults::instead_of_usual_model(backend)
        {
            return Self {
                name: format!("{backend}:{id}"),
                identity: Identity::new(Some(backend), Some(id)),
            };
        }
        Self {
            name: model.name.clone(),
            identity: Identity::new(Some(backend), id.as_deref()),
        }
    }
}

impl Identity {
    pub fn new(backend: Option<Backend>, id: Option<&str>) -> Self {
        let model = id.map(family_or_name);
        Self { backend, model }
    }

    pub fn may_implement(&self, complexity: Complexity) -> bool {
        match self.model.as_deref() {
            Some("fable") => false,
            Some("haiku") => complexity == Complexity::Standard,
            _ => true,
        }
    }

    /// Whether the two could be the same model.
    fn may_be(&self, other: &Self) -> bool {
        match (&self.model, &other.model) {
            (Some(own), Some(others)) => own == others,
            _ => self.backend == other.backend,
        }
    }
}

/// The family of one of Claude's models, and any other id without its provider's prefix.
fn family_or_name(id: &str) -> String {
    let id = id.to_lowercase();
    if let Some(family) = FAMILIES.into_iter().find(|family| id.contains(family)) {
        family.into()
    } else if id == "best" {
        "fable".into()
    } else {
        id.rsplit('/').next().unwrap_or(&id).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::parse;

    const CONFIG: &str = "
endpoints:
  e: { base_url: 'http://localhost:1' }
models:
  cheap: { endpoint: e }
  twin: { endpoint: e, id: x/Cheap }
  routed: { endpoint: e, id: a/claude-fable-5 }
";

    fn chain(names: &str) -> Vec<Candidate> {
        let config = parse(CONFIG).unwrap();
        names
            .split_whitespace()
            .map(|name| Candidate::of(&config.model_ref(name).unwrap(), &config))
            .collect()
    }

    fn identities(names: &str) -> Vec<Identity> {
        chain(names)
            .into_iter()
            .map(|model| model.identity)
            .collect()
    }

    #[test]
    fn fable_never_implements_and_haiku_never_does_high_work() {
        let all = Executor::Models(chain(
            "fable claude:best routed haiku claude:claude-haiku-5 sonnet codex cheap",
        ));
        let models = StageModels {
            high: all.clone(),
            standard: all,
            ..StageModels::default()
        };
        for (complexity, left) in [
            (Complexity::High, "sonnet codex cheap"),
            (
                Complexity::Standard,
                "haiku claude:claude-haiku-5 sonnet codex cheap",
            ),
        ] {
            assert_eq!(
                models.implementer(complexity),
                Executor::Models(chain(left))
            );
        }
    }

    #[test]
    fn no_model_reviews_code_that_it_wrote_under_any_name() {
        let models = StageModels {
            review: chain("fable opus sonnet codex:gpt-5.5 twin"),
            ..StageModels::default()
        };
        for (writers, left) in [
            ("opus sonnet", "fable codex:gpt-5.5 twin"),
            ("claude native", "fable codex:gpt-5.5 twin"),
            (
                "claude:claude-opus-5-6[1m]",
                "fable sonnet codex:gpt-5.5 twin",
            ),
            ("codex cheap", "fable opus sonnet"),
            ("codex:gpt-6", "fable opus sonnet codex:gpt-5.5 twin"),
        ] {
            let reviewer = models.reviewer(None, &identities(writers));
            assert_eq!(reviewer, Executor::Models(chain(left)), "{writers}");
        }
    }

    #[test]
    fn the_host_reviews_until_it_has_written() {
        let models = StageModels {
            review: chain("fable opus"),
            host_reviews: true,
            ..StageModels::default()
        };
        let host = Host {
            backend: Backend::Claude,
            model: Some("claude-opus-5-6".into()),
        };
        assert_eq!(
            models.reviewer(Some(&host), &identities("codex")),
            Executor::Host
        );
        assert_eq!(
            models.reviewer(Some(&host), &[host.identity()]),
            Executor::Models(chain("fable"))
        );
    }
}
