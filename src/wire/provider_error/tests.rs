use serde_json::json;

use super::*;
use crate::config::ErrorKind::{BadKey, Down, Overflow, Rejected, Spent, Throttled};
use crate::config::Preset;
use crate::config::tests::parse;
use crate::routing::fallback::FailureKind;

fn with_message(message: &str) -> Value {
    json!({ "error": { "message": message } })
}

fn with_code(code: impl Into<Value>, message: &str) -> Value {
    json!({ "error": { "code": code.into(), "message": message } })
}

/// What an error means at an endpoint with these settings. A status of 200 stands for an error
/// inside a stream.
fn kind_of(settings: &str, status: u16, body: &Value) -> ErrorKind {
    let config = parse(&format!(
        "endpoints: {{ e: {{ base_url: 'http://localhost:1', {settings} }} }}"
    ))
    .unwrap();
    let error = match status {
        200 => ProviderError::in_event(body).unwrap(),
        _ => ProviderError::from_body(status, body.to_string().as_bytes()),
    };
    error
        .kind_by_rules(config.endpoints[0].error_rules())
        .unwrap_or_else(|| FailureKind::of_status(error.status).into())
}

#[track_caller]
fn assert_kind(preset: &str, status: u16, body: &Value, expected: ErrorKind) {
    assert_eq!(
        kind_of(&format!("preset: {preset}"), status, body),
        expected,
        "{preset}: {body}"
    );
}

fn insufficient_quota() -> Value {
    with_code(
        "insufficient_quota",
        "You exceeded your current quota, please check your plan.",
    )
}

#[test]
fn deepseeks_errors_are_told_apart() {
    for (status, message, expected) in [
        (402, "Insufficient Balance", Spent),
        (400, "Invalid message: 'Insufficient balance'", Rejected),
        (429, "Too many requests", Throttled),
        (503, "Server overloaded", Down),
    ] {
        assert_kind("deepseek", status, &with_message(message), expected);
    }
}

#[test]
fn minimaxs_errors_are_told_apart() {
    let in_base = |code: u16, message: &str| {
        let status = json!({ "status_code": code, "status_msg": message });
        json!({ "base_resp": status })
    };
    let spent = with_message("usage limit exceeded, resets at 2027-01-04T15:00:00Z (2056)");
    let invalid = with_message("invalid params, thinking cannot be disabled (2013)");
    assert_kind("minimax", 429, &spent, Spent);
    assert_kind("minimax", 200, &in_base(1008, "余额不足"), Spent);
    assert_kind("minimax", 200, &in_base(1002, "rate limit"), Throttled);
    assert_kind("minimax", 400, &invalid, Rejected);
}

#[test]
fn zais_errors_are_told_apart() {
    for (status, body, expected) in [
        (429, with_code("1308", "已达到 5 小时的使用上限"), Spent),
        (429, with_code(1113, "余额不足或无可用资源包"), Spent),
        (429, with_message("[1310][Limit exhausted][2027abc]"), Spent),
        (
            429,
            with_code(1305, "该模型当前访问量过大，请您稍后再试"),
            Throttled,
        ),
        (200, with_code("1305", "overloaded"), Throttled),
        (400, with_message("messages[1308] is invalid"), Rejected),
    ] {
        assert_kind("zai", status, &body, expected);
    }
    assert_eq!(
        kind_of("", 429, &with_code(1308, "through a reseller")),
        Spent
    );
}

#[test]
fn moonshots_errors_are_told_apart() {
    let of_type = |name: &str| json!({ "error": { "type": name, "message": "" } });
    let spent = with_message("You've reached your usage limit for this billing cycle.");
    assert_kind(
        "moonshot",
        429,
        &of_type("exceeded_current_quota_error"),
        Spent,
    );
    assert_kind("moonshot", 403, &spent, Spent);
    assert_kind(
        "moonshot",
        429,
        &of_type("engine_overloaded_error"),
        Throttled,
    );
}

