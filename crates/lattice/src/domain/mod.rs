//! [`Lattice`] holds the clients, and connects the other modules to the engine.

mod cluster_name;
mod inspect;
mod list;
mod names;
mod orphans;
mod owner_lookup;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    decide::Decision,
    domain::{
        Attempt, Declared, DiffOf, DomainInfo, DomainModel, Outline, OwnershipTag, Planned, ReadDepth, SubjectOf,
    },
    failure::{FailureKind, Result, Tolerate},
    model::{Adoption, Change, Class, Difference, Drift, Fields, Finding, Owner, Resource, json, parsed},
};
use undrift_engine::{
    ControllerChecks, Domain, DomainContext, OwnerList, Ownership, Snapshot, WriteLease, async_trait,
};
use undrift_platform::{cluster::Cluster, settings::SettingsError};

use self::cluster_name::InferredClusterName;
use crate::{
    advice,
    api::Api,
    cloudtrail,
    controller::Controller,
    desired::{self, Desired},
    diff, fields, ids, keep, kinds,
    listings::Listings,
    live::Live,
    memory::{Memory, SettlingClock},
    model::key,
    objects::Objects,
    observe::{self, Observer},
    plan,
    step::Step,
};

pub struct Lattice {
    api: Api,
    cluster: Cluster,
    controller_cluster_name: Option<String>,
    inferred_cluster_name: InferredClusterName,
    /// Empty for all namespaces.
    controller_namespace: String,
    /// How long a loosening of access, or a removal, must stand before a rebuild follows it.
    settling_time: Duration,
    clear_standalone: bool,
}

impl Lattice {
    async fn read(&self, gathering: impl Future<Output = Result<Objects>>) -> Result<(Objects, Controller)> {
        let mut objects = Box::pin(gathering).await?;
        if self.cluster.has_manifests() {
            objects.presume_taken_up();
        }
        let controller = self.controller(&objects).await?;
        Ok((objects, controller))
    }

    async fn read_for(&self, owner: &Owner) -> Result<(Objects, Controller)> {
        self.read(Objects::of_owner(&self.cluster, &self.controller_namespace, owner)).await
    }
}

impl DomainModel for Lattice {
    type Desired = Desired;
    type Live = Live;
    type Memory = Memory;
    type Step = Step;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &Live, now: Timestamp) -> DiffOf<Self> {
        diff::diff(subject, live, SettlingClock { now, settling_time: self.settling_time }, self.clear_standalone)
    }

    fn fields(desired: &Desired, live: &Live, memory: &Memory) -> Fields {
        fields::fields(desired, live, memory)
    }

    fn settings_digest(live: &Live, memory: &Memory, resource: &Resource, class: Class) -> Option<String> {
        let at_its_path = memory.known.get(&resource.path).map(|known| &known.id);
        let root = memory.owned_root.as_ref().filter(|_| resource.path.is_root()).map(|root| &root.current.id);
        live.settings_digest_of(at_its_path.or(root).or(resource.id.as_ref())?, class)
    }

    fn plan(live: &Live, decisions: &[Decision<Step>], attempts: &[Attempt<Step>]) -> Vec<Planned<Step>> {
        plan::plan(live, decisions, attempts)
    }

    fn to_observe(desired: &Desired) -> Option<Value> {
        // `observe` makes a diff to learn which other owners' targets to read, and that takes the whole spec.
        (!desired.has_others_backends()).then(|| json(desired))
    }

    fn from_stored(to_observe: &Value) -> Option<Desired> {
        parsed(to_observe)
    }

    fn remember_created(memory: &mut Memory, step: &Step, id: &str) {
        memory.note_created(step, id);
    }

    fn can_keep(finding: &Finding) -> bool {
        keep::can_keep(finding)
    }

    fn steps_to_keep(live: &Live, memory: &Memory, findings: &[Finding]) -> Result<Vec<Step>> {
        keep::steps(live, memory, findings)
    }

    fn resource_ids(change: &Change) -> Vec<String> {
        owner_lookup::resource_ids(change)
    }

    fn outline(desired: &Desired) -> Vec<Outline> {
        inspect::outline(desired)
    }

    fn spec_faults(desired: &Desired) -> Vec<String> {
        let reason = |it| format!("the controller finds no backend {it}, and leaves it out of its rule");
        let auth = desired.service.iter().map(|it| &it.policies).chain(desired.network.iter().map(|it| &it.policies));
        let invalid = auth.filter_map(|it| serde_json::from_str::<Value>(it.auth.as_ref()?).err());
        let invalid = invalid.map(|error| format!("AWS refuses its IAMAuthPolicy, which is not JSON ({error})"));
        desired.dropped_backends.iter().map(reason).chain(invalid).collect()
    }

    fn readable(memory: &Memory, difference: &Difference) -> Vec<Difference> {
        inspect::readable(memory, difference)
    }

    fn ownership_tag(desired: &Desired, live: &Live) -> Option<OwnershipTag> {
        let of_export = live.groups.first().filter(|_| desired.service.is_none()).map(|group| &group.meta);
        let meta = live.service.as_ref().map(|service| &service.meta).or(of_export)?;
        let (ours, found) = (desired.identity.managed_by(), meta.tags.get(key::MANAGED_BY).cloned());
        Some(OwnershipTag { arn: meta.arn.clone(), key: key::MANAGED_BY, ours, found })
    }
}

