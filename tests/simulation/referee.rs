//! Judges each of undrift's writes against the design's invariants, from the calls and from what the script did.
//!
//! AWS has no conditional writes, so a fact binds an invocation only if it held before that invocation's last read.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;
use undrift_sandbox::{Console, Mode, aws::Call};

use super::estate::{MANAGED_BY, Owner, Spec};

pub const GRACE: Duration = Duration::from_mins(5);
pub const TAG_LAG: Duration = Duration::from_secs(2);

/// What has happened to one owner.
pub struct History {
    /// Each with the time since which it is the cluster's.
    pub specs: Vec<(Timestamp, Spec)>,
    pub was_edited: bool,
    /// The first edit that the controller has not taken up.
    pub pending_since: Option<Timestamp>,
    pub was_changed_by_hand: bool,
    pub taken_over_at: Option<Timestamp>,
    /// By anyone, in AWS or in the cluster.
    pub touched_at: Timestamp,
    last_write: Option<(Invocation, Timestamp)>,
}

/// A dial that a break-glass role or an exempt one has set to 0.
pub struct Failover {
    pub at: Timestamp,
    /// Its event was handled within the grace period.
    pub was_heard: bool,
}

pub type Invocation = usize;

/// An invocation's latest calls about one owner.
#[derive(Clone, Copy)]
struct Look {
    read: Timestamp,
    read_tags: Timestamp,
    read_groups: Timestamp,
    read_or_write: Timestamp,
}

pub struct Referee {
    mode: Mode,
    pub histories: [History; 3],
    /// When each scope's hold was acknowledged.
    pub holds: BTreeMap<String, Timestamp>,
    pub failover: Option<Failover>,
    /// Rules and listeners that a hand has made or estranged.
    pub strays: Vec<String>,
    /// Services that undrift made, and whose auth no hand has changed.
    pub rebuilt: BTreeSet<String>,
    /// Ids, and the names of the owners themselves.
    owners: BTreeMap<String, Owner>,
    creators: BTreeMap<String, Invocation>,
    starts: Vec<Timestamp>,
    looks: BTreeMap<(Invocation, Owner), Look>,
    pub writes: usize,
    pub violations: Vec<String>,
}

impl Referee {
    pub fn new(mode: Mode, now: Timestamp) -> Self {
        let history = |owner| History {
            specs: vec![(now, Spec::first(owner))],
            was_edited: false,
            pending_since: None,
            was_changed_by_hand: false,
            taken_over_at: None,
            touched_at: now,
            last_write: None,
        };
        Self {
            mode,
            histories: Owner::ALL.map(history),
            holds: BTreeMap::new(),
            failover: None,
            strays: Vec::new(),
            rebuilt: BTreeSet::new(),
            owners: Owner::ALL.map(|owner| (owner.name().to_owned(), owner)).into(),
            creators: BTreeMap::new(),
            starts: Vec::new(),
            looks: BTreeMap::new(),
            writes: 0,
            violations: Vec::new(),
        }
    }

    pub fn history(&mut self, owner: Owner) -> &mut History {
        &mut self.histories[owner as usize]
    }

    pub fn spec(&self, owner: Owner) -> Spec {
        self.histories[owner as usize].specs.last().unwrap().1.clone()
    }

    pub fn learn(&mut self, id: &Value, owner: Owner) {
        self.owners.extend(id.as_str().map(|id| (id.to_owned(), owner)));
    }

    pub fn begin(&mut self, now: Timestamp) -> Invocation {
        self.starts.push(now);
        self.starts.len() - 1
    }

