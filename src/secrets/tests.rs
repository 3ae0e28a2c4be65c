//! What is hidden and what stays whole, from a file's text to the masked text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::credential_files::kind_of_text;
use super::*;

fn mask_of(name: &str, text: &str) -> Mask {
    let secrets = values::in_file(text, kind_of_text(name).unwrap());
    Mask::of_values(
        secrets
            .into_iter()
            .map(|secret| (secret, Origin::File(name.into()))),
    )
    .with_shapes([])
}

fn shapes() -> Mask {
    Mask::of_values([]).with_shapes([])
}

/// Letters and digits that no scanner of this repository takes for a real key.
fn made_up(length: usize) -> String {
    "M4d3Up".chars().cycle().take(length).collect()
}

/// In each text, `<<` and `>>` enclose what has to be hidden.
#[track_caller]
fn assert_hides(mask: impl Fn(&str) -> Mask, marked: &str) {
    let text = marked.replace("<<", "").replace(">>", "");
    let expected = regex_lite::Regex::new("<<.*?>>")
        .unwrap()
        .replace_all(marked, MARKER);
    assert_eq!(mask(&text).redact(&text), expected);
}

#[test]
fn each_format_shows_its_names_and_hides_its_secrets() {
    for (name, marked) in [
        (
            ".env",
            "API_KEY=<<made-up-1>>\nexport DB_PASS=\"<<two words!>>\" # note\n\
             STRIPE='<<made-up-2>>'\n",
        ),
        (
            ".env",
            "A_SECRET=<<made-up-1>>\r\nB_SECRET = <<made-up-2>>  \r\n",
        ),
        (".env", "A_SECRET=<<made-up-1>>\rB_SECRET=<<made-up-2>>"),
        (
            ".env",
            "# Rotate this: it is old\n# OLD_TOKEN=<<made-up-1>>\n\
             PIN=<<4711>>\nPASSWORD=<<swordfish>>\n",
        ),
        (
            ".env",
            "TOKEN=\"<<made-up-unclosed>>\nPASSWORD=<<it's#made-up>>\n",
        ),
        (
            ".env",
            "DATABASE_URL=postgres://app:<<made/up@1>>@db.internal:5432/app?sslmode=require\n",
        ),
        (
            ".env",
            "HOOK_URL=https://example.org/in/<<a1b2c3d4e5f6a7b8c9>>?apikey=<<made-up-1>>\n",
        ),
        (".env", "DB=Server=db;User Id=app;Password=<<made-up-1>>;\n"),
        (
            ".env",
            "ACCOUNT='{\"region\":\"eu\",\"client_secret\":\"<<made-up-1>>\"}'\n",
        ),
        (
            ".env",
            "SECRET=\"<<made-up line one>>\n<<made-up line two>>\"\nPORT=1\n",
        ),
        (".env", "<<made-up-bare-line>>\n"),
        (
            ".aws/credentials",
            "[work]\naws_secret_access_key = <<made/up+1>>\nregion = eu-west-1\n",
        ),
        (
            ".netrc",
            "machine example.org login me password <<made-up-1>>\n",
        ),
        (".pgpass", "<<db:5432:app:me:made-up-1>>\n"),
        (".git-credentials", "https://me:<<made-up-1>>@example.org\n"),
        (
            ".npmrc",
            "fund=false\n//example.org/:_authToken=<<made-up-1>>\n",
        ),
        (
            ".docker/config.json",
            "{\"auths\":{\"example.org\":{\"auth\":\"<<bWFkZTp1cA==>>\"}},\
             \"detachKeys\":\"\"}",
        ),
        (
            ".kube/config",
            "users:\n- name: me\n  user:\n    token: <<made-up-1>>\n",
        ),
        (
            "secrets.yml",
            "production:\n  stripe: <<made-up-1>>\n  signing_key: |\n    <<made-up-2>>\n",
        ),
        (
            "prod.tfvars",
            "size = \"t3.micro\"\ndb_password = \"<<made-up-1>>\"\n",
        ),
        (
            "secrets.xml",
            "<server><id>a</id><password><<made-up-1>></password></server>\n",
        ),
        (
            ".zshrc",
            "alias l='ls -l'\nexport GH_TOKEN=<<made-up-1>>\n\
             set -gx A_KEY <<made-up-2>>\nexport B_KEY=$(pass b)\n",
        ),
        (
            ".env.local.php",
            "<?php\nreturn [\n  'APP_ENV' => 'prod',\n  'APP_SECRET' => '<<made-up-1>>',\n];\n",
        ),
        ("config/master.key", "<<0a1b2c3d4e5f60718293a4b5c6d7e8f9>>"),
        ("secrets/token", "<<bWFkZS11cC1rZXktaW4tYmFzZTY0MQ==>>\n"),
    ] {
        assert_hides(|text| mask_of(name, text), marked);
    }
}