#[test]
fn alibabas_errors_are_told_apart() {
    let allocated = with_code(
        "insufficient_quota",
        "Allocated quota exceeded, please increase it.",
    );
    let in_arrears = json!({ "code": "Arrearage", "message": "Access denied" });
    for (status, body, expected) in [
        (429, insufficient_quota(), Throttled),
        (429, allocated, Throttled),
        (
            429,
            with_message("concurrency allocated quota exceeded"),
            Throttled,
        ),
        (429, with_message("week allocated quota exceeded"), Spent),
        (400, in_arrears, Spent),
    ] {
        assert_kind("alibaba", status, &body, expected);
    }
}

#[test]
fn openais_errors_are_told_apart() {
    let throttled =
        json!({ "type": "error", "code": "rate_limit_exceeded", "message": "Slow down" });
    assert_kind("openai", 429, &insufficient_quota(), Spent);
    assert_kind("openai", 200, &throttled, Throttled);
}

#[test]
fn openrouters_errors_are_told_apart() {
    let metadata = json!({ "limit_source": "openrouter_in_flight_budget" });
    for (status, body, expected) in [
        (402, with_message("Insufficient credits"), Spent),
        (402, json!({ "error": { "metadata": metadata } }), Throttled),
        (200, with_code(429, "Provider returned error"), Throttled),
    ] {
        assert_kind("openrouter", status, &body, expected);
    }
}

#[test]
fn geminis_errors_are_told_apart() {
    let daily = json!({ "error": { "details": [{ "quotaId": "RequestsPerDayPerProject" }] } });
    let passing = with_code(429, "You exceeded your current quota. Please retry in 34s.");
    for (status, error, expected) in [
        (400, with_code(400, "Please pass a valid API key"), BadKey),
        (429, daily, Spent),
        (429, passing, Throttled),
    ] {
        assert_kind("gemini", status, &json!([error]), expected);
    }
}

#[test]
fn vllms_refusal_of_a_key_is_known() {
    assert_kind("vllm", 401, &json!({ "error": "Unauthorized" }), BadKey);
}

#[test]
fn a_users_rule_comes_before_the_presets() {
    let settings = "preset: zai, \
                    errors: [{ means: throttled, status: 429, code: 1308, text: 'soon, really' }]";
    assert_eq!(
        kind_of(settings, 429, &with_code(1308, "Back SOON, really")),
        Throttled
    );
    assert_eq!(
        kind_of(settings, 429, &with_code(1308, "Back tomorrow")),
        Spent
    );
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
        assert_eq!(
            kind_of("", status, &with_message(words)),
            Overflow,
            "{words}"
        );
        assert_eq!(
            ProviderError::of(status, &with_message(words)).sizes(),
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
        let error = ProviderError {
            retry_after: header.map(str::to_owned),
            ..ProviderError::of(429, &with_message(words))
        };
        assert_eq!(
            error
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
        ..ProviderError::of(402, &with_message("Insufficient credits"))
    };
    assert_eq!(
        held.kind_by_rules(config.endpoints[0].error_rules()),
        Some(Throttled)
    );
    assert_eq!(
        ProviderError::of(429, &with_message("Please retry in 34s.")).wait(
            SystemTime::now(),
            None,
            Spent
        ),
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
    assert_eq!(Preset::all().len(), 12);
    assert_eq!(names.len(), count);
}

#[test]
fn fuzzed_errors_give_a_bounded_wait() {
    let bodies = [
        concat!(
            r#"{"error":{"code":"1308","message":"#,
            r#""[1308][resets at 2027-01-05 00:00:00.5 +08:00] retry in 1m30.5s (2056)"}}"#
        ),
        "maximum context length is 8,192 tokens; you sent 12000. \
         Try again after 20 seconds or at 9999-12-31T23:59:59Z",
    ];
    crate::fuzz::texts(&bodies, |body| {
        let header = body.split(' ').next_back().map(Into::into);
        let error = ProviderError {
            retry_after: header,
            ..ProviderError::from_body(429, body.as_bytes())
        };
        assert!(
            error.wait(SystemTime::UNIX_EPOCH, Some(-12), ErrorKind::Spent) <= Some(LONGEST_WAIT)
        );
        assert!(error.sizes().is_none_or(|(size, limit)| size > limit));
        error.window();
    });
}
