"""An operator with boto3. Each line of input names something to do, and is answered with one line of JSON.

The argument is a service whose listener on port 80 has two rules or more.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import boto3

PREFIX = "application-networking.k8s.aws/"
BY_HAND = "by-hand"

lattice = boto3.client("vpc-lattice")


def patiently(call: Callable[[], object]) -> None:
    """Lattice refuses to delete a resource while an earlier change to it is under way."""
    deadline = time.monotonic() + 20
    while True:
        try:
            call()
            return
        except lattice.exceptions.ConflictException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def respond(status: int) -> Any:
    return {"fixedResponse": {"statusCode": status}}


def forward(group: str, weight: int) -> Any:
    return {"forward": {"targetGroups": [{"targetGroupIdentifier": group, "weight": weight}]}}


def prefix(path: str) -> Any:
    return {"httpMatch": {"pathMatch": {"match": {"prefix": path}, "caseSensitive": True}}}


def named(items: Any, name: str) -> Any:
    [item] = [item for item in items if item["name"] == name]
    return item


def tags_of(arn: str) -> dict[str, str]:
    return lattice.list_tags_for_resource(resourceArn=arn)["tags"]


class Hand:
    """Made anew for each change, since a repair may have given the resources new ids."""

    def __init__(self, name: str) -> None:
        self.service = named(lattice.list_services()["items"], name)
        self.in_service: dict[str, Any] = {"serviceIdentifier": self.service["id"]}
        [listener] = [it for it in lattice.list_listeners(**self.in_service)["items"] if it["port"] == 80]
        self.in_listener: dict[str, Any] = self.in_service | {"listenerIdentifier": listener["id"]}
        rules = [rule for rule in lattice.list_rules(**self.in_listener)["items"] if not rule["isDefault"]]
        self.rules = sorted(rules, key=lambda rule: rule["priority"])
        self.in_rule: dict[str, Any] = self.in_listener | {"ruleIdentifier": self.rules[0]["id"]}
        share = lattice.get_rule(**self.in_rule)["action"]["forward"]["targetGroups"][0]
        self.group = lattice.get_target_group(targetGroupIdentifier=share["targetGroupIdentifier"])

    def service_deleted(self) -> None:
        self.association_deleted()
        patiently(partial(lattice.delete_service, **self.in_service))

    def listener_deleted(self) -> None:
        lattice.delete_listener(**self.in_listener)

    def listener_added(self) -> None:
        lattice.create_listener(**self.in_service, name=BY_HAND, protocol="HTTP", port=8080, defaultAction=respond(404))

    def default_action_changed(self) -> None:
        lattice.update_listener(**self.in_listener, defaultAction=forward(self.group["id"], 1))

    def match_changed(self) -> None:
        lattice.update_rule(**self.in_rule, match=prefix("/elsewhere"))

    def weights_changed(self) -> None:
        lattice.update_rule(**self.in_rule, action=forward(self.group["id"], 77))

    def priority_changed(self) -> None:
        lattice.update_rule(**self.in_rule, priority=60)

    def rule_deleted(self) -> None:
        lattice.delete_rule(**self.in_rule)

    def rule_added(self) -> None:
        lattice.create_rule(**self.in_listener, name=BY_HAND, priority=50, match=prefix("/admin"), action=respond(404))

    def target_group_deleted(self) -> None:
        for rule in self.rules:
            lattice.update_rule(**self.in_listener, ruleIdentifier=rule["id"], action=respond(404))
        lattice.deregister_targets(targetGroupIdentifier=self.group["id"], targets=self._targets())
        patiently(partial(lattice.delete_target_group, targetGroupIdentifier=self.group["id"]))

    def health_check_changed(self) -> None:
        lattice.update_target_group(
            targetGroupIdentifier=self.group["id"], healthCheck={"enabled": True, "path": "/elsewhere"}
        )

    def target_deregistered(self) -> None:
        lattice.deregister_targets(targetGroupIdentifier=self.group["id"], targets=self._targets()[:1])

    def target_registered(self) -> None:
        lattice.register_targets(targetGroupIdentifier=self.group["id"], targets=[{"id": "10.99.0.7", "port": 8080}])

    def association_deleted(self) -> None:
        for association in lattice.list_service_network_service_associations(**self.in_service)["items"]:
            lattice.delete_service_network_service_association(
                serviceNetworkServiceAssociationIdentifier=association["id"]
            )

    def tag_added(self) -> None:
        lattice.tag_resource(resourceArn=self.service["arn"], tags={"stray": "yes"})

    def tag_changed(self) -> None:
        lattice.tag_resource(resourceArn=self.service["arn"], tags={f"{PREFIX}RouteName": BY_HAND})

    def tag_removed(self) -> None:
        lattice.untag_resource(resourceArn=self.group["arn"], tagKeys=[f"{PREFIX}ManagedBy"])

    def service_added(self) -> str:
        """With the controller's tags, for a route that does not exist."""
        tags = tags_of(self.service["arn"]) | {f"{PREFIX}RouteName": BY_HAND}
        return lattice.create_service(name=f"{BY_HAND}-{tags[f'{PREFIX}RouteNamespace']}", tags=tags)["id"]

    def target_group_added(self) -> str:
        """With the controller's tags, for a backend that no route has."""
        tags = tags_of(self.group["arn"]) | {f"{PREFIX}ServiceName": BY_HAND}
        vpc = self.group["config"]["vpcIdentifier"]
        return lattice.create_target_group(
            name=BY_HAND, type="IP", config={"port": 80, "protocol": "HTTP", "vpcIdentifier": vpc}, tags=tags
        )["id"]

    def association_added(self) -> str:
        network = lattice.create_service_network(name=BY_HAND)["id"]
        association = lattice.create_service_network_service_association(
            **self.in_service, serviceNetworkIdentifier=network
        )
        return association["id"]

    def first_rules_action(self) -> object:
        return lattice.get_rule(**self.in_rule)["action"]

    def sweep(self) -> object:
        reply = boto3.client("lambda").invoke(FunctionName="undrift", Payload=b'{"action": "sweep"}')
        return json.load(reply["Payload"])

    def _targets(self) -> Any:
        targets = lattice.list_targets(targetGroupIdentifier=self.group["id"])["items"]
        return [{"id": it["id"], "port": it["port"]} for it in targets if it["status"] != "DRAINING"]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(getattr(Hand(sys.argv[1]), line.strip())()), flush=True)
