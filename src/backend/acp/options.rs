//! Choosing among the options that an agent offers with a request for permission.

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionId, PermissionOptionKind, RequestPermissionOutcome,
    SelectedPermissionOutcome,
};
use serde::{Deserialize, Serialize};

use crate::store::Answer;

/// The narrowest options that say yes and no.
#[derive(Serialize, Deserialize)]
pub struct Options {
    allow: PermissionOptionId,
    reject: Option<PermissionOptionId>,
}

impl Options {
    /// `None` if no option allows the call just once. One that allows it for good would let later
    /// calls go unchecked.
    pub fn among(offered: &[PermissionOption]) -> Option<Self> {
        let find = |kind| {
            let option = offered.iter().find(|option| option.kind == kind)?;
            Some(option.option_id.clone())
        };
        Some(Self {
            allow: find(PermissionOptionKind::AllowOnce)?,
            reject: find(PermissionOptionKind::RejectOnce)
                .or_else(|| find(PermissionOptionKind::RejectAlways)),
        })
    }

    pub fn choose(self, answer: &Answer) -> RequestPermissionOutcome {
        let chosen = match answer {
            Answer::Allow => Some(self.allow),
            Answer::Deny { .. } | Answer::Replies { .. } => self.reject,
        };
        match chosen {
            Some(id) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)),
            None => RequestPermissionOutcome::Cancelled,
        }
    }
}

#[cfg(test)]
mod tests {
    use PermissionOptionKind::{AllowAlways, AllowOnce, RejectAlways, RejectOnce};
    use serde_json::json;

    use super::*;
    use crate::backend::transcript::deny;

    /// Each option has its kind's name as its id.
    fn offer(kinds: &[PermissionOptionKind]) -> Option<Options> {
        let option = |kind: &PermissionOptionKind| {
            PermissionOption::new(format!("{kind:?}"), "An option", *kind)
        };
        Options::among(&kinds.iter().map(option).collect::<Vec<_>>())
    }

    #[test]
    fn the_narrowest_option_is_chosen_whatever_the_order() {
        let all = [AllowAlways, RejectAlways, RejectOnce, AllowOnce];
        let selected = |id| json!({ "outcome": "selected", "optionId": id });
        for (kinds, answer, outcome) in [
            (&all[..], Answer::Allow, selected("AllowOnce")),
            (&all, deny(), selected("RejectOnce")),
            (&[AllowOnce, RejectAlways], deny(), selected("RejectAlways")),
            (&[AllowOnce], deny(), json!({ "outcome": "cancelled" })),
        ] {
            assert_eq!(json!(offer(kinds).unwrap().choose(&answer)), outcome);
        }
    }

    #[test]
    fn nothing_is_allowed_for_good() {
        assert!(offer(&[AllowAlways, RejectOnce]).is_none());
    }
}
