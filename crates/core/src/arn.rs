//! Amazon Resource Names.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arn<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let ["arn", _, service, region, account, resource] = Vec::from_iter(text.splitn(6, ':'))[..] else {
            return None;
        };
        Some(Self { service, region, account, resource })
    }
}

pub fn account_of(arn: &str) -> Option<&str> {
    Some(Arn::parse(arn)?.account)
}

/// An accelerator's ARN, and then those of the listener and the group that `arn` goes on to name. Empty for any other.
pub fn accelerator_arns(arn: &str) -> Vec<String> {
    if !Arn::parse(arn).is_some_and(|it| it.service == "globalaccelerator" && it.resource.starts_with("accelerator/")) {
        return Vec::new();
    }
    let parts = Vec::from_iter(arn.split('/'));
    (2..=parts.len()).step_by(2).map(|length| parts[..length].join("/")).collect()
}

/// An IAM role. Its path is left out: names are unique in an account, and people omit paths.
#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    account: String,
    name: String,
}

impl Role {
    pub fn account(&self) -> &str {
        &self.account
    }
}

impl FromStr for Role {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let arn = Arn::parse(text).filter(|arn| (arn.service, arn.region) == ("iam", "")).ok_or(())?;
        let name = arn.resource.strip_prefix("role/").and_then(|path| path.rsplit('/').next()).ok_or(())?;
        Ok(Self { account: arn.account.to_owned(), name: name.to_owned() })
    }
}
