//! The plugin's files, embedded in the binary.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

/// The plugin's name in Claude Code.
pub(crate) const PLUGIN: &str = "task-relay";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const MANIFEST: &str = ".claude-plugin/plugin.json";
pub(crate) const LAUNCHER: &str = "plugin/bin/relay";
pub(crate) const CONFIG_TEMPLATE: &str = include_str!("../plugin/config-template.yaml");
/// The skills that Codex and Gemini get, each with its name.
pub(crate) const SKILLS_FOR_OTHER_CLIS: [(&str, &str); 3] = [
    (PLUGIN, include_str!("../plugin/other-clis/SKILL.md")),
    (
        "model-relay",
        include_str!("../skills/model-relay/SKILL.md"),
    ),
    ("relay", include_str!("../skills/relay/SKILL.md")),
];
pub(crate) const ERROR_RULES: &str = include_str!("../plugin/errors.yaml");

static AGENTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/agents");
static HOOKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/hooks");
static SHIPPED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/plugin");
static SKILLS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/skills");

/// Every file of the plugin, by its path from the plugin's root.
pub(crate) fn plugin_files() -> Vec<(PathBuf, &'static [u8])> {
    let mut files = vec![(
        MANIFEST.into(),
        include_bytes!("../.claude-plugin/plugin.json").as_slice(),
    )];
    for (name, folder) in [
        ("agents", &AGENTS),
        ("hooks", &HOOKS),
        ("plugin", &SHIPPED),
        ("skills", &SKILLS),
    ] {
        collect(Path::new(name), folder, &mut files);
    }
    files
}

fn collect(root: &Path, folder: &Dir<'static>, files: &mut Vec<(PathBuf, &'static [u8])>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => collect(root, inner, files),
            DirEntry::File(file) => files.push((root.join(file.path()), file.contents())),
        }
    }
}

/// The instructions for a worker in a built-in agent's role.
pub(crate) fn role(name: &str) -> Option<&'static str> {
    shipped(format!("roles/{}.md", name.to_lowercase()).as_ref())
}

/// A file under `plugin/`.
pub(crate) fn shipped(path: &Path) -> Option<&'static str> {
    SHIPPED.get_file(path)?.contents_utf8()
}

/// The names of the files in a folder under `plugin/`.
pub(crate) fn names_in(folder: &str) -> impl Iterator<Item = &'static str> {
    SHIPPED
        .get_dir(folder)
        .into_iter()
        .flat_map(Dir::files)
        .filter_map(|file| file.path().file_name()?.to_str())
}

/// The file of one of the plugin's agents.
pub(crate) fn agent(name: &str) -> Option<&'static str> {
    AGENTS.get_file(format!("{name}.md"))?.contents_utf8()
}

/// Each preset's name with its YAML.
pub(crate) fn presets() -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = SHIPPED.get_dir("presets").into_iter().flat_map(Dir::files);
    files.filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)))
}
