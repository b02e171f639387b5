//! Who made a change, and the patterns that pick such callers out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

const SSO_PATH: &str = "aws-reserved/sso.amazonaws.com/";

/// The names that one caller goes by. A session's name is not among them, since the caller chooses it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Principal(pub Vec<String>);

/// The ARN of a role, a user or an account's root, a service such as `cloudformation.amazonaws.com`, or `unknown`.
/// `*` stands for any text, and a role's path may be left out.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(with = "String")]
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
        if text.starts_with("arn:") && !could_be_a_callers_arn(&text) {
            return Err(format!(
                "{text:?} is the ARN of no role, user or root; write it like arn:aws:iam::111122223333:role/NAME, \
                 with two colons after iam and an account of 12 digits"
            ));
        }
        // Whether a Region is part of that path varies, and the role's name is reserved anyway.
        let is_sso = text.contains(SSO_PATH) && text.contains("/AWSReservedSSO_");
        Ok(Self(WildMatch::new(&if is_sso { without_path(&text) } else { text })))
    }
}

/// A `*` may stand for several parts, so only those before the first are judged in full.
fn could_be_a_callers_arn(pattern: &str) -> bool {
    let is_resource =
        |it: &str| it == "root" || ["role/", "user/"].iter().any(|kind| it.starts_with(kind) && it != *kind);
    let is_account = |it: &str| it.len() == 12 && it.bytes().all(|byte| byte.is_ascii_digit());
    let checks: [&dyn Fn(&str) -> bool; 5] =
        [&|it| it.starts_with("aws"), &|it| it == "iam", &str::is_empty, &is_account, &is_resource];
    let parts = Vec::from_iter(pattern.splitn(6, ':').skip(1));
    let judged = if parts.len() == 5 { 5 } else { parts.iter().position(|it| it.contains('*')).unwrap_or(6) };
    judged <= 5 && parts.iter().zip(checks).take(judged).all(|(part, check)| part.contains('*') || check(part))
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
    fn an_arn_that_no_caller_can_have_is_refused() {
        let is_accepted = |text: &str| PrincipalPattern::try_from(format!("arn:{text}")).is_ok();
        for good in [
            "*",
            "aws:iam::*",
            "aws:iam::*:role/x",
            "*:role/x",
            "aws-cn:iam::111122223333:root",
            "aws:iam::111122223333:*",
        ] {
            assert!(is_accepted(good), "{good}");
        }
        for bad in [
            "aws:iam:111122223333:role/x",
            "aws:iam:111122223333:role/x*",
            "aws:iam:us-east-1:111122223333:role/x",
            "aws:iam::1111:role/x",
            "aws:iam::111122223333:group/x",
            "aws:iam::111122223333:role/",
            "aws:sts::111122223333:role/x",
            "aws:iam",
        ] {
            assert!(!is_accepted(bad), "{bad}");
        }
    }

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
