//! The name by which a change finds the stack that owns its resource. Pure.

use undrift_core::{arn::accelerator_arns, model::Change};

/// Keeps these ids apart from those that map the resource to its Kubernetes owner.
const PREFIX: &str = "stack#";

/// A call names its resource's parents and what it refers to as well, so the first of these is the one it is about.
const PATHS: [&[(&str, &str)]; 8] = [
    &[("service", "svc-"), ("listener", "listener-"), ("rule", "rule-")],
    &[("service", "svc-"), ("listener", "listener-")],
    &[("accesslogsubscription", "als-")],
    &[("servicenetworkserviceassociation", "snsa-")],
    &[("servicenetworkvpcassociation", "snva-")],
    &[("service", "svc-")],
    &[("servicenetwork", "sn-")],
    &[("targetgroup", "tg-")],
];

pub fn of_change(change: &Change) -> Option<String> {
    binding_id(&Vec::from_iter(change.resources.iter().cloned()))
}

pub fn of_resource(kind: &str, physical_id: &str) -> Option<String> {
    binding_id(&names(kind, physical_id))
}

/// What a change calls the resource and its parents. Empty for one that is neither Lattice's nor an accelerator's.
pub fn names(kind: &str, physical_id: &str) -> Vec<String> {
    if kind.starts_with("AWS::VpcLattice::") { lattice_ids(physical_id) } else { accelerator_arns(physical_id) }
}

/// A physical id is an id or an ARN.
fn lattice_ids(physical_id: &str) -> Vec<String> {
    let is_id = |part: &&str| PATHS.iter().copied().flatten().any(|(_, prefix)| part.starts_with(prefix));
    physical_id.split('/').filter(is_id).map(str::to_owned).collect()
}

pub fn arn_of(binding_id: &str, region: &str, account: &str) -> String {
    let partition = if region.starts_with("us-gov-") { "aws-us-gov" } else { "aws" };
    match binding_id.trim_start_matches(PREFIX) {
        arn if arn.starts_with("arn:") => arn.to_owned(),
        path => format!("arn:{partition}:vpc-lattice:{region}:{account}:{path}"),
    }
}

fn binding_id(names: &[String]) -> Option<String> {
    let segment =
        |(kind, prefix): &(&str, &str)| Some(format!("{kind}/{}", names.iter().find(|it| it.starts_with(prefix))?));
    let in_lattice =
        PATHS.iter().find_map(|path| Some(path.iter().map(segment).collect::<Option<Vec<_>>>()?.join("/")));
    let in_accelerator = || names.iter().filter(|it| it.starts_with("arn:")).max_by_key(|arn| arn.len()).cloned();
    Some(format!("{PREFIX}{}", in_lattice.or_else(in_accelerator)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_and_its_resource_have_one_lead_which_gives_the_arn_back() {
        let id = "0123456789abcdef0";
        let rule = format!("arn:aws:vpc-lattice:eu-west-1:1:service/svc-{id}/listener/listener-{id}/rule/rule-{id}");
        let listener = "arn:aws:globalaccelerator::1:accelerator/a/listener/b".to_owned();
        for (kind, arn) in [("AWS::VpcLattice::Rule", rule), ("AWS::GlobalAccelerator::Listener", listener)] {
            let mut named = names(kind, &arn);
            named.extend(kind.contains("Lattice").then(|| format!("tg-{id}")));
            assert_eq!(binding_id(&named), of_resource(kind, &arn));
            assert_eq!(arn_of(&binding_id(&named).unwrap(), "eu-west-1", "1"), arn);
        }
        assert_eq!(of_resource("AWS::DynamoDB::Table", "orders"), None);
    }
}