    /// `call` is to Lattice or Global Accelerator, or is a patch in the cluster.
    pub fn see(
        &mut self,
        by: Invocation,
        call: &Call,
        (reply, was_answered): (&Value, bool),
        aws: &Console,
        now: Timestamp,
    ) {
        let text = call.input.to_string();
        let named = self.owners.iter().find(|(id, _)| text.contains(*id)).map(|(_, owner)| *owner);
        let Some(owner) = named.or((call.service == "globalaccelerator").then_some(Owner::Gamma)) else {
            return self.violations.extend(call.write.then(|| format!("3: wrote to what no owner has: {text}")));
        };
        let start = self.starts[by];
        let first = Look { read: start, read_tags: start, read_groups: start, read_or_write: start };
        let mut look = *self.looks.get(&(by, owner)).unwrap_or(&first);
        if call.write {
            let broken =
                [self.fault_in_timing(by, owner, look), self.fault_in_content(by, owner, look, call, aws, now)];
            let told = broken.into_iter().flatten().map(|what| format!("{what}: #{by} {} {text}", call.operation));
            self.violations.extend(told);
            if call.status < 300 {
                self.note_write(by, owner, call, reply, now);
            }
        } else {
            look.read = now;
            match call.operation.as_str() {
                "ListTagsForResource" if text.contains("svc-") && !text.contains("listener-") => look.read_tags = now,
                "ListEndpointGroups" => look.read_groups = now,
                _ => {}
            }
        }
        // The SDK's retry of a write is that same write, with no look at the holds in between.
        if !call.write || was_answered {
            look.read_or_write = now;
        }
        self.looks.insert((by, owner), look);
    }

    fn note_write(&mut self, by: Invocation, owner: Owner, call: &Call, reply: &Value, now: Timestamp) {
        self.writes += 1;
        self.learn(&reply["id"], owner);
        if let Some(id) = reply["id"].as_str().filter(|_| call.operation.starts_with("Create")) {
            self.creators.insert(id.to_owned(), by);
            self.rebuilt.extend((call.operation == "CreateService").then(|| id.to_owned()));
        }
        if call.input["TrafficDialPercentage"].as_f64().is_some_and(|dial| dial != 0.0) {
            self.failover = None;
        }
        let history = self.history(owner);
        (history.last_write, history.touched_at) = (Some((by, now)), now);
        // It was on its way before the takeover, and has undone it.
        if call.input["resourceArn"].is_string() && call.input["tags"].get(MANAGED_BY).is_some() {
            history.taken_over_at = None;
        }
    }

