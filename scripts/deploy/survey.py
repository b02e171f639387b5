"""Reads what a deployment depends on, from AWS and from the cluster. It changes nothing."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from boto3 import Session
from botocore.exceptions import ClientError

ACCELERATOR_REGION = "us-west-2"


@dataclass(frozen=True)
class Profile:
    """A controller is recognized as the function does it: by a label, or by how its image's repository ends."""

    label: tuple[str, str]
    repositories: tuple[str, ...]


GATEWAY_CONTROLLER = Profile(
    ("control-plane", "gateway-api-controller"),
    ("aws-gateway-controller", "aws-gateway-api-controller", "aws-application-networking-k8s"),
)
LOAD_BALANCER_CONTROLLER = Profile(
    ("app.kubernetes.io/name", "aws-load-balancer-controller"), ("aws-load-balancer-controller",)
)


class Refusal(Exception):
    """Its text gives the cause and the remedy."""


@dataclass(frozen=True)
class Cluster:
    endpoint: str
    status: str
    minor_version: int
    takes_access_entries: bool
    is_open_to_lambda: bool


@dataclass(frozen=True)
class Controller:
    """One Deployment of a controller, and the IAM roles of its service account."""

    deployment: str
    roles: list[str]


@dataclass(frozen=True)
class Stack:
    parameters: dict[str, str]
    outputs: dict[str, str]
    # Its creation failed, and it can only be deleted.
    is_rolled_back: bool


def find_cluster(session: Session, name: str) -> Cluster | None:
    eks = session.client("eks")
    try:
        cluster = eks.describe_cluster(name=name)["cluster"]
    except eks.exceptions.ResourceNotFoundException:
        return None
    network = cluster["resourcesVpcConfig"]
    return Cluster(
        endpoint=cluster.get("endpoint", ""),
        status=cluster["status"],
        minor_version=int(cluster["version"].split(".")[1]),
        takes_access_entries=cluster.get("accessConfig", {}).get("authenticationMode", "").startswith("API"),
        is_open_to_lambda=network["endpointPublicAccess"] and "0.0.0.0/0" in network.get("publicAccessCidrs", []),
    )


def find_stack(session: Session, name: str, region: str) -> Stack | None:
    try:
        stack = session.client("cloudformation", region).describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        # The service has no code for this.
        if "does not exist" in error.response["Error"]["Message"]:
            return None
        raise
    return Stack(
        parameters={it["ParameterKey"]: it["ParameterValue"] for it in stack.get("Parameters", [])},
        outputs={it["OutputKey"]: it["OutputValue"] for it in stack.get("Outputs", [])},
        is_rolled_back=stack["StackStatus"] in ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED"),
    )


def is_trailed(session: Session, region: str) -> bool:
    """Whether some trail is logging the Region's write events."""
    for trail in session.client("cloudtrail", region).describe_trails()["trailList"]:
        home = session.client("cloudtrail", trail["HomeRegion"])
        selectors = home.get_event_selectors(TrailName=trail["TrailARN"])
        basic = any(
            it.get("IncludeManagementEvents") and it.get("ReadWriteType") != "ReadOnly"
            for it in selectors.get("EventSelectors", [])
        )
        advanced = any(
            fields.get("eventCategory") == ["Management"] and fields.get("readOnly") != ["true"]
            for selector in selectors.get("AdvancedEventSelectors", [])
            for fields in [{it["Field"]: it.get("Equals") for it in selector["FieldSelectors"]}]
        )
        if (basic or advanced) and home.get_trail_status(Name=trail["TrailARN"])["IsLogging"]:
            return True
    return False


def find_context(endpoint: str) -> str | None:
    """The kubeconfig's context for this endpoint, the current one if that will do."""
    config = kubectl("config", "view")
    servers = {it["name"]: it["cluster"].get("server", "").rstrip("/").lower() for it in config["clusters"] or []}
    names: list[str] = [
        it["name"] for it in config["contexts"] or [] if servers.get(it["context"]["cluster"]) == endpoint.lower()
    ]
    return min(names, key=lambda name: name != config.get("current-context"), default=None)


def find_controllers(session: Session, cluster: str, context: str) -> list[Controller]:
    controllers = []
    for deployment in list_deployments(context):
        if not any(is_controller(deployment, it) for it in [GATEWAY_CONTROLLER, LOAD_BALANCER_CONTROLLER]):
            continue
        namespace = deployment["metadata"]["namespace"]
        account = deployment["spec"]["template"]["spec"].get("serviceAccountName", "default")
        # While a cluster moves from one to the other it has both, and either may be in use.
        roles = irsa_roles(context, namespace, account) + pod_identity_roles(session, cluster, namespace, account)
        controllers.append(Controller(f"{namespace}/{deployment['metadata']['name']}", roles))
    return controllers


def find_gateway_controller_namespaces(context: str) -> set[str]:
    return {it["metadata"]["namespace"] for it in list_deployments(context) if is_controller(it, GATEWAY_CONTROLLER)}


def has_accelerators(context: str) -> bool:
    kind = "globalaccelerators.aga.k8s.aws"
    is_served = kubectl("--context", context, "get", "customresourcedefinition", kind, "--ignore-not-found")
    return bool(is_served and kubectl("--context", context, "get", kind, "--all-namespaces")["items"])


def list_deployments(context: str) -> list[dict[str, Any]]:
    return list(kubectl("--context", context, "get", "deployments", "--all-namespaces")["items"])


def is_controller(deployment: dict[str, Any], profile: Profile) -> bool:
    pod = deployment["spec"]["template"]
    names = [it["image"].split("@")[0].rsplit("/")[-1].split(":")[0] for it in pod["spec"]["containers"]]
    is_labelled = any(profile.label in it["metadata"].get("labels", {}).items() for it in [deployment, pod])
    return is_labelled or any(name.endswith(profile.repositories) for name in names)


def irsa_roles(context: str, namespace: str, account: str) -> list[str]:
    found = kubectl("--context", context, "-n", namespace, "get", "serviceaccount", account, "--ignore-not-found")
    role = found.get("metadata", {}).get("annotations", {}).get("eks.amazonaws.com/role-arn")
    return [role.strip()] if role else []


def pod_identity_roles(session: Session, cluster: str, namespace: str, account: str) -> list[str]:
    eks = session.client("eks")
    listed = eks.list_pod_identity_associations(clusterName=cluster, namespace=namespace, serviceAccount=account)
    roles = []
    for summary in listed["associations"]:
        reply = eks.describe_pod_identity_association(clusterName=cluster, associationId=summary["associationId"])
        # With a target role, that is the one which makes the calls.
        roles.append(reply["association"].get("targetRoleArn") or reply["association"]["roleArn"])
    return roles


def kubectl(*arguments: str) -> dict[str, Any]:
    command = ["kubectl", *arguments, "--output=json", "--request-timeout=30s"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise Refusal(f"`{' '.join(command)}` failed; it needs an admin's access to the cluster:\n{result.stderr}")
    reply: dict[str, Any] = json.loads(result.stdout or "{}")
    return reply
