//! Secrets that can be told by their shape alone: tokens with a well-known prefix, and passwords in
//! URLs.
//!
//! The shapes are listed here because no crate fits: the well-kept scanners search files on disk,
//! or need a C++ library, and a request has to be searched in one pass.

use std::ops::Range;

use super::{private_keys, words};

/// A shape, and the text that each of its kind begins with.
#[derive(Debug)]
pub struct Shape {
    /// What the user is told that it is.
    pub name: &'static str,
    pub prefix: &'static str,
    form: Form,
}

#[derive(Debug)]
enum Form {
    /// The prefix is followed by at least this many letters and digits, or of these signs.
    Token {
        min_length: usize,
        signs: &'static str,
    },
    /// The same, for a prefix that ordinary names have too. The rest must have a number in it.
    TokenWithDigits {
        min_length: usize,
        signs: &'static str,
    },
    /// The same, for a prefix that is no part of the secret.
    After {
        min_length: usize,
        signs: &'static str,
    },
    JsonWebToken,
    UrlPassword,
    PrivateKey,
}

/// In bytes. No token is as long, and the search must not read far from each place where one might
/// begin.
const LONGEST_TOKEN: usize = 8192;
pub const URL_PASSWORD: &str = "a password in a URL";

const fn token(
    name: &'static str,
    prefix: &'static str,
    min_length: usize,
    signs: &'static str,
) -> Shape {
    Shape {
        name,
        prefix,
        form: Form::Token { min_length, signs },
    }
}

const fn token_with_digits(
    name: &'static str,
    prefix: &'static str,
    min_length: usize,
    signs: &'static str,
) -> Shape {
    Shape {
        name,
        prefix,
        form: Form::TokenWithDigits { min_length, signs },
    }
}

const fn after(
    name: &'static str,
    prefix: &'static str,
    min_length: usize,
    signs: &'static str,
) -> Shape {
    Shape {
        name,
        prefix,
        form: Form::After { min_length, signs },
    }
}

pub static SHAPES: &[Shape] = &[
    Shape {
        name: "a private key",
        prefix: "PRIVATE KEY",
        form: Form::PrivateKey,
    },
    Shape {
        name: URL_PASSWORD,
        prefix: "://",
        form: Form::UrlPassword,
    },
    Shape {
        name: "a JSON web token",
        prefix: "eyJ",
        form: Form::JsonWebToken,
    },
    token("a private key", "AGE-SECRET-KEY-1", 50, ""),
    // A PEM file's first words in base64, as Kubernetes keeps them, up to where a certificate would
    // differ.
    token("a private key", "LS0tLS1CRUdJTiBQUklWQVRF", 40, "+/="),
    token("a private key", "LS0tLS1CRUdJTiBSU0EgUFJJ", 40, "+/="),
    token("a private key", "LS0tLS1CRUdJTiBFQyBQUklW", 40, "+/="),
    token("a private key", "LS0tLS1CRUdJTiBPUEVOU1NI", 40, "+/="),
    token("an Anthropic key", "sk-ant-", 20, "_-"),
    token("an OpenAI key", "sk-proj-", 20, "_-"),
    token("an OpenAI key", "sk-svcacct-", 20, "_-"),
    token("an OpenRouter key", "sk-or-v1-", 20, ""),
    token_with_digits("an API key", "sk-", 28, "_-"),
    token("an AWS key", "AKIA", 16, ""),
    token_with_digits("an AWS key", "ASIA", 16, ""),
    after("an AWS key", "AWS_SECRET_ACCESS_KEY=", 40, "+/"),
    after("an AWS key", "aws_secret_access_key = ", 40, "+/"),
    after("an AWS key", "SecretAccessKey\": \"", 40, "+/"),
    after("an Azure key", "AccountKey=", 40, "+/="),
    after("an Azure key", "SharedAccessKey=", 40, "+/="),
    token("a Google key", "AIza", 30, "_-"),
    token("a Google key", "GOCSPX-", 20, "_-"),
    token("a Google token", "ya29.", 30, "_-."),
    token("a GitHub token", "ghp_", 30, ""),
    token("a GitHub token", "gho_", 30, ""),
    token("a GitHub token", "ghr_", 30, ""),
    token("a GitHub token", "ghs_", 30, ""),
    token("a GitHub token", "ghu_", 30, ""),
    token("a GitHub token", "github_pat_", 40, "_"),
    token("a GitLab token", "glpat-", 20, "_-."),
    token("a GitLab token", "glrt-", 20, "_-."),
    token("a GitLab token", "gldt-", 20, "_-."),
    token_with_digits("a Slack token", "xoxa-", 16, "-"),
    token_with_digits("a Slack token", "xoxb-", 16, "-"),
    token_with_digits("a Slack token", "xoxp-", 16, "-"),
    token_with_digits("a Slack token", "xoxr-", 16, "-"),
    token_with_digits("a Slack token", "xoxs-", 16, "-"),
    token_with_digits("a Slack token", "xapp-", 16, "-"),
    after("a Slack webhook", "hooks.slack.com/services/", 30, "/"),
    after("a Discord webhook", "discord.com/api/webhooks/", 50, "/_-"),
    token("a Stripe key", "sk_live_", 16, ""),
    token("a Stripe key", "sk_test_", 16, ""),
    token("a Stripe key", "rk_live_", 16, ""),
    token("a Stripe key", "rk_test_", 16, ""),
    token("a Stripe key", "whsec_", 24, "+/="),
    token("an npm token", "npm_", 36, ""),
    token("a PyPI token", "pypi-AgE", 40, "_-"),
    token("a RubyGems key", "rubygems_", 48, ""),
    token("a Docker token", "dckr_pat_", 24, "_-"),
    token("a Hugging Face token", "hf_", 30, ""),
    token("a Groq key", "gsk_", 40, ""),
    token("an xAI key", "xai-", 60, ""),
    token("a Perplexity key", "pplx-", 40, ""),
    token("a Replicate token", "r8_", 37, ""),
    token("an NVIDIA key", "nvapi-", 50, "_-"),
    token_with_digits("a SendGrid key", "SG.", 60, "_-."),
    token("a DigitalOcean token", "dop_v1_", 60, ""),
    token("a Shopify token", "shpat_", 32, ""),
    token("a Shopify token", "shpss_", 32, ""),
    token("a Square token", "sq0atp-", 22, "_-"),
    token("a Square token", "sq0csp-", 40, "_-"),
    token_with_digits("a Vault token", "hvs.", 24, "_-"),
    token("a Doppler token", "dp.pt.", 40, ""),
    token("a Doppler token", "dp.st.", 40, "._-"),
    token("a Supabase key", "sbp_", 40, ""),
    token("a Supabase key", "sb_secret_", 24, "_-"),
    token("a Linear key", "lin_api_", 40, ""),
    token("a Notion token", "ntn_", 40, ""),
    token("a Figma token", "figd_", 38, "_-"),
    token("a Postman key", "PMAK-", 50, "-"),
    token("a Sentry token", "sntrys_", 60, "+/=_"),
    token("a Sentry token", "sntryu_", 60, ""),
    token("a Grafana token", "glsa_", 40, "_"),
    token("an Atlassian token", "ATATT3", 100, "_-="),
    token("a Tailscale key", "tskey-", 36, "-"),
];