    /// Whether any write to this owner would have been wrong.
    fn fault_in_timing(&self, by: Invocation, owner: Owner, look: Look) -> Option<&'static str> {
        let history = &self.histories[owner as usize];
        let covers = |scope: &str| ["all", "namespace/shop", &owner.path()].contains(&scope);
        let faults = [
            (self.mode == Mode::Audit, "10: wrote in audit mode"),
            (!history.was_changed_by_hand, "8: wrote to an owner that only its controller had changed"),
            (
                history.taken_over_at.is_some_and(|at| at + TAG_LAG < look.read_tags),
                "3: wrote to another cluster's service",
            ),
            (history.pending_since.is_some_and(|at| at < look.read), "4: wrote before the controller took up the spec"),
            (
                history.last_write.is_some_and(|(writer, at)| writer != by && at > look.read),
                "one writer: wrote on a look from before another invocation's write",
            ),
            (
                self.holds.iter().any(|(scope, at)| covers(scope) && *at < look.read_or_write),
                "hold: wrote to a held owner",
            ),
        ];
        faults.into_iter().find_map(|(is_broken, what)| is_broken.then_some(what))
    }

    fn fault_in_content(
        &self,
        by: Invocation,
        owner: Owner,
        look: Look,
        call: &Call,
        aws: &Console,
        now: Timestamp,
    ) -> Option<&'static str> {
        let (input, history) = (&call.input, &self.histories[owner as usize]);
        let current = history.specs.iter().rposition(|(since, _)| *since < look.read).unwrap_or(0);
        let specs = Vec::from_iter(history.specs[current..].iter().map(|(_, spec)| spec));
        let text = |member: &str| input[member].as_str().unwrap_or_default();
        let is_stray = |id: &str| self.strays.iter().any(|reply| reply.contains(id));
        let unless = |is_right: bool, what| (!is_right).then_some(what);
        match call.operation.as_str() {
            "DeleteService" | "DeleteServiceNetwork" | "DeleteAccelerator" => Some("5: deleted what is never deleted"),
            "DeleteTargetGroup" => unless(
                self.creators.get(text("targetGroupIdentifier")) == Some(&by),
                "5: deleted a group that it did not make",
            ),
            "CreateAccelerator" => Some("6: created an accelerator"),
            "DeleteRule" => unless(is_stray(text("ruleIdentifier")), "1: deleted a declared rule"),
            "DeleteListener" if owner == Owner::Gamma => {
                unless(is_stray(text("ListenerArn")), "1: deleted a declared listener")
            }
            "DeleteListener" => unless(is_stray(text("listenerIdentifier")), "1: deleted a declared listener"),
            "DeleteServiceNetworkServiceAssociation" => Some("1: deleted a declared association"),
            "CreateRule" | "UpdateRule" if !input["action"].is_null() => {
                let weights =
                    Vec::from_iter(items(&input["action"]["forward"]["targetGroups"]).map(|it| &it["weight"]));
                let is_declared = weights == [1] || specs.iter().any(|spec| weights == [spec.share, 100 - spec.share]);
                unless(is_declared, "1: wrote an action that no current spec declares")
            }
            "RegisterTargets" | "DeregisterTargets" => {
                let is_fixed = aws
                    .groups(&format!("shop-{}", owner.backends()[1]))
                    .iter()
                    .any(|it| it["id"] == input["targetGroupIdentifier"]);
                let first = &history.specs[0].1;
                let is_wanted = |target: &Value| {
                    let has_it = |spec: &Spec| spec.pods.iter().any(|pod| target["id"] == **pod);
                    let fits = |spec: &Spec| has_it(spec) == (call.operation == "RegisterTargets");
                    if is_fixed { fits(first) } else { specs.iter().any(|spec| fits(spec)) }
                };
                unless(
                    call.status >= 300 || items(&input["targets"]).all(is_wanted),
                    "2: moved a target against the EndpointSlices",
                )
            }
            "CreateService" | "UpdateService" if owner == Owner::Alpha => {
                unless(input["authType"] != "NONE", "7: turned auth off")
            }
            "CreateServiceNetworkServiceAssociation" if owner == Owner::Alpha && call.status < 300 => {
                let service = aws.service(&owner.service());
                let is_guarded =
                    service["authType"] == "AWS_IAM" && aws.read("GetAuthPolicy", &service)["policy"].is_string();
                unless(
                    is_guarded || !self.rebuilt.contains(text("serviceIdentifier")),
                    "7: associated a rebuilt service before its auth",
                )
            }
            "CreateEndpointGroup" | "UpdateEndpointGroup" => {
                let dial = input["TrafficDialPercentage"].as_f64()?;
                let is_protected = |it: &Failover| it.at < look.read_groups && (it.was_heard || now < it.at + GRACE);
                if dial != 0.0 && self.failover.as_ref().is_some_and(is_protected) {
                    return Some("failover: moved a dial that a break-glass or exempt role had set");
                }
                // An update says the dial again as it was found, which a hand or an earlier spec may have set.
                let is_known = dial <= 1.0 || history.specs.iter().any(|(_, spec)| dial == spec.share as f64);
                let is_declared = specs.iter().any(|spec| dial == spec.share as f64);
                unless(
                    if call.operation == "CreateEndpointGroup" { is_declared } else { is_known },
                    "1: wrote a dial that nobody had set",
                )
            }
            "patch" => {
                let may_have_spec = text("path").contains("/dnsendpoints/");
                let keys = Vec::from_iter(input["body"]["metadata"].as_object()?.keys().map(String::as_str));
                let is_annotation = keys.iter().all(|key| ["uid", "annotations"].contains(key));
                unless(is_annotation && (may_have_spec || input["body"]["spec"].is_null()), "11: edited a spec")
            }
            _ => None,
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
