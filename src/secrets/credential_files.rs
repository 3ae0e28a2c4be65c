//! Which files hold credentials, going by their names and places.

use std::path::{Path, PathBuf};

use super::{read_text, walk};
use crate::os::files;

/// What a file may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    /// Every value is a secret unless it is plainly an ordinary one, as in `.env`.
    Credentials,
    /// A value is a secret if its name or its shape says so, as in `.npmrc`.
    Settings,
    /// A template such as `.env.example`, which is meant to be read.
    Example,
}

/// Files under the home folder that are not at its top, or that only their place makes credential
/// files.
const IN_HOME: &str = "\
    .aws/* .aws/cli/cache/* .aws/sso/cache/* .azure/* .cache/huggingface/token \
    .cargo/credentials* .codex/auth.json .composer/auth.json .config/composer/auth.json \
    .config/containers/auth.json .config/doctl/config.yaml .config/fish/config.fish \
    .config/fish/conf.d/* .config/gcloud/*credentials* .config/gcloud/access_tokens.db \
    .config/gh/hosts.yml .config/git/credentials .config/github-copilot/*.json \
    .config/glab-cli/config.yml .config/hub .config/pip/pip.conf .config/rclone/rclone.conf \
    .config/sops/age/keys.txt .config/stripe/config.toml .docker/config.json .fly/config.yml \
    .gem/credentials .gemini/.env .gemini/oauth_creds.json .gnupg/private-keys-v1.d/* \
    .gradle/gradle.properties .kaggle/kaggle.json .kube/* .local/share/opencode/auth.json \
    .m2/settings.xml .oci/* .pulumi/credentials.json .ssh/* .ssh/*/* \
    .terraform.d/credentials.tfrc.json .zsh/* .bashrc.d/*";

/// Folders whose committed files are samples for tests and readers.
const SAMPLE_FOLDERS: &str = "\
    __fixtures__ __tests__ doc docs e2e example examples fixture fixtures i18n lang locale \
    locales playground sample samples schema schemas spec templates test test-data test_data \
    testdata testing tests";

/// Files that any folder of a project may have, even one that is called `secrets`.
const PROJECT_FILES: [&str; 9] = [
    "BUILD",
    "CHANGELOG",
    "CMakeLists",
    "Dockerfile",
    "LICENSE",
    "Makefile",
    "NOTICE",
    "OWNERS",
    "USAGE",
];

/// The kind of the file `name` in a folder called `folder`. It is asked of every file in a project,
/// so it is quick.
pub fn kind_of_name(folder: &str, name: &str) -> Option<FileKind> {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if extension == "env" || name.starts_with(".env") || name.starts_with(".dev.vars") {
        return kind_of_env_file(name, extension);
    }
    let by_name =
        match extension {
            "pem" | "key" | "p8" | "ppk" | "p12" | "pfx" | "jks" | "keystore" => {
                Some(FileKind::Credentials)
            }
            "tfvars" | "tfstate" | "kubeconfig" => Some(FileKind::Settings),
            "json" | "yaml" | "yml" | "toml" | "ini" | "txt" | "csv" | "properties" | "xml"
            | "" if is_named_secret(stem) => Some(FileKind::Credentials),
            _ => kind_of_known_file(name),
        };
    by_name.or_else(|| kind_by_folder(folder, name, extension))
}

pub fn kind_of(path: &Path) -> Option<FileKind> {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    kind_of_name(
        &folder.to_string_lossy(),
        &path.file_name()?.to_string_lossy(),
    )
}

/// The same for a path in a command's output.
pub fn kind_of_text(path: &str) -> Option<FileKind> {
    let mut parts = path.rsplit('/');
    let name = parts.next()?;
    kind_of_name(parts.next().unwrap_or_default(), name)
}

