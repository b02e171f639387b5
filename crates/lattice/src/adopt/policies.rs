//! What policy objects declare: health checks, an auth policy and security groups.

use serde_json::{Value, json};
use undrift_core::{
    kubernetes::ObjectTable,
    model::{Difference, Draft, Finding},
};

use super::Adopter;
use crate::{
    desired::{GATEWAY_GROUP, Group, policies_targeting},
    kinds,
    model::{key, tag},
    objects::types::Policy,
    releases::Behavior,
};

/// A targetRef's namespace, group, kind and name.
type Target<'a> = (&'a str, &'a str, &'a str, &'a str);

impl<'a> Adopter<'a> {
    pub(super) fn auth_policy(&mut self, live: &Value) -> Result<(), &'static str> {
        let policy = in_force(&self.sources.objects.auth_policies, &self.sources.auth_policies, self.as_target());
        let mut draft =
            Draft::of(policy.ok_or("no IAMAuthPolicy is aimed at it; creating one also turns IAM auth on")?);
        if !live.is_object() {
            return Err("an IAMAuthPolicy needs a policy, and deleting the object turns IAM auth off");
        }
        draft.set("/spec/policy", format!("{live:#}\n").into());
        self.adoption.add(draft);
        Ok(())
    }

    pub(super) fn security_groups(&mut self, live: &Value) -> Result<(), &'static str> {
        let policy = in_force(&self.sources.objects.vpc_policies, &self.sources.vpc_policies, self.as_target());
        let mut draft = Draft::of(policy.ok_or("no VpcAssociationPolicy is aimed at it")?);
        draft.set("/spec/securityGroupIds", if *live == json!([]) { Value::Null } else { live.clone() });
        self.adoption.add(draft);
        Ok(())
    }

    pub(super) fn health_checks(&mut self, checks: &[(&'a Group, &Finding, &Difference)]) {
        let groups = &self.desired.groups;
        let changes_of = |group: &Group| {
            let own = checks.iter().filter(|(it, ..)| it.label == group.label).map(|(.., difference)| *difference);
            // The other fields of a check that is off mean nothing.
            let turning_off = own.clone().find(|it| it.field == "healthCheck.enabled" && it.live != true);
            let changes = turning_off.map_or_else(|| own.collect(), |it| vec![it]);
            Vec::from_iter(changes.iter().map(|it| (it.field.replace('.', "/"), it.live.clone())))
        };
        let mut done = Vec::new();
        for (group, finding, difference) in checks {
            let (target, changes) = (self.health_check_policy_target(group), changes_of(group));
            if groups
                .iter()
                .any(|other| self.health_check_policy_target(other) == target && changes_of(other) != changes)
            {
                let reason = "one policy sets the health check of all of an export's target groups, and they differ";
                self.adoption.leave(finding, Some(difference), reason);
            } else if !done.contains(&target) {
                done.push(target);
                self.health_check(target, changes);
            }
        }
    }

    fn health_check(&mut self, target: Target, changes: Vec<(String, Value)>) {
        let (namespace, group, kind, name) = target;
        let policies = &self.sources.objects.group_policies;
        let mut draft = in_force(policies, &self.sources.group_policies, target).map(Draft::of).unwrap_or_else(|| {
            let mut names = (1..).map(|count| if count == 1 { name.to_owned() } else { format!("{name}-{count}") });
            Draft::creating(json!({
                "apiVersion": kinds::LATTICE_API,
                "kind": "TargetGroupPolicy",
                "metadata": {"namespace": namespace, "name": names.find(|it| policies.get(namespace, it).is_none())},
                "spec": {"targetRef": {"group": group, "kind": kind, "name": name}},
            }))
        });
        changes.into_iter().for_each(|(field, value)| draft.set(&format!("/spec/{field}"), value));
        self.adoption.add(draft);
        if kind == "Service" {
            self.adoption.notes.push(format!("The health check applies to every route that uses {namespace}/{name}."));
        }
    }

    /// An export takes its check from the policy on the Service of its name, if that has one.
    fn health_check_policy_target(&self, group: &'a Group) -> Target<'a> {
        let (namespace, name) =
            (tag(&group.identity_tags, key::SERVICE_NAMESPACE), tag(&group.identity_tags, key::SERVICE_NAME));
        let objects = &self.sources.objects;
        let on_service = policies_targeting(&objects.group_policies, namespace, ("", "Service", name));
        let has_check = self.desired.model.has(Behavior::ExportHealthCheckFromService)
            && on_service.first().is_some_and(|policy| policy.spec.body.health_check.is_some());
        match self.owner.kind {
            kinds::SERVICE_EXPORT if !(has_check && objects.services.get(namespace, name).is_some()) => {
                (namespace, kinds::GROUP_POLICY.group(), "ServiceExport", name)
            }
            _ => (namespace, "", "Service", name),
        }
    }

    fn as_target(&self) -> Target<'a> {
        (&self.owner.namespace, GATEWAY_GROUP, self.owner.kind.name(), &self.owner.name)
    }
}

/// The whole of the policy that the controller goes by.
fn in_force<'w, Body: Default>(
    policies: &ObjectTable<Policy<Body>>,
    whole: &'w [Value],
    target: Target,
) -> Option<&'w Value> {
    let (namespace, group, kind, name) = target;
    let oldest = *policies_targeting(policies, namespace, (group, kind, name)).first()?;
    whole.iter().find(|object| object["metadata"]["uid"] == oldest.metadata.uid)
}