#[test]
fn ordinary_values_stay_whole() {
    let text = "\
        NODE_ENV=development\nDB_HOST=localhost\nPORT=3000\nDEBUG=true\nAPP=shop\n\
        AWS_REGION=us-east-1\nAPI_URL=http://localhost:3000/api/v1\nREDIS=cache.internal:6379\n\
        KEY_FILE=./keys/a.pem\nEMPTY_KEY=\nDB_PASSWORD=postgres\nAPI_KEY=your-key-here\n\
        TOKEN=${OTHER}\nMODEL=claude-3-5-sonnet-20241022\nGREETING=\"Hello there\"\n\
        DATABASE_URL=postgres://postgres:postgres@localhost/shop\nTOKEN_TTL=3600\n";
    assert_eq!(mask_of(".env", text).redact(text), text);
}

#[test]
fn a_secret_is_found_in_the_forms_in_which_programs_print_it() {
    let text = format!(
        "A_KEY=made\"up/1\nB_KEY={}\nPASSWORD=swordfish\nFLAVOUR=plain-one\n",
        made_up(40)
    );
    let mask = mask_of(".env", &text);
    for marked in [
        "401 for <<made\"up/1>>.",
        r#"{"key":"<<made\"up/1>>"}"#,
        "GET /?k=<<made%22up%2F1>>",
        "data: <<bWFkZSJ1cC8x>>",
        "PASSWORD: '<<swordfish>>', FLAVOUR: '<<plain-one>>'",
        "<<swordfish>>\n<<plain-one>>",
        "A swordfish, or a plain-one, is no secret in a sentence.",
        &format!("cut off: <<{}>>…", made_up(25)),
    ] {
        assert_hides(|_| mask_of(".env", &text), marked);
    }
    assert!(!mask.finds_in(&made_up(12)));
}

#[test]
fn a_secret_is_found_at_any_place_in_the_base64_of_a_longer_text() {
    let mask = mask_of(".env", "PASSWORD=made-up-12");
    for (text, expected) in [
        ("me:made-up-12", "bWU6[hidden by relay]"),
        ("bob:made-up-12", "Ym9iOm[hidden by relay]I="),
        ("user:made-up-12", "dXNlcjp[hidden by relay]"),
        ("user:made-up-12:end", "dXNlcjp[hidden by relay]OmVuZA=="),
        ("user:made-up-34", "dXNlcjptYWRlLXVwLTM0"),
    ] {
        assert_eq!(
            mask.redact(&BASE64_STANDARD.encode(text)),
            expected,
            "{text}"
        );
    }
}

#[test]
fn well_known_shapes_are_hidden_wherever_they_stand() {
    let short = made_up(24);
    let long = made_up(36);
    for marked in [
        format!("token = '<<ghp_{long}>>'; // and <<glpat-{short}>>."),
        format!("-<<sk-{long}>>\n+<<sk-ant-api03-{long}>>\\n<<sk_live_{short}>>"),
        format!(
            "id=<<AKIA{}>> <<AIza{long}>> <<xoxb-123-456-{short}>>",
            made_up(16).to_uppercase()
        ),
        format!("Bearer <<eyJ{short}.eyJ{long}.{short}>>"),
        format!("https://hooks.slack.com/services/<<T000/B000/{short}>>"),
        "git clone https://me:<<made@up>>@example.org/a.git, redis://:<<made-up>>@cache".into(),
    ] {
        assert_hides(|_| shapes(), &marked);
    }
}

#[test]
fn hashes_lock_files_and_documentation_stay_whole() {
    let text = format!(
        "\"integrity\": \"sha512-{0}+/{0}==\", commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b, \
         task-{0}\n\
         https://example.org/@scope/name/-/name-1.0.0.tgz git+ssh://git@example.org:22/a.git \
         http://a:80?to=me@b\n\
         postgres://user:password@host mysql://${{USER}}:${{PASS}}@host \
         https://<name>:<token>@host\n\
         AKIAIOSFODNN7EXAMPLE ghp_{1} .sk-circle-bounce-delay-animation-name npm_package_version\n\
         if line == \"-----BEGIN PRIVATE KEY-----\" {{\n    return\n\
         }} else if line == \"-----END PRIVATE KEY-----\" {{\n\
         -----BEGIN CERTIFICATE-----\n{0}{0}\n-----END CERTIFICATE-----\n",
        made_up(42),
        "x".repeat(36),
    );
    assert_eq!(shapes().redact(&text), text);
    let certificate = &text[text.find("-----BEGIN CERT").unwrap()..];
    assert_eq!(
        mask_of("ca.pem", certificate).redact(certificate),
        certificate
    );
}

