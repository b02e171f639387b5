//! Finds an order in which AWS accepts every write, by simulating the writes on a [`Layout`].
//!
//! When ports block every remaining write (a goal), interim steps free some. Those that disrupt the least traffic are
//! tried first.

use undrift_core::domain::Planned;

use super::layout::Layout;
use crate::{
    live::Group,
    model::Ports,
    step::{GroupEdit, ListenerEdit, Step},
};

const MAX_RANGES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Removals {
    /// There is no room for another listener.
    OneListenerFirst,
    Last,
    /// A declared resource whose traffic they may be serving is not restored yet.
    OnlyIfInTheWay,
}

/// A goal that cannot be reached is dropped with its interim steps, so that no listener is left half-changed.
pub fn arrange(
    start: &Layout,
    mut goals: Vec<Planned<Step>>,
    removals: &[Planned<Step>],
    mut timing: Removals,
) -> Vec<Planned<Step>> {
    loop {
        let (layout, pending) = (start.clone(), goals.clone());
        let mut simulation = Simulation { layout, taken: Vec::new(), pending, removals: removals.to_vec() };
        let is_listener = |removal: &&Planned<Step>| matches!(removal.step, Step::DeleteListener { .. });
        if let Some(removal) = removals.iter().find(is_listener).filter(|_| timing == Removals::OneListenerFirst) {
            simulation.remove(removal.clone());
        }
        while simulation.reach_a_goal() || simulation.take_interim_steps() {}
        if simulation.pending.is_empty() {
            if timing == Removals::Last {
                std::mem::take(&mut simulation.removals).into_iter().for_each(|removal| simulation.remove(removal));
            }
            return simulation.taken;
        }
        timing = Removals::OnlyIfInTheWay;
        goals.retain(|goal| !simulation.pending.iter().any(|unreached| unreached.scopes == goal.scopes));
    }
}

fn sets_overrides_of(group: &str, step: &Step) -> bool {
    matches!(step, Step::UpdateGroup { arn, edit } if arn == group && edit.port_overrides.is_some())
}

struct Simulation {
    layout: Layout,
    taken: Vec<Planned<Step>>,
    pending: Vec<Planned<Step>>,
    removals: Vec<Planned<Step>>,
}

impl Simulation {
    fn reach_a_goal(&mut self) -> bool {
        let Some(index) = self.pending.iter().position(|goal| self.layout.obstacles(&goal.step).is_empty()) else {
            return false;
        };
        let goal = self.pending.remove(index);
        self.take(goal);
        true
    }

    fn take_interim_steps(&mut self) -> bool {
        let mut candidates = (self.pending.iter().map(|goal| (goal, self.without_wrong_overrides(&goal.step))))
            .chain(self.pending.iter().map(|goal| (goal, self.on_interim_ports(&goal.step, false))))
            .chain(self.removals.iter().map(|removal| (removal, self.with_its_groups(&removal.step))))
            .chain(self.pending.iter().map(|goal| (goal, self.on_interim_ports(&goal.step, true))));
        let Some((served, interim_steps)) = candidates.find(|(_, steps)| self.helps(steps)) else { return false };
        let scopes = served.scopes.clone();
        for step in interim_steps {
            // An override that an interim step removes has to be put back, though it is not a drift itself.
            if let Step::UpdateGroup { arn, .. } = &step
                && !self.pending.iter().any(|goal| sets_overrides_of(arn, &goal.step))
                && !self.removals.iter().any(|removal| removal.step == Step::DeleteGroup { arn: arn.clone() })
                && let Some(group) = self.layout.group(arn)
            {
                let step = Step::setting_overrides(arn, group.settings.port_overrides.clone());
                self.pending.push(Planned { step, scopes: scopes.clone() });
            }
            self.take(Planned { step, scopes: scopes.clone() });
        }
        true
    }

