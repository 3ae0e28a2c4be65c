//! Who does each stage, and who never may. A chain is cut to these rules before it is run, so no fallback breaks them.

use serde::{Deserialize, Serialize};

use super::forms::Complexity;
use super::state::Host;
use crate::config::{Backend, Config, ModelRef};

const FAMILIES: [&str; 4] = ["fable", "opus", "sonnet", "haiku"];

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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub name: String,
    pub identity: Identity,
}

/// What tells one model from another, whatever the config calls it and wherever it is served.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Set for a CLI on its own login.
    backend: Option<Backend>,
    /// `None` for that CLI's usual model, which may be any of its models.
    model: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StageModels {
    pub plan: Executor,
    pub high: Executor,
    pub standard: Executor,
    pub review: Vec<Candidate>,
    /// It does for as long as it has written none of the code.
    pub host_reviews: bool,
    pub host_takes_over: bool,
    pub effort: Option<String>,
    pub fix_effort: Option<String>,
}

impl Identity {
    pub fn new(backend: Option<Backend>, id: Option<&str>) -> Self {
        let model = id.map(str::to_lowercase).map(|id| {
            let family = FAMILIES
                .into_iter()
                .find(|family| id.contains(family))
                .or((id == "best").then_some("fable"));
            family
                .unwrap_or(id.rsplit('/').next().unwrap_or(&id))
                .to_owned()
        });
        Self { backend, model }
    }

    fn is(&self, family: &str) -> bool {
        self.model.as_deref() == Some(family)
    }

    fn may_be(&self, other: &Self) -> bool {
        match (&self.model, &other.model) {
            (Some(own), Some(others)) => own == others,
            _ => self.backend == other.backend,
        }
    }

    pub fn may_implement(&self, complexity: Complexity) -> bool {
        !(self.is("fable") || self.is("haiku") && complexity == Complexity::High)
    }
}

impl Host {
    pub fn identity(&self) -> Identity {
        Identity::new(Some(self.backend), self.model.as_deref())
    }
}

impl Candidate {
    pub fn of(choice: &ModelRef, config: &Config) -> Self {
        let (name, identity) = match choice {
            ModelRef::Model(model) => (model.name.clone(), Identity::new(None, Some(&model.id))),
            ModelRef::Native => (
                choice.name().to_owned(),
                Identity::new(Some(Backend::Claude), Some("sonnet")),
            ),
            ModelRef::Cli(login) => {
                let id = login.id.clone().or(config.backend(login.backend).model);
                match id.as_deref() {
                    // Its usual model could be any, so one is named.
                    None | Some("default") if login.backend == Backend::Claude => (
                        "claude:opus".into(),
                        Identity::new(Some(login.backend), Some("opus")),
                    ),
                    id => (login.name.clone(), Identity::new(Some(login.backend), id)),
                }
            }
        };
        Self { name, identity }
    }
}

impl StageModels {
    pub fn implementer(&self, complexity: Complexity) -> Executor {
        match if complexity == Complexity::High {
            &self.high
        } else {
            &self.standard
        } {
            Executor::Host => Executor::Host,
            Executor::Models(chain) => Executor::Models(
                chain
                    .iter()
                    .filter(|it| it.identity.may_implement(complexity))
                    .cloned()
                    .collect(),
            ),
        }
    }

    pub fn reviewer(&self, host: Option<&Host>, writers: &[Identity]) -> Executor {
        let is_fresh = |identity: &Identity| !writers.iter().any(|writer| writer.may_be(identity));
        if self.host_reviews && host.is_some_and(|host| is_fresh(&host.identity())) {
            return Executor::Host;
        }
        Executor::Models(
            self.review
                .iter()
                .filter(|member| is_fresh(&member.identity))
                .cloned()
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::parse;

    fn chain(names: &str) -> Vec<Candidate> {
        let models = "{ cheap: { endpoint: e }, twin: { endpoint: e, id: x/Cheap }, routed: { endpoint: e, id: a/claude-fable-5 } }";
        let config = parse(&format!(
            "endpoints: {{ e: {{ base_url: 'http://localhost:1' }} }}\nmodels: {models}"
        ))
        .unwrap();
        names
            .split_whitespace()
            .map(|name| Candidate::of(&config.choice(name).unwrap(), &config))
            .collect()
    }

    #[test]
    fn fable_never_implements_and_haiku_never_does_high_work() {
        let all = Executor::Models(chain(
            "fable claude:best routed haiku claude:claude-haiku-5 sonnet codex cheap",
        ));
        let cast = StageModels {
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
            assert_eq!(cast.implementer(complexity), Executor::Models(chain(left)));
        }
    }

    #[test]
    fn no_model_reviews_code_that_it_wrote_under_any_name() {
        let cast = StageModels {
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
            let writers: Vec<_> = chain(writers)
                .into_iter()
                .map(|member| member.identity)
                .collect();
            assert_eq!(cast.reviewer(None, &writers), Executor::Models(chain(left)));
        }
    }

    #[test]
    fn the_host_reviews_until_it_has_written() {
        let cast = StageModels {
            review: chain("fable opus"),
            host_reviews: true,
            ..StageModels::default()
        };
        let host = Host {
            backend: Backend::Claude,
            model: Some("claude-opus-5-6".into()),
        };
        assert_eq!(
            cast.reviewer(Some(&host), &[chain("codex").remove(0).identity]),
            Executor::Host
        );
        assert_eq!(
            cast.reviewer(Some(&host), &[host.identity()]),
            Executor::Models(chain("fable"))
        );
    }
}
