//! Who made a call, from any shape of CloudTrail's `userIdentity`.

use serde::Deserialize;
use serde_json::Value;

use crate::{arn::Role, model::Principal};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    arn: Option<String>,
    account_id: Option<String>,
    invoked_by: Option<String>,
    session_context: Value,
    on_behalf_of: Value,
}

impl Identity {
    /// The stable role behind a session. A session's name and a User-Agent are the caller's to choose.
    pub fn role(&self) -> Option<Role> {
        self.session_context["sessionIssuer"]["arn"].as_str()?.parse().ok()
    }

    pub fn principal(&self, caller_account: Option<&str>) -> Principal {
        let issuer = self.session_context["sessionIssuer"]["arn"].as_str();
        let arn = issuer.or(self.arn.as_deref().filter(|arn| arn.contains(":iam::"))).map(str::to_owned);
        let account = self.account(caller_account).map(|account| format!("arn:aws:iam::{account}:root"));
        Principal(arn.or(account).into_iter().chain(self.invoked_by.clone()).collect())
    }

    /// For a caller of whom the record gives only the account. A service event gives it as `caller_account`.
    fn account<'a>(&'a self, caller_account: Option<&'a str>) -> Option<&'a str> {
        let is_unnamed =
            self.invoked_by.is_none() && self.on_behalf_of.is_null() && self.arn.as_ref().is_none_or(String::is_empty);
        caller_account.or(self.account_id.as_deref().filter(|_| is_unnamed))
    }

    pub fn describe(&self, caller_account: Option<&str>) -> String {
        let user = self.on_behalf_of["userId"].as_str();
        let account = self.account(caller_account);
        let principal = (self.arn.clone().filter(|arn| !arn.is_empty()))
            .or_else(|| user.map(|user| format!("Identity Center user {user}")))
            .or_else(|| account.map(|account| format!("account {account}")));
        match (principal, &self.invoked_by) {
            (Some(principal), Some(service)) => format!("{principal} through {service}"),
            (Some(principal), None) => principal,
            (None, Some(service)) => service.clone(),
            (None, None) => "unknown".to_owned(),
        }
    }
}
