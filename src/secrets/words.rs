//! Telling a secret from an ordinary setting, by its name and by the look of its value.

/// A name with one of these words holds a secret.
const SECRET_WORDS: &str = "\
    apikey auth authorization authtoken cookie credential credentials creds dsn key keys mnemonic \
    oauth pass passcode passphrase passwd password pat pepper pin privatekey psk pw pwd salt \
    secret secretkey secrets signature token tokens webhook";

/// The same for the end of a word, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 5] = ["apikey", "passwd", "password", "secret", "token"];

/// After one of these, `key` or `token` is no secret.
const HARMLESS_KINDS: &str = "\
    cache config foreign hot max min num partition primary public publishable site sort";

/// A name that ends with one of these holds an ordinary setting, whatever else it says.
const ORDINARY_ENDINGS: &str = "\
    adapter address algorithm arn audience backend branch bucket channel class cluster command \
    connection context count database db description dir directory disk domain driver email \
    enabled encoding endpoint engine env environment expiration expires expiry field file \
    filename flags folder format from header helper home host hostname hosts image issuer kind \
    label lang language length level limit locale login mailer method mode model name namespace \
    options opts origin origins output path port prefix profile project provider queue region \
    registry root schema scheme scope scopes server size sock socket source stage store strategy \
    suffix table tag timeout timezone title ttl type tz uri url urls user username version zone";

/// A value that is made of these alone stands where a secret would, but is none.
const PLACEHOLDER_WORDS: &str = "\
    a abc abc123 access admin any anything api apikey app bar baz change changeit changeme client \
    cpp db default demo dev development dummy empty example fake false foo guest here id ignored \
    insert is jwt key litellm llama llamacpp lm lmstudio local localai localhost me minio \
    minioadmin my mypassword mysecret mysql needed nil no nokey none not notneeded null ollama \
    openai or p pass passwd password placeholder please postgres pw pwd redacted replace required \
    root sample secret sk some string studio test testing the this todo token true undefined \
    unset unused used user username value vllm whatever your 123 1234 12345 123456";

/// A value with one of these anywhere is a placeholder.
const TELLTALE_WORDS: &str = "changeme example placeholder redacted your";

/// The longest value of letters alone that passes for a word.
const LONGEST_WORD: usize = 12;
/// The fewest letters and digits that can be told to be random.
const SHORTEST_RANDOM: usize = 16;

fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The words of `DB_PASSWORD`, `client-secret` or `authToken`, in lower case and without numbers.
fn words_of_name(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if follows_lower_case && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = letter.is_ascii_lowercase();
        spaced.push(if letter.is_ascii_alphabetic() {
            letter.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// What a setting's name says about its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameKind {
    Secret,
    Ordinary,
    Unknown,
}

/// What a setting of this name holds.
pub fn kind_of_name(name: &str) -> NameKind {
    let words = words_of_name(name);
    if words
        .last()
        .is_some_and(|last| is_among(last, ORDINARY_ENDINGS))
    {
        return NameKind::Ordinary;
    }
    let is_secret_at = |(at, word): (usize, &String)| {
        let is_secret = is_among(word, SECRET_WORDS)
            || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
        let is_of_harmless_kind = at > 0 && is_among(&words[at - 1], HARMLESS_KINDS);
        is_secret && !(is_of_harmless_kind && (word.starts_with("key") || word == "tokens"))
    };
    if words.iter().enumerate().any(is_secret_at) {
        NameKind::Secret
    } else {
        NameKind::Unknown
    }
}

/// Whether a value only holds a secret's place, as `lm-studio`, `<your key>` and `${DB_PASSWORD}`
/// do.
pub fn is_placeholder(value: &str) -> bool {
    let is_filler =
        |word: &str| word.len() > 2 && word.bytes().all(|byte| byte == word.as_bytes()[0]);
    let mut words = value
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let has_telltale = words.clone().any(|word| is_among(word, TELLTALE_WORDS));
    is_reference(value)
        || has_telltale && !looks_random(value)
        || words.all(|word| is_among(word, PLACEHOLDER_WORDS) || is_filler(word))
}

/// Whether a value is only a name for a credential, as in a manual's `sms://apiKey:apiSecret@host`.
pub fn names_a_credential(value: &str) -> bool {
    const MORE_WORDS: &str = "account application auth domain";
    let is_name = value.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    let is_listed = |word: &String| is_among(word, PLACEHOLDER_WORDS) || is_among(word, MORE_WORDS);
    is_name && words_of_name(value).iter().all(is_listed)
}

/// Whether a value is filled in from elsewhere: by a shell, a template or a password manager.
fn is_reference(value: &str) -> bool {
    const ENCLOSURES: [(&str, &str); 7] = [
        ("<", ">"),
        ("{", "}"),
        ("[", "]"),
        ("%", "%"),
        ("`", "`"),
        ("%(", ")s"),
        ("#{", "}"),
    ];
    const TEMPLATES: [(&str, char); 4] = [("${", '}'), ("$(", ')'), ("{{", '}'), ("<%", '>')];
    let is_variable = |name: &str| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !looks_random(name)
    };
    let has_one_case =
        |name: &str| !name.contains(char::is_uppercase) || !name.contains(char::is_lowercase);
    let is_enclosed = |open, close| value.starts_with(open) && value.ends_with(close);
    let is_shell_variable = value
        .strip_prefix('$')
        .is_some_and(|name| is_variable(name) && has_one_case(name));
    let has_template = |(open, close): (&str, char)| {
        value
            .split_once(open)
            .is_some_and(|(_, rest)| rest.contains(close))
    };
    is_shell_variable
        || ENCLOSURES
            .into_iter()
            .any(|(open, close)| is_enclosed(open, close))
        || TEMPLATES.into_iter().any(has_template)
        || ["op://", "ENC[", "!vault"]
            .iter()
            .any(|start| value.starts_with(start))
        || ["%s", "%v"].contains(&value)
}

/// Whether a machine made the value up. Letters and digits then take turns far more often than in
/// any name.
pub fn looks_random(value: &str) -> bool {
    let length = value.bytes().filter(u8::is_ascii_alphanumeric).count();
    let is_turn = |[first, second]: &[u8; 2]| {
        let is_into_digits = first.is_ascii_alphabetic() && second.is_ascii_digit();
        let is_out_of_digits = first.is_ascii_digit() && second.is_ascii_alphabetic();
        is_into_digits
            || is_out_of_digits
            || first.is_ascii_lowercase() && second.is_ascii_uppercase()
    };
    let turns = value
        .as_bytes()
        .array_windows()
        .filter(|pair| is_turn(pair))
        .count();
    length >= SHORTEST_RANDOM && turns * 4 >= length
}

/// Whether a value could be a word or a number in ordinary text.
pub fn is_plain(value: &str) -> bool {
    let is_word =
        value.chars().all(char::is_alphabetic) && !value.chars().skip(1).any(char::is_uppercase);
    let is_shouted = value.chars().all(char::is_uppercase);
    let is_number = value
        .chars()
        .all(|c| c.is_ascii_digit() || ".,:-".contains(c));
    (is_word || is_shouted || is_number) && value.chars().count() <= LONGEST_WORD
}

pub fn is_path(value: &str) -> bool {
    let has_start = ["/", "./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start));
    // A key in base64 may begin with a slash too.
    has_start
        && (!looks_random(value) || value.contains('.') || std::path::Path::new(value).exists())
}

/// Whether a value is a host's name or address, with or without a port.
pub fn is_host(value: &str) -> bool {
    let host = value
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(value, |(host, _)| host);
    let is_name = host
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
    is_name && (host.contains('.') || host != value) && !looks_random(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_what_its_value_is() {
        for (names, kind) in [
            (
                "API_KEY PGPASSWORD _authToken client-key-data aws_secret_access_key GH_PAT \
                 DB_PASS2",
                NameKind::Secret,
            ),
            (
                "CACHE_PASSWORD SECRET_KEY_BASE NEXTAUTH_SECRET SENTRY_DSN",
                NameKind::Secret,
            ),
            (
                "DB_HOST TOKEN_URL SSH_AUTH_SOCK PASSWORD_MIN_LENGTH token_type KEY_FILE",
                NameKind::Ordinary,
            ),
            (
                "STRIPE MAX_TOKENS GIT_CONFIG_KEY_0 PUBLIC_KEY KEYBOARD AUTHOR",
                NameKind::Unknown,
            ),
        ] {
            for name in names.split(' ') {
                assert_eq!(kind_of_name(name), kind, "{name}");
            }
        }
    }

    #[test]
    fn placeholders_are_told_from_keys() {
        let placeholders = "lm-studio not-needed placeholder sk-no-key-required token-abc123 \
            EMPTY your-stripe-key sk-xxxxxxxxxxxx ${DB_PASSWORD} $TOKEN <token> {{.Values.key}} \
            ******** op://vault/item/field";
        for value in placeholders.split_whitespace() {
            assert!(is_placeholder(value), "{value}");
        }
        for value in [
            "key-of-ext",
            "PARENT-SECRET",
            "hunter2",
            "$2b$12$abcdefgh",
            "$uperS3cret",
            "a$(b9Zq",
        ] {
            assert!(!is_placeholder(value), "{value}");
        }
    }

    #[test]
    fn random_values_are_told_from_names() {
        for value in [
            "9f86d081884c7d659a2feaa0",
            "wJ4lrXUtnF/K7MDeNG/bPxRf3iCY",
            "3f2b8c1e-7d4a-4b9e-a1c5-6e0d9f8a7b2c",
        ] {
            assert!(looks_random(value), "{value}");
        }
        for value in [
            "claude-3-5-sonnet-20241022",
            "handlePrivateKeyBlockStart",
            "my-app-uploads-2024",
            "a1b2c3",
        ] {
            assert!(!looks_random(value), "{value}");
        }
    }
}
