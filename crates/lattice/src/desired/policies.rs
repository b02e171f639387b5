//! Which policy objects are in force for a target.

use undrift_core::{kubernetes::ObjectTable, model::Owner};

use super::{AccessLog, Behavior, Built, Policies, Refusal, ReleaseModel, VpcAssociation, tags::extra_tags};
use crate::{
    kinds,
    model::key,
    objects::{
        Objects,
        types::{GroupSettings, Policy, VpcSettings},
    },
};

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// A targetRef's group, kind and name.
type Target<'a> = (&'a str, &'a str, &'a str);

/// The policies on a target, oldest first.
pub fn policies_targeting<'a, Body: Default>(
    policies: &'a ObjectTable<Policy<Body>>,
    namespace: &str,
    target: Target,
) -> Vec<&'a Policy<Body>> {
    let is_aimed = |policy: &&Policy<Body>| {
        let reference = &policy.spec.target_ref;
        (reference.group.as_str(), reference.kind.as_str(), reference.name.as_str()) == target
    };
    let mut aimed: Vec<_> = policies.in_namespace(namespace).filter(is_aimed).collect();
    aimed.sort_by_key(|policy| (policy.metadata.creation_timestamp, &policy.metadata.name));
    aimed
}

fn attached_to<'a, Body: Default>(owner: &Owner, policies: &'a ObjectTable<Policy<Body>>) -> Vec<&'a Policy<Body>> {
    policies_targeting(policies, &owner.namespace, (GATEWAY_GROUP, owner.kind.name(), &owner.name))
}

/// The controller has accepted the policy as it now stands.
fn is_in_force<Body: Default>(policy: &Policy<Body>) -> bool {
    let accepted = policy.status.get("Accepted");
    !policy.metadata.is_deleting()
        && accepted.is_some_and(|accepted| accepted.status == "True" && accepted.is_current(&policy.metadata))
}

/// An access policy that the controller has yet to judge is not the same as none.
pub fn taken_up(objects: &Objects, target: &Owner) -> Built<()> {
    fn awaited<Body: Default>(policy: &Policy<Body>, kind: &str) -> Option<String> {
        let is_judged = policy.status.get("Accepted").is_some_and(|accepted| accepted.is_current(&policy.metadata));
        (!is_judged && !policy.metadata.is_deleting())
            .then(|| format!("the controller has not taken up the {kind} {} yet", policy.metadata.name))
    }
    let auth = attached_to(target, &objects.auth_policies);
    let mut vpc = attached_to(target, &objects.vpc_policies);
    vpc.retain(|policy| policy.spec.body.associate_with_vpc != Some(false));
    let pending = (auth.first().and_then(|policy| awaited(policy, "IAMAuthPolicy")))
        .or_else(|| vpc.first().and_then(|policy| awaited(policy, "VpcAssociationPolicy")));
    pending.map_or(Ok(()), |why| Err(Refusal::Pending(why)))
}

/// Only the oldest is considered, and if that one is not accepted none applies.
pub fn for_group<'a>(objects: &'a Objects, namespace: &str, target: Target) -> Option<&'a GroupSettings> {
    let oldest = *policies_targeting(&objects.group_policies, namespace, target).first()?;
    oldest.status.get("Accepted").is_some_and(|accepted| accepted.reason == "Accepted").then_some(&oldest.spec.body)
}

pub fn of_service_or_network(objects: &Objects, target: &Owner, model: ReleaseModel) -> Policies {
    if target.kind == kinds::TLS_ROUTE {
        return Policies::default();
    }
    let auth = attached_to(target, &objects.auth_policies).into_iter().next().filter(|policy| {
        // Another namespace in the reference sends the policy to that namespace's service.
        let stays_here =
            policy.spec.target_ref.namespace.as_ref().is_none_or(|namespace| *namespace == target.namespace);
        let can_leave = target.kind != kinds::GATEWAY && model.has(Behavior::AuthPolicyTargetNamespace);
        is_in_force(policy) && (stays_here || !can_leave)
    });
    let logs = attached_to(target, &objects.log_policies).into_iter().filter(|policy| is_in_force(policy));
    let logs = logs.map(|policy| AccessLog {
        policy: format!("{}/{}", policy.metadata.namespace, policy.metadata.name),
        destination: policy.spec.body.destination_arn.clone(),
        pointer: policy.metadata.annotation(key::SUBSCRIPTION).map(|arn| (policy.metadata.uid.clone(), arn.to_owned())),
        extra_tags: extra_tags(&policy.metadata, model),
    });
    Policies { auth: auth.map(|policy| policy.spec.body.policy.clone()), logs: logs.collect() }
}

/// Each thing that the VpcAssociationPolicies of a Gateway ask for.
pub fn vpc_associations(objects: &Objects, gateway: &Owner, model: ReleaseModel) -> Vec<VpcAssociation> {
    let declared = |policy: &Policy<VpcSettings>| match policy.spec.body.associate_with_vpc {
        // The controller acts on this without validating the policy or giving it a status.
        Some(false) => (!policy.metadata.is_deleting()).then_some(VpcAssociation::Unwanted),
        _ => is_in_force(policy).then(|| VpcAssociation::Wanted {
            security_groups: policy.spec.body.security_group_ids.iter().cloned().collect(),
            extra_tags: extra_tags(&policy.metadata, model),
        }),
    };
    attached_to(gateway, &objects.vpc_policies).into_iter().filter_map(declared).collect()
}
