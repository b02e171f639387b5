//! Events of another cluster's controller, which shares our account, VPC and service network.

use serde_json::{Value, json};
use undrift_sandbox::{
    Console,
    aws::{ACCOUNT, Caller, VPC},
};

use crate::{
    calls::Calls,
    estate::Estate,
    settings::Build,
    support::{respond, rule_for, tag_key},
    table::Figure,
};

const OPERATIONS: [&str; 4] =
    ["DeleteTargetGroup", "UpdateRule", "RegisterTargets", "DeleteServiceNetworkServiceAssociation"];

pub async fn measure(build: &Build, routes: usize) -> Vec<Figure> {
    let estate = Estate::of_routes(build, routes.max(OPERATIONS.len())).await;
    let (other, mut figures, mut most) = (estate.console(Caller::OtherController), Vec::new(), 0);
    for (index, operation) in OPERATIONS.into_iter().enumerate() {
        estate.warm_up(index).await;
        // A new route each time, and its earlier events are lost, so that undrift knows none of its ids.
        let route = Route::create(&other, &format!("other-{index}"));
        estate.events.take();
        route.change(&other, operation);
        estate.aws.settle();
        let (mark, events) = (estate.mark(), estate.events.take());
        assert_eq!(events.len(), 1);

        let (calls, _) = Calls::during(&estate, estate.deliver_these(events)).await;
        assert_eq!(estate.writes_since(mark), [""; 0]);
        most = most.max(calls.total());
        figures.push(Figure::new(format!("Another cluster's {operation}: calls"), calls));
    }
    let name = format!("Calls for another cluster's event at {routes} routes, the worst of {}", OPERATIONS.len());
    figures.push(Figure::new(name, most).with_target("5"));
    figures
}

struct Route {
    group: Value,
    rule: Value,
    association: Value,
}

impl Route {
    fn create(aws: &Console, name: &str) -> Self {
        let tags = json!({
            tag_key("ManagedBy"): format!("{ACCOUNT}/other/{VPC}"),
            tag_key("ClusterName"): "other",
            tag_key("RouteName"): name,
            tag_key("RouteNamespace"): "shop",
            tag_key("RouteType"): "http",
        });
        let config = json!({"port": 80, "protocol": "HTTP", "vpcIdentifier": VPC});
        let group =
            json!({"name": format!("k8s-shop-{name}-abcdefghij"), "type": "IP", "config": config, "tags": tags});
        let service = aws.change("CreateService", json!({"name": format!("{name}-shop"), "tags": tags}));
        let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "defaultAction": respond(404)});
        let listener = aws.edit("CreateListener", &service, listener);
        let association = json!({"serviceNetworkIdentifier": aws.network("generated")["id"], "tags": tags});
        Self {
            group: aws.change("CreateTargetGroup", group),
            rule: aws.edit("CreateRule", &listener, rule_for("/", 1)),
            association: aws.edit("CreateServiceNetworkServiceAssociation", &service, association),
        }
    }

    fn change(&self, aws: &Console, operation: &str) {
        let (resource, input) = match operation {
            "DeleteTargetGroup" => (&self.group, json!({})),
            "UpdateRule" => (&self.rule, json!({"action": respond(500)})),
            "RegisterTargets" => (&self.group, json!({"targets": [{"id": "10.200.0.1", "port": 8080}]})),
            _ => (&self.association, json!({})),
        };
        aws.edit(operation, resource, input);
    }
}
