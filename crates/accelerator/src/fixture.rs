//! A GlobalAccelerator and a live accelerator that matches it, for the tests of `diff` and `plan`.

use std::time::Duration;

use jiff::Timestamp;
use undrift_core::{
    decide::{Decision, Verdict},
    domain::{Attempt, ReadDepth, Subject},
    model::{Drift, Outcome, Owner, Remedy, Rule},
};

use crate::{
    controller::{Controller, Defaults},
    desired::{self, Context, Desired, Lookups},
    diff::{Memory, diff},
    live::{Accelerator, Group, Listener, Live},
    model::{GroupSettings, ListenerSettings, Ports},
    objects::{GLOBAL_ACCELERATOR, Surroundings},
    plan::plan,
    step::Step,
};

pub const CONTROLLER_WAIT: Duration = Duration::from_mins(10);

const MANIFEST: &str = "
metadata: {namespace: shop, name: web}
spec:
  listeners:
  - protocol: TCP
    portRanges: [{fromPort: 443, toPort: 443}]
    endpointGroups:
    - {region: us-east-1, endpoints: [{type: EndpointID, endpointID: lb-a}, {type: EndpointID, endpointID: lb-b}]}
    - {region: eu-west-1, endpoints: [{type: EndpointID, endpointID: lb-c}]}
";

/// The live ARNs are `accelerator-1`, `listener-1`, `group-us-east-1` and `group-eu-west-1`.
pub struct Scenario {
    pub desired: Desired,
    pub live: Live,
    pub memory: Memory,
    pub attempts: Vec<Attempt<Step>>,
    pub now: Timestamp,
}

impl Scenario {
    /// Observes it once in sync, so that every resource is remembered, and then applies `edit`.
    pub fn after(edit: impl FnOnce(&mut Self)) -> Self {
        let context = Context {
            object: &serde_json::from_value(serde_saphyr::from_str(MANIFEST).unwrap()).unwrap(),
            surroundings: &Surroundings::default(),
            lookups: &Lookups { load_balancers: Ok(Default::default()), listeners: Default::default() },
            controller: &Controller::read(&[], None, &Defaults { cluster: "prod", region: "us-east-1" }).unwrap(),
        };
        let mut desired = desired::build(&context).unwrap();
        desired.addresses.arn = "accelerator-1".to_owned();
        let (live, now) = (in_sync_with(&desired), Timestamp::UNIX_EPOCH);
        let mut scenario = Self { desired, live, memory: Memory::default(), attempts: Vec::new(), now };
        assert_eq!(scenario.report(), "");
        edit(&mut scenario);
        scenario
    }

    pub fn accelerator(&mut self) -> &mut Accelerator {
        self.live.accelerator.as_mut().unwrap()
    }

    pub fn listener(&mut self) -> &mut Listener {
        &mut self.accelerator().listeners[0]
    }

    pub fn group(&mut self, region: &str) -> &mut Group {
        self.listener().groups.iter_mut().find(|group| group.region == region).unwrap()
    }

    pub fn add_extra_listener(&mut self, protocol: &str, port: i32) {
        let settings = ListenerSettings {
            protocol: protocol.to_owned(),
            port_ranges: Ports([(port, port)].into()),
            client_affinity: "NONE".to_owned(),
        };
        let group = Group {
            arn: "group-extra".to_owned(),
            region: "us-east-1".to_owned(),
            settings: GroupSettings::default(),
            unhealthy: Default::default(),
        };
        self.accelerator().listeners.push(Listener { arn: "listener-extra".to_owned(), settings, groups: vec![group] });
    }

    /// Updates `memory`, as a check does.
    pub fn diff(&mut self) -> Vec<Drift<Step>> {
        let Self { desired, memory, attempts, .. } = &*self;
        let (owner, hints) = (&Owner::new(GLOBAL_ACCELERATOR, "shop", "web"), &Default::default());
        let subject = Subject {
            owner,
            desired,
            memory,
            hints,
            changes: &[],
            attempts,
            read_depth: ReadDepth::Full,
            began: Default::default(),
        };
        let diff = diff(&subject, &self.live, self.now, CONTROLLER_WAIT);
        self.memory = diff.memory;
        diff.drifts
    }

    /// One line for each drift, then the numbered steps.
    pub fn report(&mut self) -> String {
        let drifts = self.diff();
        let steps = self.plan(&drifts, |_| true);
        let steps = steps.iter().zip(1..).map(|(step, number)| format!("{number}. {step}"));
        Vec::from_iter(drifts.iter().map(describe).chain(steps)).join("\n")
    }

    /// The steps, in order, if only some drifts may be repaired.
    pub fn steps(&mut self, is_permitted: impl Fn(&Drift<Step>) -> bool) -> Vec<String> {
        let drifts = self.diff();
        self.plan(&drifts, is_permitted).iter().map(Step::to_string).collect()
    }

    /// As in the core, a drift without a step and a move away from a dead end are never permitted.
    fn plan(&self, drifts: &[Drift<Step>], is_permitted: impl Fn(&Drift<Step>) -> bool) -> Vec<Step> {
        let decide = |drift: &Drift<Step>| {
            let is_dead_end = drift.traffic_move.as_ref().is_some_and(|it| it.dead_end.is_some());
            let is_repaired = drift.step().is_some() && !is_dead_end && is_permitted(drift);
            Decision {
                drift: drift.clone(),
                verdict: if is_repaired { Verdict::Repair } else { Verdict::Leave(Outcome::Held, String::new()) },
                rule: Rule::DEFAULT,
                counts_as_mass_drift: false,
                has_evidence: true,
                protection: None,
                unattended: None,
                needs_history: false,
            }
        };
        let decisions = Vec::from_iter(drifts.iter().map(decide));
        plan(&self.live, &decisions, &self.attempts).into_iter().map(|planned| planned.step).collect()
    }
}

/// The report on a scenario that was in sync until `edit`.
pub fn check(edit: impl FnOnce(&mut Scenario)) -> String {
    Scenario::after(edit).report()
}

fn describe(drift: &Drift<Step>) -> String {
    let traffic = match drift.traffic_move.as_ref().map(|it| &it.dead_end) {
        None => String::new(),
        Some(None) => " [traffic move]".to_owned(),
        Some(Some(why)) => format!(" [dead end: {why}]"),
    };
    let remedy = match &drift.remedy {
        Remedy::Step(_) => String::new(),
        Remedy::Ends(outcome, _) => format!(" [{outcome:?}]"),
        other => format!(" [{}]", format!("{other:?}").split('(').next().unwrap()),
    };
    format!("{} {}: {}{traffic}{remedy}", drift.state, drift.class, drift.scope)
}

fn in_sync_with(desired: &Desired) -> Live {
    let group = |group: &desired::Group| Group {
        arn: format!("group-{}", group.region),
        region: group.region.clone(),
        settings: GroupSettings {
            traffic_dial_percentage: group.dial.into(),
            endpoints: group.endpoints().unwrap(),
            ..GroupSettings::default()
        },
        unhealthy: Default::default(),
    };
    let desired::Listener { settings, groups } = &desired.listeners[0];
    let listener = Listener {
        arn: "listener-1".to_owned(),
        settings: settings.clone(),
        groups: groups.iter().map(group).collect(),
    };
    let accelerator = Accelerator {
        addresses: desired.addresses.clone(),
        settings: desired.settings.clone(),
        tags: desired.tracking_tags.clone(),
        listeners: vec![listener],
    };
    Live { arn: desired.addresses.arn.clone(), accelerator: Some(accelerator), gone_load_balancers: Default::default() }
}
