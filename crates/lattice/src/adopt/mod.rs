//! From the live side of findings to edits of a route and its policies. Pure.

mod actions;
mod matches;
mod policies;
mod priorities;
mod rules;

use serde_json::Value;
use undrift_core::model::{Adoption, Class, Difference, Finding, Owner};

use crate::{
    controller::Controller, desired::Desired, live::Live, memory::Memory, objects::Objects, paths::group_path,
};

/// The objects that may be edited, whole, beside those that desired state comes from.
pub struct Sources {
    pub object: Value,
    pub group_policies: Vec<Value>,
    pub auth_policies: Vec<Value>,
    pub vpc_policies: Vec<Value>,
    pub objects: Objects,
    pub controller: Controller,
}

struct Adopter<'a> {
    owner: &'a Owner,
    sources: &'a Sources,
    desired: &'a Desired,
    live: &'a Live,
    memory: &'a Memory,
    adoption: Adoption,
}

pub fn adopt(
    owner: &Owner,
    sources: &Sources,
    desired: &Desired,
    live: &Live,
    memory: &Memory,
    findings: &[Finding],
) -> Adoption {
    let mut adopter = Adopter { owner, sources, desired, live, memory, adoption: Adoption::default() };
    let rest = adopter.rules(findings);
    let mut checks = Vec::new();
    for finding in rest {
        let group = desired.groups.iter().find(|group| finding.resource == Some(group_path(group)));
        for difference in &finding.differences {
            let adopted = match (difference.field.as_str(), group) {
                (field, Some(group)) if field.starts_with("healthCheck.") => {
                    checks.push((group, finding, difference));
                    continue;
                }
                ("authPolicy", _) => adopter.auth_policy(&difference.live),
                ("securityGroupIds", _) => adopter.security_groups(&difference.live),
                _ => Err(why_not(finding, difference)),
            };
            adopted.unwrap_or_else(|reason| adopter.adoption.leave(finding, Some(difference), reason));
        }
    }
    adopter.health_checks(&checks);
    adopter.adoption
}

fn why_not(finding: &Finding, difference: &Difference) -> &'static str {
    let resource = finding.resource.as_ref().map_or("", |path| path.last_segment());
    match (finding.class, difference.field.as_str()) {
        (Some(Class::Tags), _) => "a tags annotation applies to all of its object's resources, and not to one",
        (_, "authType") => "an IAMAuthPolicy means AWS_IAM; to turn auth on or off, create or delete one",
        (_, "certificateArn") => "it comes from the Gateway's listener, which other routes share",
        (_, "idleTimeoutSeconds" | "resourcePolicy") => "no CRD has a field for it",
        (Some(Class::Targets), field) if field.starts_with("target") => "targets come from the Service's endpoints",
        (Some(Class::Logging), _) => "edit, create or delete the AccessLogPolicy by hand",
        (_, "defaultAction") if finding.differences.len() == 1 => {
            "the controller's listeners always answer 404 by default"
        }
        _ if resource.starts_with("listener ") => "listeners come from the Gateway, which other routes share",
        _ if resource.starts_with("association ") => {
            "it follows from parentRefs or a VpcAssociationPolicy; edit that by hand"
        }
        _ => "no field of the manifest stands for it",
    }
}