/// Whether it holds keys in a form that is no text.
pub fn is_key_store(path: &Path) -> bool {
    let has_extension = ["p12", "pfx", "jks", "keystore", "db"]
        .iter()
        .any(|extension| path.extension() == Some(extension.as_ref()));
    has_extension
        || path
            .parent()
            .is_some_and(|folder| folder.ends_with("private-keys-v1.d"))
}

fn kind_of_env_file(name: &str, extension: &str) -> Option<FileKind> {
    let mut words = name.split(['.', '-', '_']);
    if words.any(|word| {
        [
            "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "schema",
        ]
        .contains(&word)
    }) {
        Some(FileKind::Example)
    } else if name.starts_with(".envrc") {
        Some(FileKind::Settings)
    } else {
        let is_code = ["js", "cjs", "mjs", "ts", "py", "md"].contains(&extension);
        (!is_code).then_some(FileKind::Credentials)
    }
}

fn is_named_secret(stem: &str) -> bool {
    let stem = stem.trim_start_matches('.');
    let first_word = stem.split('.').next().unwrap_or_default();
    let is_named = matches!(
        first_word,
        "credentials" | "secrets" | "secret" | "passwords"
    ) || stem.starts_with("client_secret")
        || stem.ends_with("_credentials")
        || stem.ends_with("-credentials")
        || stem.ends_with("accessKeys")
        || ["service-account", "service_account", "serviceAccount"]
            .iter()
            .any(|start| stem.starts_with(start));
    is_named
        && ![".example", ".sample", ".template", ".schema"]
            .iter()
            .any(|end| stem.ends_with(end))
}

fn kind_of_known_file(name: &str) -> Option<FileKind> {
    match name {
        "id_rsa" | "id_dsa" | "id_ecdsa" | "id_ed25519" | ".netrc" | "_netrc" | ".pgpass"
        | ".git-credentials" | ".htpasswd" | ".vault-token" | ".vault_pass" | ".vault-password"
        | ".token" | ".flaskenv" | ".secrets" | ".secret" | ".credentials" | ".tokens" => {
            Some(FileKind::Credentials)
        }
        ".npmrc"
        | ".yarnrc"
        | ".yarnrc.yml"
        | ".pypirc"
        | "pip.conf"
        | ".my.cnf"
        | ".s3cfg"
        | ".boto"
        | ".dockercfg"
        | ".terraformrc"
        | ".sentryclirc"
        | ".databrickscfg"
        | "terraform.tfstate.backup"
        | "terraform.tfvars.json"
        | "kubeconfig"
        | "gradle.properties"
        | "local.properties"
        | "keystore.properties"
        | "key.properties"
        | "local.settings.json"
        | "settings.local.json"
        | ".mcp.json"
        | "token.json"
        | ".gitconfig"
        | ".bashrc"
        | ".bash_profile"
        | ".bash_login"
        | ".bash_aliases"
        | ".profile"
        | ".zshrc"
        | ".zshenv"
        | ".zprofile"
        | ".zlogin"
        | ".zshrc.local"
        | ".bashrc.local"
        | ".exports"
        | ".extra" => Some(FileKind::Settings),
        _ => None,
    }
}

fn kind_by_folder(folder: &str, name: &str, extension: &str) -> Option<FileKind> {
    match folder {
        ".ssh" => {
            let public_names = [
                "known_hosts",
                "authorized_keys",
                "allowed_signers",
                "config",
            ];
            let is_public =
                extension == "pub" || public_names.iter().any(|start| name.starts_with(start));
            Some(if is_public {
                FileKind::Settings
            } else {
                FileKind::Credentials
            })
        }
        ".secrets" | ".credentials" => Some(FileKind::Credentials),
        // Other files there may be the code that handles secrets.
        "secrets" | "credentials" if matches!(extension, "" | "txt") => {
            let stem = name.trim_suffix(".txt");
            let is_of_project = name.starts_with("README") || PROJECT_FILES.contains(&stem);
            (!is_of_project).then_some(FileKind::Credentials)
        }
        ".aws" | ".docker" | ".kube" | ".git" if matches!(name, "config" | "config.json") => {
            Some(FileKind::Settings)
        }
        _ => None,
    }
}

