//! Checks in the cluster: the function's access, the controllers, their tags, and the policy.

use anyhow::{Context, Result};
use undrift_core::{
    domain::OwnershipTag,
    failure::{FailureKind, Tolerate},
    policy::BadPolicy,
    report::ControllerRelease,
    text::counted,
};
use undrift_engine::{ControllerChecks, Install, Reconciler};
use undrift_platform::aws::During;

use super::{CheckResult, Deployment, broken};
use crate::cli::preflight::eks;

/// A wrong cluster name is wrong on every resource, so a sample is enough.
const SAMPLE: usize = 10;

impl Deployment<'_> {
    pub(super) async fn authentication_mode(&self) -> Result<CheckResult> {
        let (name, region) = (&self.session.settings.cluster, &self.session.region);
        let description = eks::describe(&self.session.config, name).await?;
        let description = description.with_context(|| format!("there is no EKS cluster {name} in {region}"))?;
        Ok(description.check_authentication_mode(name, region))
    }

    pub(super) async fn access_entry(&self) -> Result<CheckResult> {
        let (name, role) = (&self.session.settings.cluster, self.stack.output("RoleArn")?);
        let client = aws_sdk_eks::Client::new(&self.session.config);
        let reply = client.describe_access_entry().cluster_name(name).principal_arn(role).send().await;
        let entry =
            reply.during("eks:DescribeAccessEntry").tolerate(FailureKind::NotFound)?.and_then(|it| it.access_entry);
        let fix = |verb| {
            let region = &self.session.region;
            format!(
                "aws eks {verb}-access-entry --cluster-name {name} --principal-arn {role} --kubernetes-groups undrift --region {region}"
            )
        };
        match entry.map(|entry| entry.kubernetes_groups().iter().any(|group| group == "undrift")) {
            None => broken("the function's role has none", fix("create")),
            Some(false) => broken("it does not put the function's role in the group undrift", fix("update")),
            Some(true) => Ok(CheckResult::ok("puts the function's role in the group undrift")),
        }
    }

    pub(super) async fn controller(
        &self,
        domain: &dyn Reconciler,
        controller: &dyn ControllerChecks,
    ) -> Result<CheckResult> {
        let name = controller.names().controller;
        let installs = controller.installs().await?;
        if installs.is_empty() {
            return match domain.list().await?.0.is_empty() {
                true => Ok(CheckResult::ok("not in use")),
                false => {
                    broken(format!("the {name} is not running, so undrift only reports"), "install it, or scale it up")
                }
            };
        }
        let mut warnings = Vec::new();
        for Install { namespace, name, service_account, .. } in &installs {
            let roles = eks::roles_of(&self.session.config, &self.session.cluster, namespace, service_account).await?;
            let is_trusted =
                |role: &&String| role.parse().is_ok_and(|role| self.session.settings.trusted_roles.contains(&role));
            if let Some(role) = roles.iter().find(|role| !is_trusted(role)) {
                let cause =
                    format!("its role {role} is not in ControllerRoleArns, so its writes count as hand changes");
                return broken(cause, self.redeploy());
            }
            if roles.is_empty() {
                warnings.push(format!(
                    "{namespace}/{name} has no IRSA or Pod Identity role to compare with ControllerRoleArns"
                ));
            }
        }
        let mut releases = Vec::from_iter(installs.into_iter().map(|it| ControllerRelease::new(name, it.release)));
        releases.dedup();
        let summary = Vec::from_iter(releases.iter().map(ToString::to_string)).join("; ");
        Ok(match warnings.is_empty() && releases.iter().all(|release| release.tested) {
            true => CheckResult::ok(format!("{summary}, and its role is trusted")),
            false => CheckResult::note([vec![summary], warnings].concat().join("; ")),
        })
    }

    pub(super) async fn ownership(
        &self,
        domain: &dyn Reconciler,
        controller: &dyn ControllerChecks,
    ) -> Result<CheckResult> {
        let (mut ownership_tags, mut unfound) = (Vec::<OwnershipTag>::new(), None);
        for (owner, has_desired_state) in domain.list().await?.0 {
            if has_desired_state && ownership_tags.len() < SAMPLE {
                // It may have been set aside since it was listed.
                match domain.ownership_tag(&owner, self.session.clock()).await.tolerate(FailureKind::Invalid)?.flatten()
                {
                    Some((Some(tag), _)) => ownership_tags.push(tag),
                    Some((None, _)) if controller.tags_resources_of(owner.kind) => unfound = Some(owner),
                    Some((None, _)) | None => {}
                }
            }
        }
        if let Some(owner) = unfound.filter(|_| ownership_tags.is_empty()) {
            return broken(
                format!("no object has a resource in this account and Region, {owner} among them"),
                "check that the controller is running, and that it builds in the cluster's own account and Region",
            );
        }
        let (ours, others): (Vec<&OwnershipTag>, Vec<&OwnershipTag>) =
            ownership_tags.iter().partition(|it| it.found.as_ref() == Some(&it.ours));
        let Some(OwnershipTag { arn, key, ours: expected, found }) = others.first() else {
            return Ok(CheckResult::ok(match ours.len() {
                0 => "there is no resource to check".to_owned(),
                count => format!("looked at {}, and all are this cluster's", counted(count, "resource")),
            }));
        };
        let example = format!("{arn} has {key}={}, not {expected}", found.as_deref().unwrap_or_default());
        match ours.len() {
            0 => broken(
                format!("none is this cluster's, so undrift repairs nothing: {example}"),
                "check that this is the cluster that made them, and the cluster's name in the controller's Deployment or ControllerClusterName",
            ),
            count => {
                Ok(CheckResult::note(format!("{count} of {} are this cluster's: {example}", ownership_tags.len())))
            }
        }
    }

    pub(super) async fn policy(&self) -> Result<CheckResult> {
        match self.session.runtime.control.peek(self.session.clock()).await?.policy {
            Ok(policy) => Ok(CheckResult::ok(policy.summary())),
            Err(BadPolicy::Unreadable(cause)) => Err(anyhow::Error::msg(cause)),
            Err(BadPolicy::Invalid(cause)) => {
                broken(cause, "correct it, try it with `undrift policy check FILE`, and apply it")
            }
        }
    }
}
