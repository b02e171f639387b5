//! Who made a change, and the patterns that pick such callers out.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

const SSO_PATH: &str = "aws-reserved/sso.amazonaws.com/";

/// The names that one caller goes by. A session's name is not among them, since the caller chooses it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Principal(pub Vec<String>);

/// The ARN of a role, a user or an account's root, a service such as `cloudformation.amazonaws.com`, or `unknown`.
/// `*` stands for any text, and a role's path may be left out.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct PrincipalPattern(WildMatch);

impl PrincipalPattern {
    pub fn matches(&self, Principal(names): &Principal) -> bool {
        match names.is_empty() {
            true => self.0.matches("unknown"),
            false => names.iter().any(|name| self.0.matches(name) || self.0.matches(&without_path(name))),
        }
    }
}

impl TryFrom<String> for PrincipalPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains(":assumed-role/") {
            return Err(format!("{text:?} is a session; name its role, like arn:aws:iam::111122223333:role/NAME"));
        }
        if !(text.starts_with("arn:") || text.starts_with('*') || text.ends_with(".amazonaws.com") || text == "unknown")
        {
            return Err(format!(
                "{text:?} is not a principal; write an ARN like arn:aws:iam::*:role/NAME, \
                 a service like cloudformation.amazonaws.com, or unknown"
            ));
        }
        // Whether a Region is part of that path varies, and the role's name is reserved anyway.
        let is_sso = text.contains(SSO_PATH) && text.contains("/AWSReservedSSO_");
        Ok(Self(WildMatch::new(&if is_sso { without_path(&text) } else { text })))
    }
}

fn without_path(arn: &str) -> String {
    match (arn.split_once('/'), arn.rsplit_once('/')) {
        (Some((kind, _)), Some((_, name))) => format!("{kind}/{name}"),
        _ => arn.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_matched_with_or_without_its_path() {
        let role = |rest: &str| format!("arn:aws:iam::111122223333:role/{rest}");
        let sso = "aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_OnCall_0123abcd";
        for (pattern, caller, expected) in [
            ("failover", "ops/failover", true),
            ("ops/*", "ops/failover", true),
            ("ops/*", "failover", false),
            ("failover", "failover-test", false),
            ("AWSReservedSSO_OnCall_*", sso, true),
            ("aws-reserved/sso.amazonaws.com/AWSReservedSSO_OnCall_*", sso, true),
            ("aws-reserved/sso.amazonaws.com/*/AWSReservedSSO_OnCall_*", &sso.replace("eu-west-1/", ""), true),
            ("aws-reserved/sso.amazonaws.com/*", sso, true),
            ("aws-reserved/sso.amazonaws.com/*", "failover", false),
            ("AWSReservedSSO_Admin_*", sso, false),
        ] {
            let matches = PrincipalPattern::try_from(role(pattern)).unwrap().matches(&Principal(vec![role(caller)]));
            assert_eq!(matches, expected, "{pattern} and {caller}");
        }
    }
}