/// The credential files under `root`, from as many `levels` as are given.
pub fn under(root: &Path, levels: usize) -> walk::Listing {
    walk::find(root, levels, &|_, folder, name| {
        kind_of_name(folder, name).is_some()
    })
}

/// The files in the well-known places under `home`.
pub fn in_home(home: &Path) -> Vec<(PathBuf, FileKind)> {
    let top = glob::Pattern::escape(&home.to_string_lossy());
    let patterns = IN_HOME
        .split_whitespace()
        .filter_map(|place| glob::glob(&format!("{top}/{place}")).ok());
    let with_kind = |path: PathBuf| {
        let is_bare_secret = path.ends_with("huggingface/token") || path.ends_with("age/keys.txt");
        let otherwise = if is_bare_secret {
            FileKind::Credentials
        } else {
            FileKind::Settings
        };
        let kind = kind_of(&path).unwrap_or(otherwise);
        (path, kind)
    };
    patterns.flatten().flatten().map(with_kind).collect()
}

/// The short files in the home folder that a shell's start-up file reads in. People keep their keys
/// in such a file.
pub fn sourced_by(file: &Path) -> Vec<PathBuf> {
    const LONGEST_SOURCED: u64 = 20_000;
    let home = files::home().unwrap_or_default();
    let is_start_up_file = |name: &str| {
        [".bash", ".profile", ".z"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    if !file
        .strip_prefix(&home)
        .is_ok_and(|name| is_start_up_file(&name.to_string_lossy()))
    {
        return Vec::new();
    }
    let script = read_text(file).unwrap_or_default();
    let words: Vec<_> = script
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'', ';']))
        .collect();
    let named = words
        .array_windows()
        .filter(|[verb, _]| [".", "source"].contains(verb))
        .map(|[_, path]| *path);
    let in_home = named.filter_map(|path| {
        ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|start| path.strip_prefix(start))
    });
    let is_short = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.len() <= LONGEST_SOURCED)
    };
    in_home
        .map(|path| home.join(path))
        .filter(is_short)
        .collect()
}

/// Whether a path from the top of a repository is in a folder of tests or examples.
pub fn is_in_sample_folder(path: &Path) -> bool {
    let is_listed = |folder: &std::ffi::OsStr| {
        SAMPLE_FOLDERS
            .split_whitespace()
            .any(|listed| folder.eq_ignore_ascii_case(listed))
    };
    path.parent()
        .is_some_and(|folders| folders.iter().any(is_listed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_name_and_folder() {
        for (paths, kind) in [
            (
                ".env a/.env.local prod.env .env-old .aws/credentials .ssh/work tls/server.key \
                 config/secrets.yml secrets/db_password secrets/DB_PASSWORD .secrets \
                 client_secret_1.json secrets.dev.toml",
                Some(FileKind::Credentials),
            ),
            (
                ".npmrc .envrc prod.tfvars .kube/config .git/config .zshrc .ssh/work.pub",
                Some(FileKind::Settings),
            ),
            (
                ".env.example .env.local.sample example.env",
                Some(FileKind::Example),
            ),
            (
                "Cargo.lock src/secrets.rs src/secrets/mod.rs .env.d.ts env.ts config \
                 secrets.example.yml credentials/USAGE secrets/CMakeLists.txt",
                None,
            ),
        ] {
            for path in paths.split_whitespace() {
                assert_eq!(kind_of(Path::new(path)), kind, "{path}");
            }
        }
    }

    #[test]
    fn a_folder_of_samples_is_known_in_any_case() {
        assert!(is_in_sample_folder(Path::new(
            "src/Mail/Tests/Fixtures/.env"
        )));
        assert!(!is_in_sample_folder(Path::new("src/Mail/.env")));
    }
}
