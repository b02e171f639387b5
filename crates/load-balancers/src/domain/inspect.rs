//! Load balancers, for the command line.

use undrift_accelerator::controller::PROFILE;
use undrift_core::{
    domain::Outline,
    failure::{Failure, Result},
};
use undrift_engine::{ControllerChecks, DoctorNames, Install, async_trait};
use undrift_platform::cluster::Search;

use super::LoadBalancers;
use crate::{aws::Tags, objects::Declaration};

#[async_trait(?Send)]
impl ControllerChecks for LoadBalancers {
    fn names(&self) -> DoctorNames {
        DoctorNames {
            controller: PROFILE.name,
            rule_checks: &["load balancer rule", "security group rule"],
            controller_check: "LB controller",
            tags_check: "LB tags",
        }
    }

    async fn installs(&self) -> Result<Vec<Install>> {
        let deployments = self.cluster.controllers(&PROFILE, "", Search::Full).await?;
        Ok(deployments.iter().filter(|it| it.is_running()).map(|it| Install::of(it, it.release().clone())).collect())
    }

    async fn tags(&self, arn: &str) -> Result<Tags> {
        Ok(self.api.tags(arn).await?.unwrap_or_default())
    }

    async fn set_tag(&self, _: &str, _: &str, _: Option<&str>) -> Result<()> {
        Err(Failure::invalid("undrift does not watch a load balancer's tags; name a route or an accelerator"))
    }
}

pub fn outline(declaration: &Declaration) -> Vec<Outline> {
    let members = declaration.members.iter().map(|(object, _)| format!("built for {object}"));
    let expected = "expected to be as undrift last saw it after the controller's own writes".to_owned();
    vec![Outline::new(format!("load balancer {}", declaration.hostname)).with_leaves(members.chain([expected]))]
}
