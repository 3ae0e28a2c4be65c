use serde_json::json;

use super::*;
use crate::config::ErrorKind::*;
use crate::config::Preset;
use crate::config::tests::parse;
use crate::routing::fallback::FailureKind;

fn said(message: &str) -> Value {
    json!({ "error": { "message": message } })
}

fn coded(code: impl Into<Value>, message: &str) -> Value {
    json!({ "error": { "code": code.into(), "message": message } })
}

/// At a preset's endpoint, or at an unknown one for `""`. A status of 200 is an error inside a stream.
fn meaning(settings: &str, status: u16, body: &Value) -> ErrorKind {
    let config = parse(&format!(
        "endpoints: {{ e: {{ base_url: 'http://localhost:1', {settings} }} }}"
    ))
    .unwrap();
    let refusal = match status {
        200 => ProviderError::in_event(body).unwrap(),
        _ => ProviderError::from_body(status, body.to_string().as_bytes()),
    };
    refusal
        .kind_by_rules(config.endpoints[0].error_rules())
        .unwrap_or_else(|| FailureKind::of_status(refusal.status).into())
}

#[test]
fn a_spent_quota_is_told_from_throttling_by_provider_and_code() {
    let quota = coded(
        "insufficient_quota",
        "You exceeded your current quota, please check your plan.",
    );
    for (preset, status, body, expected) in [
        ("deepseek", 402, said("Insufficient Balance"), Spent),
        (
            "deepseek",
            400,
            said("Invalid message: 'Insufficient balance'"),
            Rejected,
        ),
        ("deepseek", 429, said("Too many requests"), Throttled),
        ("deepseek", 503, said("Server overloaded"), Down),
        (
            "minimax",
            429,
            said("usage limit exceeded, resets at 2027-01-04T15:00:00Z (2056)"),
            Spent,
        ),
        (
            "minimax",
            200,
            json!({ "base_resp": { "status_code": 1008, "status_msg": "余额不足" } }),
            Spent,
        ),
        (
            "minimax",
            200,
            json!({ "base_resp": { "status_code": 1002, "status_msg": "rate limit" } }),
            Throttled,
        ),
        (
            "minimax",
            400,
            said("invalid params, thinking cannot be disabled (2013)"),
            Rejected,
        ),
        ("zai", 429, coded("1308", "已达到 5 小时的使用上限"), Spent),
        ("zai", 429, coded(1113, "余额不足或无可用资源包"), Spent),
        ("zai", 429, said("[1310][Limit exhausted][2027abc]"), Spent),
        (
            "zai",
            429,
            coded(1305, "该模型当前访问量过大，请您稍后再试"),
            Throttled,
        ),
        ("zai", 200, coded("1305", "overloaded"), Throttled),
        ("zai", 400, said("messages[1308] is invalid"), Rejected),
        (
            "moonshot",
            429,
            json!({ "error": { "type": "exceeded_current_quota_error", "message": "" } }),
            Spent,
        ),
        (
            "moonshot",
            403,
            said("You've reached your usage limit for this billing cycle."),
            Spent,
        ),
        (
            "moonshot",
            429,
            json!({ "error": { "type": "engine_overloaded_error", "message": "" } }),
            Throttled,
        ),
        ("alibaba", 429, quota.clone(), Throttled),
        (
            "alibaba",
            429,
            coded(
                "insufficient_quota",
                "Allocated quota exceeded, please increase it.",
            ),
            Throttled,
        ),
        (
            "alibaba",
            429,
            said("concurrency allocated quota exceeded"),
            Throttled,
        ),
        ("alibaba", 429, said("week allocated quota exceeded"), Spent),
        (
            "alibaba",
            400,
            json!({ "code": "Arrearage", "message": "Access denied" }),
            Spent,
        ),
        ("openai", 429, quota, Spent),
        (
            "openai",
            200,
            json!({ "type": "error", "code": "rate_limit_exceeded", "message": "Slow down" }),
            Throttled,
        ),
        ("openrouter", 402, said("Insufficient credits"), Spent),
        (
            "openrouter",
            402,
            json!({ "error": { "metadata": { "limit_source": "openrouter_in_flight_budget" } } }),
            Throttled,
        ),
        (
            "openrouter",
            200,
            coded(429, "Provider returned error"),
            Throttled,
        ),
        (
            "gemini",
            400,
            json!([coded(400, "Please pass a valid API key")]),
            BadKey,
        ),
        (
            "gemini",
            429,
            json!([{ "error": { "details": [{ "quotaId": "RequestsPerDayPerProject" }] } }]),
            Spent,
        ),
        (
            "gemini",
            429,
            json!([coded(
                429,
                "You exceeded your current quota. Please retry in 34s."
            )]),
            Throttled,
        ),
        ("vllm", 401, json!({ "error": "Unauthorized" }), BadKey),
    ] {
        assert_eq!(
            meaning(&format!("preset: {preset}"), status, &body),
            expected,
            "{preset}: {body}"
        );
    }
    assert_eq!(meaning("", 429, &coded(1308, "through a reseller")), Spent);
}

