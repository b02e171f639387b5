//! Decides `ControllerRoleArns`, and whether it covers each cluster's controllers.

use std::collections::BTreeSet;

use undrift_core::{arn::Role, policy::Mode};
use undrift_platform::settings::WatchedCluster;

use super::{
    observe::{Controller, Observed},
    target::Target,
};
use crate::cli::checks::CheckResult;

pub const PARAMETER: &str = "ControllerRoleArns";

pub struct Roles<'a> {
    target: &'a Target,
    /// Given, or kept from the deployed stack.
    listed: BTreeSet<&'a str>,
    found: BTreeSet<&'a str>,
}

impl<'a> Roles<'a> {
    pub fn new(target: &'a Target, observed: &'a Observed) -> Self {
        let controllers =
            target.watched.iter().filter_map(|it| observed.contents(&it.name)).flat_map(|it| &it.controllers);
        let listed = target.parameter(PARAMETER).split(',').map(str::trim).filter(|role| !role.is_empty()).collect();
        Self { target, listed, found: controllers.flat_map(|it| &it.roles).map(String::as_str).collect() }
    }

    /// The deployed stack's are kept: a person may have given them, and late events still carry them.
    pub fn value(&self) -> String {
        match self.target.are_roles_given {
            true => self.target.parameter(PARAMETER).to_owned(),
            false => Vec::from_iter(&self.listed | &self.found).join(","),
        }
    }

    pub fn check_length(&self, limit: usize) -> Option<CheckResult> {
        let length = self.value().len();
        (length > limit).then(|| {
            CheckResult::broken(
                format!("{PARAMETER} would have {length} characters, and the event rules have room for {limit}"),
                format!(
                    "give only the roles in use with {PARAMETER}=ARN,ARN, let the clusters' controllers share their \
                     roles, or give some clusters a stack of their own"
                ),
            )
        })
    }

    pub fn check(&self, cluster: &WatchedCluster, controllers: &[Controller]) -> CheckResult {
        let own = BTreeSet::from_iter(controllers.iter().flat_map(|it| &it.roles).map(String::as_str));
        let is_listed = |role: &str| self.listed.iter().any(|it| it.parse::<Role>() == role.parse());
        if let Some(role) = own.iter().find(|role| self.target.are_roles_given && !is_listed(role)) {
            let cause = format!("{role} is not in the given {PARAMETER}, so its writes would count as hand changes");
            return CheckResult::broken(cause, format!("add it, or leave {PARAMETER} out")).into_note();
        }
        let lacking = controllers.iter().filter(|it| it.roles.is_empty());
        let cause = match Vec::from_iter(lacking.map(|it| format!("{}/{}", it.namespace, it.name))).join(", ") {
            _ if controllers.is_empty() => "found no controller".to_owned(),
            names if names.is_empty() => return CheckResult::ok(Vec::from_iter(own).join(", ")),
            names => format!("found no IRSA or Pod Identity role for {names}"),
        };
        // A role that is listed and not found was given by a person, or was that of a cluster which has left.
        let Target { watched_before, enforced_before, .. } = self.target;
        let is_for_this_one = *watched_before == [cluster.name.as_str()] || enforced_before.contains(&cluster.name);
        let was_given = is_for_this_one && !self.listed.is_subset(&self.found);
        if self.target.are_roles_given || was_given {
            return CheckResult::ok(format!("{cause}; {PARAMETER} is taken as given"));
        }
        let result = CheckResult::broken(
            format!("{cause}, and enforce mode would take a controller's writes for hand changes"),
            format!("name the roles of all the controllers with {PARAMETER}=ARN,ARN"),
        );
        if cluster.mode == Mode::Enforce { result } else { result.into_note() }
    }
}
