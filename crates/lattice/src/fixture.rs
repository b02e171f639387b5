//! A route and a live service that matches it, for the tests of `diff` and `plan`.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    decide::{Decision, Verdict},
    domain::{Attempt, Declared, ReadDepth, Subject},
    model::{Drift, Outcome, Owner, Remedy, Rule},
};
use undrift_platform::cluster::Facts;

use crate::{
    controller::Controller,
    desired::{self, Backend, Desired},
    diff::diff,
    kinds,
    live::{self, Access, Auth, Live, ResourceMeta, Status, Targets},
    memory::{Memory, SettlingClock},
    model::{Action, Match, Tags, Weighted},
    objects::Objects,
    plan::plan,
    step::Step,
};

const MANIFEST: &str = r#"
- {kind: GatewayClass, metadata: {name: lattice}, spec: {controllerName: application-networking.k8s.aws/gateway-api-controller}}
- kind: Gateway
  metadata: {namespace: shop, name: mesh}
  spec: {gatewayClassName: lattice, listeners: [{name: http, protocol: HTTP, port: 80}]}
- kind: HTTPRoute
  metadata: {namespace: shop, name: cart, generation: 1, annotations: {application-networking.k8s.aws/tags: team=shop}}
  spec:
    parentRefs: [{name: mesh}]
    rules:
    - {matches: [{path: {value: /api}}], backendRefs: [{name: blue, weight: 90}, {name: green, weight: 10}]}
    - {backendRefs: [{name: blue}]}
  status:
    parents: [{controllerName: application-networking.k8s.aws/gateway-api-controller, conditions: [{observedGeneration: 1}]}]
- kind: IAMAuthPolicy
  metadata: {namespace: shop, name: cart, generation: 1}
  spec: {targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: cart}, policy: '{"Statement": []}'}
  status: {conditions: [{type: Accepted, status: 'True', observedGeneration: 1}]}
- {kind: Service, metadata: {namespace: shop, name: blue}, spec: {ipFamilies: [IPv4]}}
- {kind: Service, metadata: {namespace: shop, name: green}, spec: {ipFamilies: [IPv4]}}
- kind: EndpointSlice
  metadata: {namespace: shop, name: blue, labels: {kubernetes.io/service-name: blue}}
  ports: [{port: 80}]
  endpoints: [{addresses: [10.0.1.1, 10.0.1.2]}]
- kind: EndpointSlice
  metadata: {namespace: shop, name: green, labels: {kubernetes.io/service-name: green}}
  ports: [{port: 80}]
  endpoints: [{addresses: [10.0.2.1]}]
"#;

/// The live ids are `svc-1`, `listener-80`, `rule-1` (`/api`), `rule-2` (`/`), `tg-blue`, `tg-green` and `snsa-1`.
pub struct Scenario {
    owner: Owner,
    pub desired: Desired,
    pub live: Live,
    pub memory: Memory,
    pub attempts: Vec<Attempt<Step>>,
}

impl Scenario {
    /// Observes it once in sync, so that every resource is remembered, and then applies `edit`.
    pub fn after(edit: impl FnOnce(&mut Self)) -> Self {
        let objects = Objects::from_documents(&serde_saphyr::from_str::<Vec<Value>>(MANIFEST).unwrap()).unwrap();
        let facts = Facts { name: "prod".to_owned(), account: "1".to_owned(), vpc: "vpc-1".to_owned() };
        let owner = Owner::new(kinds::HTTP_ROUTE, "shop", "cart");
        let desired = match desired::declared(&owner, &objects, &Controller::read(&[], &facts, None).unwrap()) {
            Declared::Desired(spec) => spec.desired,
            other => panic!("{other:?}"),
        };
        let live = in_sync_with(&desired);
        let mut scenario = Self { owner, desired, live, memory: Memory::default(), attempts: Vec::new() };
        assert_eq!(scenario.report(), "");
        edit(&mut scenario);
        scenario
    }

    pub fn service(&mut self) -> &mut live::Service {
        self.live.service.as_mut().unwrap()
    }

    pub fn rules(&mut self) -> &mut Vec<live::Rule> {
        &mut self.service().listeners[0].rules
    }