#[async_trait(?Send)]
impl Domain for Lattice {
    const INFO: &'static DomainInfo = &DomainInfo {
        event_sources: &[cloudtrail::SOURCE],
        sweep_share: 0.8,
        controller_annotations: &[key::SERVICE_ARN, key::DOMAIN_NAME, key::SUBSCRIPTION],
        restore_commands: advice::restore_commands,
        ..DomainInfo::new("lattice", &kinds::OWNERS)
    };

    type Listings = Listings;

    fn new(context: &DomainContext) -> Result<Self, SettingsError> {
        let variables = context.variables;
        let of_first_cluster = |name| variables.text(name).filter(|_| context.settings.is_for_first_cluster());
        Ok(Self {
            api: Api::new(context.capped_config),
            cluster: context.cluster.clone(),
            controller_cluster_name: of_first_cluster("UNDRIFT_CONTROLLER_CLUSTER_NAME"),
            inferred_cluster_name: InferredClusterName::default(),
            controller_namespace: of_first_cluster("UNDRIFT_CONTROLLER_NAMESPACE").unwrap_or_default(),
            settling_time: variables.seconds("UNDRIFT_SETTLING_SECONDS", 600)?,
            clear_standalone: variables.flag("UNDRIFT_CLEAR_STANDALONE")?,
        })
    }

    async fn desired(&self, owner: &Owner) -> Result<Declared<Desired>> {
        let (objects, controller) = self.read_for(owner).await?;
        let rule_sources = objects.rule_sources(owner);
        Ok(desired::enforceable(owner, &objects, &controller).map(|desired| Desired { rule_sources, ..desired }))
    }

    async fn intended(&self, owner: &Owner) -> Result<Declared<Desired>> {
        let (objects, controller) = self.read_ahead(owner).await?;
        Ok(desired::declared(owner, &objects, &controller))
    }

    async fn observe(&self, subject: &SubjectOf<'_, Self>, listings: &Listings) -> Result<Live> {
        let observer = Observer::new(&self.api, &self.cluster, listings, subject);
        let mut live = observer.observe().await?;
        // The targets of other owners' groups are read only if a repair would send them traffic.
        if subject.desired.has_others_backends() {
            let drifts = self.diff(subject, &live, Timestamp::UNIX_EPOCH).drifts;
            let moves = drifts.iter().filter(|it| it.traffic_move.is_some()).filter_map(Drift::step);
            observer.read_health(moves.flat_map(Step::groups_forwarded_to).collect(), &mut live).await?;
        }
        Ok(live)
    }

    async fn list(&self, listings: &Listings, depth: ReadDepth) -> Result<OwnerList<Self>> {
        self.list_owners(listings, depth).await
    }

    async fn owner_of(&self, id: &str) -> Result<Ownership> {
        Ok(self.owner_of_existing(id).await.tolerate(FailureKind::NotFound)?.unwrap_or(Ownership::Gone))
    }

    async fn ids_called(&self, text: &str) -> Result<Vec<String>> {
        self.ids_of_resources_called(text).await
    }

    async fn tagged_cluster(&self, id: &str) -> Result<Option<String>> {
        self.cluster_in_tags_of(id).await
    }

    fn may_be_shared(id: &str) -> bool {
        id.starts_with(ids::NETWORK)
    }

    async fn apply(&self, step: &Step, _: &WriteLease) -> Result<Option<String>> {
        self.api.apply(&self.cluster, step).await
    }

    async fn read_back(&self, live: &mut Live, attempts: &[Attempt<Step>]) -> bool {
        observe::read_back(&self.api, live, attempts).await.is_some()
    }

    async fn are_sources_unchanged(&self, owner: &Owner, desired: &Desired) -> bool {
        let latest = Objects::of_rules(&self.cluster, owner).await.ok().and_then(|objects| objects.rule_sources(owner));
        latest.is_some() && latest == desired.rule_sources
    }

    async fn is_still_in_transition(&self, live: &Live) -> bool {
        observe::are_all_unchanged(&self.api, live).await.unwrap_or(false)
    }

    async fn adopt(&self, owner: &Owner, snapshot: &Snapshot<Self>, findings: &[Finding]) -> Result<Adoption> {
        self.edits_to_adopt(owner, snapshot, findings).await
    }

    fn controller(&self) -> Option<&dyn ControllerChecks> {
        Some(self)
    }
}
