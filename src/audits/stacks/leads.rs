//! The name by which a change finds the stack that owns its resource. Pure.

use crate::{accelerator::lineage, change::Change, lattice::ids};

/// Keeps these bindings apart from those of the resource's Kubernetes owner.
const PREFIX: &str = "stack#";

/// A call names its resource's parents and what it refers to as well, so the first of these is the one it is about.
const PATHS: [&[(&str, &str)]; 8] = [
    &[("service", ids::SERVICE), ("listener", ids::LISTENER), ("rule", ids::RULE)],
    &[("service", ids::SERVICE), ("listener", ids::LISTENER)],
    &[("accesslogsubscription", ids::LOG)],
    &[("servicenetworkserviceassociation", ids::ASSOCIATION)],
    &[("servicenetworkvpcassociation", ids::VPC_ASSOCIATION)],
    &[("service", ids::SERVICE)],
    &[("servicenetwork", ids::NETWORK)],
    &[("targetgroup", ids::GROUP)],
];

pub fn of_change(change: &Change) -> Option<String> {
    lead(&Vec::from_iter(change.resources.iter().cloned()))
}

pub fn of_resource(kind: &str, physical_id: &str) -> Option<String> {
    lead(&names(kind, physical_id))
}

/// What a change calls the resource and its parents. Empty for one that is neither Lattice's nor an accelerator's.
pub fn names(kind: &str, physical_id: &str) -> Vec<String> {
    if kind.starts_with("AWS::VpcLattice::") { ids::ids_in(physical_id) } else { lineage(physical_id) }
}

pub fn arn_of(lead: &str, region: &str, account: &str) -> String {
    let partition = if region.starts_with("us-gov-") { "aws-us-gov" } else { "aws" };
    match lead.trim_start_matches(PREFIX) {
        arn if arn.starts_with("arn:") => arn.to_owned(),
        path => format!("arn:{partition}:vpc-lattice:{region}:{account}:{path}"),
    }
}

fn lead(names: &[String]) -> Option<String> {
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
            assert_eq!(lead(&named), of_resource(kind, &arn));
            assert_eq!(arn_of(&lead(&named).unwrap(), "eu-west-1", "1"), arn);
        }
        assert_eq!(of_resource("AWS::DynamoDB::Table", "orders"), None);
    }
}