    pub fn add_extra_rule(&mut self, priority: i32) {
        let matcher = Match { method: Some("PUT".to_owned()), ..Match::default() };
        let meta = meta("rule-extra", "extra", Tags::new());
        self.rules().push(live::Rule { meta, priority, matcher, action: Action::FixedResponse(503) });
    }

    /// Updates `memory`, as a check does. It leaves out the notices that are reported only if a change names them.
    pub fn diff(&mut self) -> Vec<Drift<Step>> {
        let Self { owner, desired, memory, attempts, .. } = &*self;
        let (hints, read_depth) = (&Default::default(), ReadDepth::Full);
        let subject =
            Subject { owner, desired, memory, hints, changes: &[], attempts, read_depth, began: Default::default() };
        let clock = SettlingClock { now: Timestamp::UNIX_EPOCH, settling_time: Duration::from_mins(10) };
        let diff = diff(&subject, &self.live, clock, false);
        self.memory = diff.memory;
        diff.drifts.into_iter().filter(|drift| drift.is_new || !matches!(drift.remedy, Remedy::Notice(_))).collect()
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
    pub fn plan(&self, drifts: &[Drift<Step>], is_permitted: impl Fn(&Drift<Step>) -> bool) -> Vec<Step> {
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

pub fn weights(blue: i32, green: i32) -> Action {
    let share = |(group, weight): (&str, i32)| Weighted { target_group: group.to_owned(), weight };
    Action::Forward([("tg-blue", blue), ("tg-green", green)].map(share).into())
}

pub fn meta(id: &str, name: &str, tags: Tags) -> ResourceMeta {
    ResourceMeta { id: id.to_owned(), arn: format!("arn:{id}"), name: name.to_owned(), tags }
}

fn in_sync_with(desired: &Desired) -> Live {
    let (identity, service) = (&desired.identity, desired.service.as_ref().unwrap());
    let child = |id: &str, name: &str| meta(id, name, identity.full_tags(&Tags::new(), &service.extra_tags));
    let group_id = |label: &str| label.replace("shop/", "tg-");
    let share =
        |it: &Weighted<Backend>| Weighted { target_group: group_id(&it.target_group.to_string()), weight: it.weight };
    let rule = |rule: &desired::Rule| live::Rule {
        meta: child(&format!("rule-{}", rule.priority), ""),
        priority: rule.priority,
        matcher: rule.matcher.clone(),
        action: Action::Forward(rule.action.shares().iter().map(share).collect()),
    };
    let listener = |listener: &desired::Listener| live::Listener {
        meta: child(&format!("listener-{}", listener.port), &listener.name),
        port: listener.port,
        protocol: listener.protocol.to_owned(),
        default_action: Action::FixedResponse(404),
        rules: listener.rules.iter().map(rule).collect(),
    };
    let group = |group: &desired::Group| {
        let targets = Targets { registered: group.targets.clone().unwrap(), ..Targets::default() };
        live::Group {
            meta: meta(&group_id(&group.label), "", identity.full_tags(&group.identity_tags, &group.extra_tags)),
            status: Status::Active,
            config: Some(group.config.clone()),
            protocol_version: group.protocol_version.clone(),
            health_check: group.health_check.clone(),
            service_arns: vec!["arn:svc-1".to_owned()],
            health: Some(targets.health()),
            targets: targets.registered,
            draining: targets.draining,
        }
    };
    let association = live::Association {
        meta: child("snsa-1", "mesh"),
        status: Status::Active,
        network_id: "sn-mesh".to_owned(),
        network_arn: "arn:sn-mesh".to_owned(),
        made_by: None,
    };
    let service = live::Service {
        meta: meta("svc-1", &service.name, identity.full_tags(&service.route_tags, &service.extra_tags)),
        status: Status::Active,
        dns_name: None,
        custom_domain: None,
        certificate: None,
        timeouts: Default::default(),
        other_route: None,
        access: Access { auth: Auth { iam: true, policy: service.policies.auth.clone() }, ..Access::default() },
        listeners: service.listeners.iter().map(listener).collect(),
        associations: vec![association],
    };
    Live {
        service: Some(service),
        groups: desired.groups.iter().map(group).collect(),
        lookups: [("mesh".to_owned(), vec!["sn-mesh".to_owned()])].into(),
        ..Live::default()
    }
}
