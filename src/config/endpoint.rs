//! An endpoint: an HTTP API with its key and dialect.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::raw::{EndpointEntry, Fields};
use super::{ErrorRule, Key, Need, Preset, Source, seconds};
use crate::error::UserError;

/// A local model can take minutes to read a long prompt.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_mins(5);
const STALL_TIMEOUT: Duration = Duration::from_mins(2);

/// An HTTP API with its key and dialect, with its preset's defaults filled in.
#[derive(Debug)]
pub struct Endpoint {
    pub name: String,
    /// What `/messages`, `/chat/completions` or `/responses` is added to.
    root: Url,
    pub api: Api,
    pub auth: Auth,
    pub key: Option<Key>,
    pub preset: Option<&'static Preset>,
    /// More headers to send. Those that hold a credential are marked as sensitive.
    pub headers: HeaderMap,
    pub(super) body: Fields,
    pub(super) needs: Vec<Need>,
    errors: Vec<ErrorRule>,
    /// Whether each answer says what it cost.
    pub reports_cost: bool,
    /// The provider's time zone in hours, for a reset time that is written with no zone.
    pub utc_offset: Option<i8>,
    /// Whether the endpoint wants Anthropic's `cache_control` marks.
    pub cache_control: bool,
    pub max_concurrent: Option<NonZeroU32>,
    pub first_byte_timeout: Duration,
    pub stall_timeout: Duration,
}

/// The dialect that an endpoint speaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::OpenaiChat, Self::OpenaiResponses];

    pub fn path(self) -> &'static str {
        match self {
            Self::Anthropic => "/messages",
            Self::OpenaiChat => "/chat/completions",
            Self::OpenaiResponses => "/responses",
        }
    }

    /// The dialect that a whole address is for.
    pub fn of_path(path: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|api| path.trim_end_matches('/').ends_with(api.path()))
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Anthropic => "Messages",
            Self::OpenaiChat => "Chat Completions",
            Self::OpenaiResponses => "Responses",
        }
    }
}

/// The header that carries the key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    #[default]
    Bearer,
    XApiKey,
    ApiKey,
}

impl Endpoint {
    pub(super) fn resolve(
        name: &str,
        entry: &EndpointEntry,
        source: &Arc<Source>,
    ) -> Result<Self, UserError> {
        let error =
            |setting, problem: &str| source.error_at(&["endpoints", name, setting], problem);
        let written_url = entry.base_url.as_deref().map(parse_url).transpose();
        let written_url = written_url.map_err(|problem| {
            error("base_url", problem).hint("write it like `https://host/v1`")
        })?;
        let preset = match &entry.preset {
            Some(wanted) => {
                let unknown = || error("preset", "no such preset").hint(Preset::suggest(wanted));
                Some(Preset::find(wanted).ok_or_else(unknown)?)
            }
            None => implied_preset(name, written_url.as_ref()),
        };
        let Some(url) = written_url.or_else(|| Some(preset?.base_url.clone())) else {
            return Err(error("base_url", "this is missing").hint("add the provider's API address"));
        };

        let empty = EndpointEntry::default();
        let defaults = preset.map_or(&empty, |preset| &preset.details().endpoint);
        let presets_api = defaults.api.unwrap_or_default();
        let api = entry
            .api
            .or(Api::of_path(url.path()))
            .unwrap_or(presets_api);
        // Some of a preset's settings are right only for the dialect that they were written for.
        let dialect_defaults = if api == presets_api { defaults } else { &empty };
        // A provider's key goes to another host only if the user says so.
        let default_variable = preset
            .filter(|preset| preset.serves(&url))
            .and_then(|preset| preset.api_key_env.as_deref());
        let key = Key::of(name, entry, default_variable, source)?;
        let headers = merge_headers(defaults, entry).map_err(|header| {
            error("headers", &format!("`{header}` cannot be sent"))
                .hint("write it in ASCII, on one line")
        })?;
        let mut body = dialect_defaults.body.clone().unwrap_or_default();
        body.extend(entry.body.clone().unwrap_or_default());
        let mut errors = entry.errors.clone().unwrap_or_default();
        errors.extend(defaults.errors.clone().unwrap_or_default());
        let needs = entry.needs.as_ref().or(defaults.needs.as_ref());
        let reports_cost = entry.reports_cost.or(dialect_defaults.reports_cost);
        let cache_control = entry.cache_control.or(dialect_defaults.cache_control);
        let first_byte_timeout = entry.first_byte_timeout.or(defaults.first_byte_timeout);
        let stall_timeout = entry.stall_timeout.or(defaults.stall_timeout);
        Ok(Self {
            name: name.to_owned(),
            root: root_of(url, api),
            api,
            auth: entry.auth.or(dialect_defaults.auth).unwrap_or_default(),
            key,
            preset,
            headers,
            body,
            needs: needs.cloned().unwrap_or_default(),
            errors,
            reports_cost: reports_cost.unwrap_or(false),
            utc_offset: entry.utc_offset.or(defaults.utc_offset),
            cache_control: cache_control.unwrap_or(false),
            max_concurrent: entry.max_concurrent.or(defaults.max_concurrent),
            first_byte_timeout: seconds(first_byte_timeout, FIRST_BYTE_TIMEOUT),
            stall_timeout: seconds(stall_timeout, STALL_TIMEOUT),
        })
    }