impl Shape {
    /// The parts to hide, if a secret of this shape begins at `start`.
    pub fn find_at(&self, text: &str, start: usize) -> Vec<Range<usize>> {
        if !text.as_bytes()[start..].starts_with(self.prefix.as_bytes()) {
            return Vec::new();
        }
        let body = start + self.prefix.len();
        let found = match self.form {
            Form::PrivateKey => return private_keys::find_body(text, start, body),
            Form::UrlPassword => url_password(text, body),
            Form::After { min_length, signs } => {
                token_end(text, body, min_length, signs).map(|end| body..end)
            }
            _ if is_within_word(text, start) => None,
            Form::Token { min_length, signs } => {
                token_end(text, body, min_length, signs).map(|end| start..end)
            }
            Form::TokenWithDigits { min_length, signs } => token_end(text, body, min_length, signs)
                .filter(|end| text[body..*end].bytes().filter(u8::is_ascii_digit).count() > 1)
                .map(|end| start..end),
            Form::JsonWebToken => web_token_end(text, body).map(|end| start..end),
        };
        found.into_iter().collect()
    }
}

/// Whether a letter or a digit comes before `start`, other than as part of `\n` or `%3D`.
fn is_within_word(text: &str, start: usize) -> bool {
    match text.as_bytes()[..start] {
        [] | [.., b'\\', b'n' | b't'] | [.., b'%', b'2' | b'3', _] => false,
        [.., last] => last.is_ascii_alphanumeric(),
    }
}

/// Where the letters, digits and `signs` end that begin at `start`.
fn run_end(text: &str, start: usize, signs: &str) -> usize {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || signs.as_bytes().contains(byte);
    start
        + text
            .bytes()
            .skip(start)
            .take(LONGEST_TOKEN)
            .take_while(is_part)
            .count()
}

fn token_end(text: &str, start: usize, min_length: usize, signs: &str) -> Option<usize> {
    // A full stop may end the sentence.
    let body = text[start..run_end(text, start, signs)].trim_end_matches('.');
    (body.len() >= min_length && !is_from_documentation(body)).then_some(start + body.len())
}

fn is_from_documentation(body: &str) -> bool {
    let lower_case = body.to_ascii_lowercase();
    ["example", "xxxxxxxx", "your_", "your-"]
        .iter()
        .any(|sign| lower_case.contains(sign))
}

/// A header, a payload and a signature, with full stops between them.
fn web_token_end(text: &str, header: usize) -> Option<usize> {
    let header_end = run_end(text, header, "_-");
    text[header_end..].strip_prefix(".eyJ")?;
    let payload_end = run_end(text, header_end + 1, "_-");
    text[payload_end..].strip_prefix('.')?;
    let end = run_end(text, payload_end + 1, "_-");
    (end - payload_end > 10).then_some(end)
}

/// The password in what follows a URL's `://`.
fn url_password(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let length = rest
        .find(|c: char| c.is_whitespace() || "/\"'`\\".contains(c))
        .unwrap_or(rest.len());
    let (credentials, host) = rest[..length].rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    // As in `http://host:3000?to=a@b`, or in a list such as `http://a:80,me@b`.
    let is_port = password
        .split_once(['?', '#', ','])
        .is_some_and(|(start, _)| is_port(start));
    let is_pattern = user.contains(['(', '[', '?']) || host.starts_with([')', ']']);
    let is_placeholder = words::is_placeholder(password) || words::names_a_credential(password);
    let is_secret = password != user && !is_port && !is_pattern && !is_placeholder;
    let password_start = start + user.len() + 1;
    is_secret.then_some(password_start..password_start + password.len())
}

/// Whether a text is a port's number, or a template's variable for one, such as `%HTTPPORT`.
fn is_port(text: &str) -> bool {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number || text.starts_with(['%', '$']) && text.ends_with("PORT")
}