    /// Whether AWS would accept these steps, they have not been taken yet, and they remove an obstacle to a goal.
    fn helps(&self, interim_steps: &[Step]) -> bool {
        let mut after = self.layout.clone();
        let is_accepted = interim_steps.iter().all(|step| {
            let is_free = after.obstacles(step).is_empty();
            after.take(step);
            is_free
        });
        let is_new = |step: &Step| !self.taken.iter().any(|earlier| earlier.step == *step);
        let is_nearer = |goal: &Step| !self.layout.obstacles(goal).is_subset(&after.obstacles(goal));
        is_accepted && interim_steps.last().is_some_and(is_new) && self.pending.iter().any(|goal| is_nearer(&goal.step))
    }

    fn without_wrong_overrides(&self, goal: &Step) -> Vec<Step> {
        let Step::UpdateGroup { arn, edit: GroupEdit { port_overrides: Some(wanted), .. } } = goal else {
            return Vec::new();
        };
        Vec::from_iter(self.keeping_overrides(arn, |from, to| wanted.get(&from) == Some(&to)))
    }

    /// Moves a listener to those of its declared ports that are free. With none, as in a swap, it needs a spare port.
    fn on_interim_ports(&self, goal: &Step, may_use_a_spare_port: bool) -> Vec<Step> {
        let Step::UpdateListener { arn, edit: ListenerEdit { ports: Some((protocol, wanted)), .. } } = goal else {
            return Vec::new();
        };
        let taken = self.layout.taken_from(arn, protocol);
        let mut ports = Ports(wanted.without(&taken).0.into_iter().take(MAX_RANGES).collect());
        if ports.0.is_empty() && may_use_a_spare_port {
            let spare = (1..=65535).rev().find(|port| !taken.contains(*port) && !self.is_wanted(*port));
            ports.0.extend(spare.map(|port| (port, port)));
        }
        let Some(listener) = self.layout.listener(arn).filter(|_| !ports.0.is_empty()) else { return Vec::new() };
        let clear = |group: &Group| self.keeping_overrides(&group.arn, |from, _| ports.contains(from));
        let mut steps = Vec::from_iter(listener.groups.iter().filter_map(clear));
        steps.push(Step::setting_ports(arn, protocol, ports));
        steps
    }

    fn is_wanted(&self, port: i32) -> bool {
        self.pending.iter().any(|goal| match &goal.step {
            Step::CreateListener { settings, .. } => settings.port_ranges.contains(port),
            Step::UpdateListener { edit, .. } => edit.ports.iter().any(|(_, ports)| ports.contains(port)),
            Step::CreateGroup { settings, .. } => settings.port_overrides.values().any(|to| *to == port),
            Step::UpdateGroup { edit, .. } => edit.port_overrides.iter().flatten().any(|(_, to)| *to == port),
            _ => false,
        })
    }

    /// `None` if the group has no other overrides.
    fn keeping_overrides(&self, arn: &str, keep: impl Fn(i32, i32) -> bool) -> Option<Step> {
        let current = &self.layout.group(arn)?.settings.port_overrides;
        let mut kept = current.clone();
        kept.retain(|from, to| keep(*from, *to));
        (kept != *current).then(|| Step::setting_overrides(arn, kept))
    }

    fn with_its_groups(&self, removal: &Step) -> Vec<Step> {
        let listener = if let Step::DeleteListener { arn } = removal { self.layout.listener(arn) } else { None };
        let groups = listener.into_iter().flat_map(|listener| &listener.groups);
        groups.map(|group| Step::DeleteGroup { arn: group.arn.clone() }).chain([removal.clone()]).collect()
    }

    fn remove(&mut self, Planned { step, scopes }: Planned<Step>) {
        for step in self.with_its_groups(&step) {
            self.take(Planned { step, scopes: scopes.clone() });
        }
    }

    fn take(&mut self, planned: Planned<Step>) {
        self.layout.take(&planned.step);
        self.removals.retain(|removal| removal.step != planned.step);
        self.taken.push(planned);
    }
}
