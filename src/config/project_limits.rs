//! The user's limits, as the projects around a folder change them.

use std::num::NonZeroU32;
use std::path::Path;

use super::{Config, FlowSettings, ProjectConfig, ProjectNotes, Retention};
use crate::os::files;

const DEFAULT_MAX_PARALLEL: u32 = 4;
const DEFAULT_MAX_DEPTH: u32 = 2;
/// The most that a trusted project can ask for, where the user has set no `max_depth`.
const MAX_PROJECT_DEPTH: u32 = 5;

impl Config {
    /// How deep delegation may nest: a run that a worker starts is at depth 2.
    pub fn max_depth(&self, project: Option<&ProjectConfig>, notes: &mut ProjectNotes) -> u32 {
        let files = ProjectConfig::files_of(project).iter();
        let requested: Vec<_> = files
            .filter_map(|file| Some((file, file.max_depth?.get())))
            .collect();
        let ceiling = match self.max_depth {
            Some(users) => users.get(),
            None if requested.iter().any(|(file, _)| file.is_trusted) => MAX_PROJECT_DEPTH,
            None => {
                for (file, _) in requested
                    .iter()
                    .filter(|(_, depth)| *depth > DEFAULT_MAX_DEPTH)
                {
                    notes.ignore(&file.path, "max_depth");
                }
                DEFAULT_MAX_DEPTH
            }
        };
        requested
            .iter()
            .map(|(_, depth)| *depth)
            .fold(ceiling, u32::min)
    }

    /// How many of one caller's spawned agents work at a time.
    pub fn max_parallel(&self, project: Option<&ProjectConfig>) -> usize {
        let users = self
            .max_parallel
            .map_or(DEFAULT_MAX_PARALLEL, NonZeroU32::get);
        let projects = ProjectConfig::files_of(project)
            .iter()
            .filter_map(|file| file.max_parallel);
        projects.map(NonZeroU32::get).fold(users, u32::min) as usize
    }

    /// The user's own `flow` section.
    pub fn flow(&self) -> &FlowSettings {
        &self.flow
    }

    /// The `flow` section, with what the projects may change of it.
    pub fn flow_in(
        &self,
        project: Option<&ProjectConfig>,
        notes: &mut ProjectNotes,
    ) -> FlowSettings {
        let mut settings = self.flow.clone();
        for file in ProjectConfig::files_of(project) {
            settings.apply(file, notes);
        }
        settings
    }

    /// How long the board of the project at `root` keeps ended tasks. Deleting is no limit, so an
    /// enclosing project has no say in it.
    pub fn retention(
        &self,
        root: &Path,
        project: Option<&ProjectConfig>,
        notes: &mut ProjectNotes,
    ) -> Retention {
        let users = self.retention.unwrap_or_default();
        let own_file = ProjectConfig::files_of(project)
            .iter()
            .find(|file| file.folder == files::resolve_symlinks(root));
        let Some((file, wanted)) = own_file.and_then(|file| Some((file, file.retention?))) else {
            return users;
        };
        let granted = if file.is_trusted {
            wanted
        } else {
            wanted.at_least(users)
        };
        if granted != wanted {
            notes.ignore(&file.path, "task_retention_days");
        }
        granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{parse, project};

    #[test]
    fn only_a_trusted_project_raises_the_depth() {
        for (users, files, depth, has_note) in [
            ("", &[("max_depth: 4", false)][..], 2, true),
            ("", &[("max_depth: 1", false)], 1, false),
            ("", &[("max_depth: 9", true)], 5, false),
            ("max_depth: 3", &[("max_depth: 9", true)], 3, false),
            (
                "",
                &[("max_depth: 1", false), ("max_depth: 4", true)],
                1,
                false,
            ),
        ] {
            let user = parse(users).unwrap();
            let mut notes = ProjectNotes::default();
            assert_eq!(
                user.max_depth(Some(&project(&user, files)), &mut notes),
                depth,
                "{files:?}"
            );
            assert_eq!(!notes.lines().is_empty(), has_note, "{files:?}");
        }
    }

    #[test]
    fn an_untrusted_project_keeps_tasks_at_least_as_long_as_the_user_does() {
        let user = parse("task_retention_days: { done: 30 }").unwrap();
        for (wanted, is_trusted, done, archived) in [
            ("{ done: 0, archived: 0 }", false, Some(30), None),
            ("{ done: 90 }", false, Some(90), None),
            ("{}", false, None, None),
            ("{ done: 0, archived: 1 }", true, Some(0), Some(1)),
        ] {
            let project = project(
                &user,
                &[(&format!("task_retention_days: {wanted}"), is_trusted)],
            );
            let retention =
                user.retention(Path::new(""), Some(&project), &mut ProjectNotes::default());
            assert_eq!(retention, Retention { done, archived }, "{wanted}");
        }
    }

    #[test]
    fn an_untrusted_project_only_shortens_a_flow() {
        let user = parse("flow: { plan: [opus, codex], high: [opus, codex] }").unwrap();
        let text = "flow: { plan: [opus], high: [codex], review: [gemini], relay: gemini,
            relay_model: big, relay_effort: max, relay_max_fix_rounds: 3, relay_timeout_minutes: 5,
            backends: { codex: { model: big } } }";
        let mut notes = ProjectNotes::default();

        let flow = user.flow_in(Some(&project(&user, &[(text, false)])), &mut notes);

        assert_eq!(flow.fix_rounds(), 2);
        assert_eq!(flow.timeout_minutes(), 5);
        assert_eq!(flow.plan.unwrap().0, ["opus"]);
        assert_eq!(flow.high.unwrap().0, ["opus", "codex"]);
        assert!(flow.review.is_none());
        assert!(flow.backends.is_empty());
        assert_eq!(
            [flow.relay, flow.relay_model, flow.relay_effort],
            [None, None, None]
        );
        let lines = notes.lines();
        assert!(lines[0].contains("`flow.plan`"));
        assert!(lines[1].contains("ignored `flow.high`, `flow.review`"));

        let flow = user.flow_in(
            Some(&project(&user, &[(text, true)])),
            &mut ProjectNotes::default(),
        );
        assert_eq!(flow.fix_rounds(), 3);
        assert_eq!(flow.relay.as_deref(), Some("gemini"));
        assert_eq!(flow.backends.len(), 1);
    }
}