    /// Where requests go.
    pub fn url(&self) -> Url {
        self.below_root(self.api.path())
    }

    /// Where the endpoint lists its models.
    pub fn models_url(&self) -> Url {
        let usual = self
            .preset
            .and_then(|preset| preset.details().models_url.as_ref());
        let on_this_host = usual.and_then(|url| self.root.join(url.path()).ok());
        on_this_host.unwrap_or_else(|| self.below_root("/models"))
    }

    fn below_root(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{path}", self.root.path().trim_end_matches('/')));
        url
    }

    /// The host and port: the part of the address that is safe to show.
    pub fn host(&self) -> &str {
        self.root.authority()
    }

    pub fn uses_tls(&self) -> bool {
        self.root.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        match self.root.host() {
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            None => false,
        }
    }

    /// Whether it speaks the dialect that its preset's model settings were written for.
    pub(super) fn is_in_presets_dialect(&self) -> bool {
        self.preset
            .is_some_and(|preset| preset.details().endpoint.api.unwrap_or_default() == self.api)
    }

    /// The rules for its errors: the user's, then the preset's, then those for any endpoint.
    pub fn error_rules(&self) -> impl Iterator<Item = &ErrorRule> {
        self.errors.iter().chain(ErrorRule::common())
    }

    /// The key to send, or why it cannot be had. It may run the user's command for the key.
    pub async fn api_key(&self) -> Result<Option<String>, UserError> {
        match &self.key {
            Some(key) => key.value().await.map(Some),
            None => Ok(None),
        }
    }
}

/// The preset of an endpoint that names none: by its host, else by its name.
fn implied_preset(name: &str, url: Option<&Url>) -> Option<&'static Preset> {
    let by_host = url.and_then(|url| Preset::all().iter().find(|preset| preset.serves(url)));
    by_host.or_else(|| Preset::find(name))
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("this is not an http or https address")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a user name or password does not belong in the address");
    }
    Ok(url)
}

/// Anthropic's clients add `/v1` to a base address. OpenAI's expect a version in it, which people
/// often leave out.
fn root_of(mut url: Url, api: Api) -> Url {
    let path = url.path().trim_end_matches('/');
    let is_version = |part: &str| {
        part.strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    let has_version = if api == Api::Anthropic {
        path.ends_with("/v1")
    } else {
        path.split('/').any(is_version)
    };
    let root = match Api::of_path(path).and_then(|whole| path.strip_suffix(whole.path())) {
        Some(root) => root.to_owned(),
        None if has_version => path.to_owned(),
        None => format!("{path}/v1"),
    };
    url.set_path(&root);
    url
}

/// The preset's headers, with the user's over them. An error names a header that cannot be sent.
fn merge_headers(defaults: &EndpointEntry, own: &EndpointEntry) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in defaults.headers.iter().chain(&own.headers).flatten() {
        let (name, value) = parse_header(name, value).ok_or_else(|| name.clone())?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn parse_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name.trim()).ok()?;
    let mut value = HeaderValue::try_from(value.trim())
        .ok()
        .filter(|value| value.to_str().is_ok())?;
    value.set_sensitive(
        ["auth", "cookie", "key", "secret", "token"]
            .iter()
            .any(|word| name.as_str().contains(word)),
    );
    Some((name, value))
}