#[test]
fn a_manuals_placeholders_stay_whole() {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    for marked in [
        &format!("{begin}\n{}\nXXXXXX==\n{end}", "X".repeat(64)),
        "sms://apiKey:apiSecret@host mail://FROM:AUTH_TOKEN@host mail://KEY:DOMAIN@host",
        "http://%HOST:%HTTPPORT?to=me@example.org http://a:$PORT#@b",
        "db://app:<<SuperSecret>>@host db://app:<<apiSecret9>>@host db://app:<<%41#made-up>>@host",
    ] {
        assert_hides(|_| shapes(), marked);
    }
    assert_hides(
        |text| mask_of(".env", text),
        "URL=db://app:<<mySecretPassword>>@host",
    );
}

#[test]
fn the_last_word_of_a_note_in_a_credential_file_is_no_secret() {
    let notes = "Ask Kim before you change any of these\ncredentials.\nmade-up-1\nswordfish.\n";
    let mask = mask_of("secrets.txt", notes);
    assert_eq!(
        mask.redact("app.credentials.load()"),
        "app.credentials.load()"
    );
    assert_eq!(
        mask.redact("made-up-1 swordfish."),
        format!("{MARKER} {MARKER}")
    );
}

#[test]
fn a_private_key_is_hidden_however_its_lines_are_printed() {
    let line = format!("<<{}>>", made_up(64));
    let last = "<<bWFkZQ==>>";
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    for marked in [
        format!("{begin}\n{line}\n{last}\n{end}\n"),
        format!("{begin}\r\nProc-Type: 4,ENCRYPTED\r\n\r\n{line}\r\n{last}\r\n{end}"),
        format!("1\t{begin}\n2\t{line}\n3\t{last}\n4\t{end}"),
        format!("a/b.txt:1:{begin}\na/b.txt:2:{line}\na/b.txt:3:{last}\na/b.txt:4:{end}"),
        format!(r#"{{"private_key": "{begin}\n{line}\n{last}\n{end}\n"}}"#),
        format!("  \"{begin}\\n\" +\n  \"{line}\\n\" +\n  \"{last}\\n\" +\n  \"{end}\""),
        format!("{begin} {line} {line} {last} {end}"),
        format!("{begin}\n{line}\n{line}\n[cut off]"),
    ] {
        assert_hides(|_| shapes(), &marked);
    }
    let mask = mask_of("id_rsa", &format!("{begin}\n{}\n{end}\n", made_up(64)));
    assert_eq!(
        mask.redact(&made_up(64)),
        MARKER,
        "a line of a known key needs no header"
    );
}

#[test]
fn a_sent_file_lets_its_secrets_through_but_never_a_providers_key() {
    let sent = format!(
        "A_KEY=made-up-1\nB_KEY=ghp_{}\nC_KEY=made-up-provider\n",
        made_up(36)
    );
    let known = [
        ("made-up-1", Origin::File(".env".into())),
        ("made-up-provider", Origin::ProviderKey),
    ];
    let mask = Mask::of_values(known.map(|(value, origin)| (Secret::anywhere(value), origin)))
        .with_shapes([]);
    assert_eq!(
        mask.sending(std::slice::from_ref(&sent)).redact(&sent),
        sent.replace("made-up-provider", MARKER)
    );
}

#[test]
fn images_and_signed_thoughts_are_left_as_they_are() {
    let token = format!("ghp_{}", made_up(36));
    let mut blocks = json!([
        { "type": "thinking", "signature": token },
        { "source": { "type": "base64", "data": token } },
    ]);
    let before = blocks.clone();
    shapes().hide_in(&mut blocks, &mut Findings::default());
    assert_eq!(blocks, before);
}

#[test]
fn fuzzed_files_and_commands_are_read_without_a_panic_and_masked_for_good() {
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\né-----END PRIVATE KEY-----",
        made_up(64)
    );
    let samples = [
        "A_KEY=\"mé\\\"de-up\nB\" # c\nURL=a://b:c%40d@e/?key=f;g=h\n<a>b</a>",
        &key,
        "cat 'a' $(b|c) >d",
    ];
    crate::fuzz::texts(&samples, |text| {
        let mask = mask_of(".env", text);
        let hidden = mask.redact(text);
        for secret in values::in_file(text, kind_of_text(".env").unwrap()) {
            let is_long = secret.reach == Reach::Anywhere && secret.value.len() >= 12;
            assert!(
                !is_long || !hidden.contains(&secret.value),
                "{secret:?} is in {hidden:?}"
            );
        }
        ToolCall::of(
            "Bash",
            &json!({ "command": text.replace(['/', '~', '.'], "") }),
            Path::new("/absent"),
        );
        assert!(output::lines(text).all(|line| {
            line.possible_paths()
                .all(|path| line.text.starts_with(path))
        }));
    });
}