#[test]
fn a_users_rule_comes_before_the_presets() {
    let settings = "preset: zai, errors: [{ means: throttled, status: 429, code: 1308, text: 'soon, really' }]";
    assert_eq!(
        meaning(settings, 429, &coded(1308, "Back SOON, really")),
        Throttled
    );
    assert_eq!(meaning(settings, 429, &coded(1308, "Back tomorrow")), Spent);
}

#[test]
fn an_overflow_is_known_in_each_providers_words() {
    for (status, words, sizes) in [
        (
            400,
            "prompt is too long: 210000 tokens > 200000 maximum",
            Some((210_000, 200_000)),
        ),
        (
            400,
            "invalid params, context window exceeds limit (2013)",
            None,
        ),
        (400, "Range of input length should be [1, 129024]", None),
        (
            400,
            "This model's maximum context length is 32,768 tokens. You requested 40,112.",
            Some((40_112, 32_768)),
        ),
        (
            400,
            "request (9000 tokens) exceeds the available context size (8192 tokens)",
            Some((9000, 8192)),
        ),
        (500, "Context size has been exceeded.", None),
        (
            200,
            "prompt too long; exceeded max context length by 4 tokens",
            None,
        ),
        (
            400,
            "Your request exceeded model token limit: 262144 (requested: 270000)",
            Some((270_000, 262_144)),
        ),
    ] {
        assert_eq!(meaning("", status, &said(words)), Overflow, "{words}");
        assert_eq!(
            ProviderError::of(status, &said(words)).sizes(),
            sizes,
            "{words}"
        );
    }
}

#[test]
fn the_wait_is_read_from_the_message_or_the_header() {
    let now = humantime::parse_rfc3339("2027-01-04T10:00:00Z").unwrap();
    for (words, header, utc_offset, seconds) in [
        (
            "resets at 2027-01-04T15:00:00Z (2056)",
            Some("1"),
            None,
            Some(5 * 3600),
        ),
        ("resets at 2027-01-04T15:00:00.123+05:30", None, None, None),
        (
            "resets at 2027-01-04T06:00:00-05:00",
            None,
            Some(8),
            Some(3600),
        ),
        (
            "限额将在 2027-01-04 20:00:00 重置",
            None,
            Some(8),
            Some(2 * 3600),
        ),
        ("will reset at 2027-01-04 20:00:00", None, None, None),
        ("Please retry in 34.07s.", None, None, Some(34)),
        ("Please try again in 6m0s.", None, None, Some(360)),
        ("", Some(" 7 "), None, Some(7)),
        ("", Some("Mon, 04 Jan 2027 10:02:00 GMT"), None, Some(120)),
        ("", Some("99999999999"), None, Some(LONGEST_WAIT.as_secs())),
        ("", Some("-1"), None, None),
    ] {
        let refusal = ProviderError {
            retry_after: header.map(str::to_owned),
            ..ProviderError::of(429, &said(words))
        };
        assert_eq!(
            refusal
                .wait(now, utc_offset, Throttled)
                .map(|wait| wait.as_secs()),
            seconds,
            "{words} {header:?}"
        );
    }
}

#[test]
fn a_retry_hint_can_make_an_error_throttling_but_does_not_shorten_a_spent_quota() {
    let config = parse("endpoints: { openrouter: }").unwrap();
    let held = ProviderError {
        retry_after: Some("5".into()),
        ..ProviderError::of(402, &said("Insufficient credits"))
    };
    assert_eq!(
        held.kind_by_rules(config.endpoints[0].error_rules()),
        Some(Throttled)
    );
    assert_eq!(
        ProviderError::of(429, &said("Please retry in 34s.")).wait(SystemTime::now(), None, Spent),
        None
    );
}

#[test]
fn an_empty_error_field_is_no_error() {
    for fine in [
        json!({ "error": null }),
        json!({ "error": {} }),
        json!({ "base_resp": { "status_code": 0 } }),
    ] {
        assert_eq!(ProviderError::in_event(&fine), None);
    }
}

#[test]
fn every_preset_loads_with_models_of_its_own() {
    let mut names: Vec<_> = Preset::all()
        .iter()
        .flat_map(|preset| preset.model_names().chain([preset.name]))
        .collect();
    let count = names.len();
    names.sort_unstable();
    names.dedup();
    assert_eq!((Preset::all().len(), names.len()), (12, count));
}

#[test]
fn fuzzed_errors_give_a_bounded_wait() {
    let bodies = [
        r#"{"error":{"code":"1308","message":"[1308][resets at 2027-01-05 00:00:00.5 +08:00] retry in 1m30.5s (2056)"}}"#,
        "maximum context length is 8,192 tokens; you sent 12000. Try again after 20 seconds or at 9999-12-31T23:59:59Z",
    ];
    crate::fuzz::texts(&bodies, |body| {
        let header = body.split(' ').next_back().map(Into::into);
        let refusal = ProviderError {
            retry_after: header,
            ..ProviderError::from_body(429, body.as_bytes())
        };
        assert!(
            refusal.wait(SystemTime::UNIX_EPOCH, Some(-12), ErrorKind::Spent) <= Some(LONGEST_WAIT)
        );
        assert!(refusal.sizes().is_none_or(|(size, limit)| size > limit));
        refusal.window();
    });
}
