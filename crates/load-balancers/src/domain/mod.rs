//! [`LoadBalancers`] holds the clients, and connects the other modules to the engine.

mod inspect;
mod observe;
mod owners;

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use undrift_core::{
    decide::{Decision, Verdict},
    digest,
    domain::{
        Attempt, Declared, DiffOf, DomainInfo, DomainModel, Outline, OwnershipTag, Planned, ReadDepth, SubjectOf,
    },
    failure::Result,
    model::{Change, Class, Difference, Finding, Outcome, Owner, Resource},
};
use undrift_engine::{
    ControllerChecks, Domain, DomainContext, OwnerList, Ownership, SweepSchedule, WriteLease, async_trait,
};
use undrift_platform::{cluster::Cluster, event_history::EventHistory, settings::SettingsError};

use self::observe::Listings;
use crate::{
    aws::Api,
    cloudtrail::SOURCES,
    diff::{self, Live, Memory, Waits, Wake},
    objects::{Declaration, GATEWAY, INGRESS, INGRESS_GROUP, SERVICE, WAKE_ANNOTATION, tag},
    part::parent_arn,
    readable,
};

pub struct LoadBalancers {
    is_on: bool,
    api: Api,
    history: EventHistory,
    cluster: Cluster,
    cluster_name: String,
    region: String,
    waits: Waits,
    /// The longest time between two reads of an owner.
    full_sweep: Duration,
    has_table: bool,
    knows_the_controllers_role: bool,
}

impl DomainModel for LoadBalancers {
    type Desired = Declaration;
    type Live = Live;
    type Memory = Memory;
    type Step = Wake;

    const REPAIRS_ALL_AT_ONCE: bool = true;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &Live, now: Timestamp) -> DiffOf<Self> {
        diff::diff(subject, live, self.waits, now)
    }

    fn settings_digest(live: &Live, _: &Memory, resource: &Resource, _: Class) -> Option<String> {
        let is_it = |id: &String| Some(id) == resource.id.as_ref();
        let all = live.tree.as_ref()?.all();
        let (_, part) =
            all.iter().find(|(_, part)| is_it(&part.id)).or(all.iter().find(|(path, _)| *path == resource.path))?;
        Some(digest::text(&part.fields))
    }

    fn plan(_: &Live, decisions: &[Decision<Wake>], attempts: &[Attempt<Wake>]) -> Vec<Planned<Wake>> {
        let permitted = Vec::from_iter(decisions.iter().filter(|it| it.verdict == Verdict::Repair).map(|it| &it.drift));
        let steps: Option<Vec<&Wake>> = permitted.iter().map(|drift| drift.step()).collect();
        let step = steps.and_then(|mut steps| steps.pop()).filter(|_| !attempts.iter().any(|it| it.result.is_ok()));
        let scopes = permitted.iter().map(|drift| drift.scope.clone()).collect();
        Vec::from_iter(step.map(|step| Planned { step: step.clone(), scopes }))
    }

    fn resource_ids(change: &Change) -> Vec<String> {
        change.resources.iter().filter(|id| parent_arn(id).is_none()).cloned().collect()
    }

    fn outline(declaration: &Declaration) -> Vec<Outline> {
        inspect::outline(declaration)
    }

    fn readable(_: &Memory, difference: &Difference) -> Vec<Difference> {
        readable::difference(difference)
    }

    fn ownership_tag(declaration: &Declaration, live: &Live) -> Option<OwnershipTag> {
        let (arn, found) = (live.tree.as_ref()?.id.clone(), live.tags.get(tag::CLUSTER).cloned());
        let ours = found.clone().filter(|it| declaration.cluster_names.contains(it));
        Some(OwnershipTag { arn, key: tag::CLUSTER, ours: ours.or(declaration.cluster_names.first().cloned())?, found })
    }
}

fn advice(finding: &Finding) -> Option<&'static str> {
    match finding.outcome {
        Outcome::Reported if finding.reason.starts_with(diff::LEFT) => {
            Some("Put it back as above. To keep it, declare it in the Kubernetes manifest, or exempt it in the policy.")
        }
        _ => None,
    }
}

#[async_trait(?Send)]
impl Domain for LoadBalancers {
    const INFO: &'static DomainInfo = &DomainInfo {
        event_sources: SOURCES,
        rbac: Some(include_str!("../../infra/rbac-load-balancers.yaml")),
        rbac_to_enforce: Some(include_str!("../../infra/rbac-load-balancers-enforce.yaml")),
        knows_what_specs_build: false,
        advice,
        controller_annotations: &[WAKE_ANNOTATION],
        ..DomainInfo::new("load-balancers", &[INGRESS, INGRESS_GROUP, SERVICE, GATEWAY])
    };

    type Listings = Listings;

    fn new(context: &DomainContext) -> Result<Self, SettingsError> {
        let DomainContext { settings, variables, .. } = *context;
        Ok(Self {
            is_on: variables.flag("UNDRIFT_WATCH_LOAD_BALANCERS")?,
            api: Api::new(context.capped_config),
            history: context.event_history(SOURCES),
            cluster: context.cluster.clone(),
            cluster_name: settings.cluster.clone(),
            region: context.config.region().map(ToString::to_string).unwrap_or_default(),
            waits: Waits::within(variables.seconds("UNDRIFT_CONTROLLER_WAIT_SECONDS", 600)?),
            full_sweep: settings.full_sweep,
            has_table: settings.table.is_some(),
            knows_the_controllers_role: settings.trusted_roles.iter().any(|it| Some(it) != settings.own_role.as_ref()),
        })
    }

    fn schedule(&self) -> SweepSchedule {
        if self.is_on { SweepSchedule::Always } else { SweepSchedule::Off }
    }

    async fn desired(&self, owner: &Owner) -> Result<Declared<Declaration>> {
        self.declared(owner).await
    }

    async fn observe(&self, subject: &SubjectOf<'_, Self>, listings: &Listings) -> Result<Live> {
        Box::pin(self.read(subject, listings)).await
    }

    async fn list(&self, _: &Listings, _: ReadDepth) -> Result<OwnerList<Self>> {
        if self.is_on { self.list_owners().await } else { Ok(OwnerList::default()) }
    }

    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>> {
        Some(self.list_owners().await.map(|list| list.owners.into_iter().map(|it| it.owner).collect()))
    }

    async fn owner_of(&self, id: &str) -> Result<Ownership> {
        self.owner_by_tags(id).await
    }

    async fn ids_called(&self, text: &str) -> Result<Vec<String>> {
        if self.is_on { self.ids_of(text).await } else { Ok(Vec::new()) }
    }

    async fn tagged_cluster(&self, id: &str) -> Result<Option<String>> {
        Ok(self.api.tags(id).await?.and_then(|mut tags| tags.remove(tag::CLUSTER)))
    }

    async fn apply(&self, Wake { object, uid, at }: &Wake, _: &WriteLease) -> Result<Option<String>> {
        let kind = object.kind.object().expect("a member is a Kubernetes object");
        let patch = json!({"metadata": {"uid": uid, "annotations": {WAKE_ANNOTATION: at}}});
        self.cluster.merge_patch(kind, &object.namespace, &object.name, &patch).await.map(|()| None)
    }

    fn controller(&self) -> Option<&dyn ControllerChecks> {
        self.is_on.then_some(self)
    }
}
