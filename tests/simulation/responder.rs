//! An on-call engineer who moves traffic away from one backend, and does so again each time that undrift reverts it.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;
use serde_json::Value;
use tokio::time::sleep;

use super::{
    estate::{Finder, Owner},
    resources::items,
    run::Run,
    script::{pick, send},
    traffic::REACTION_TIME,
};

impl Run {
    /// The backend may be unhealthy before the first move, become so later, or stay healthy.
    pub async fn respond(self: Rc<Self>, owner: Owner, mut rng: Rng) {
        let unhealthy_from_round = rng.u8(..6);
        for round in 0..rng.u8(3..6) {
            if round == unhealthy_from_round {
                self.make_backend_unhealthy(owner);
            }
            let has_come_back = !self.is_failed_over(owner);
            sleep(if round == 0 { Duration::ZERO } else { REACTION_TIME }).await;
            if has_come_back && self.world.is_ours(owner) {
                self.world.state().count(if round == 0 { "responder: a failover" } else { "responder: a repeat" });
                self.move_traffic(owner).into_iter().for_each(|event| send(&self, event, &mut rng));
            }
            sleep(Duration::from_secs(pick(&mut rng, &[2, 2, 10, 70, 400]))).await;
        }
    }

    pub fn restore_health(&self) {
        self.world.state().unhealthy_ids.drain(..).for_each(|id| self.world.sandbox.aws.set_unhealthy(&id, false));
    }

    fn make_backend_unhealthy(&self, owner: Owner) {
        let find = Finder(&self.world.operator, owner);
        let id = match owner {
            Owner::Gamma => find.endpoint_group().map(|group| group["EndpointDescriptions"][0]["EndpointId"].clone()),
            Owner::Alpha | Owner::Beta => find.group(1).map(|group| group["id"].clone()),
        };
        if let Some(Value::String(id)) = id {
            self.world.sandbox.aws.set_unhealthy(&id, true);
            self.world.state().unhealthy_ids.push(id);
            self.world.state().count("responder: a dead side");
            self.world.note(format!("{}: the side that the responder leaves is unhealthy", owner.name()));
        }
    }

    fn is_failed_over(&self, owner: Owner) -> bool {
        let find = Finder(&self.world.operator, owner);
        let is_shut = |rule: Value| items(&rule["action"]["forward"]["targetGroups"]).any(|it| it["weight"] == 0);
        match owner {
            Owner::Gamma => find.endpoint_group().is_some_and(|group| group["TrafficDialPercentage"] == 0.0),
            Owner::Alpha | Owner::Beta => find.split_rule().is_some_and(is_shut),
        }
    }

    fn move_traffic(&self, owner: Owner) -> Vec<Value> {
        let find = Finder(&self.world.operator, owner);
        match owner {
            Owner::Gamma => self.fail_over(),
            Owner::Alpha | Owner::Beta => self.by_hand(owner, "failed over", || {
                _ = find
                    .split_rule()
                    .zip(find.split(100))
                    .map(|(rule, split)| find.0.try_edit("UpdateRule", &rule, split));
            }),
        }
    }
}
