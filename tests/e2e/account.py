"""An AWS account as far as a deploy reads it, on 127.0.0.1. Its EKS clusters are real API servers."""

import json
import os
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

from samcli.yamlhelper import parse_yaml_file

ROLE = "arn:aws:iam::111122223333:role/"
GATEWAY_NAMESPACE = "aws-application-networking-system"
RBAC_KINDS = (
    "clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
)
ACCELERATOR = {
    "apiVersion": "aga.k8s.aws/v1beta1",
    "kind": "GlobalAccelerator",
    "metadata": {"namespace": "default", "name": "web"},
    "spec": {"name": "web"},
}
TEMPLATE = parse_yaml_file("infra/template.yaml")
# The API server of each cluster, by its name in EKS. That is its context's name too.
SERVERS: dict[str, str] = {}


@dataclass
class Request:
    service: str
    region: str
    method: str
    path: str
    query: dict[str, str]
    target: str
    body: bytes


class Account:
    """`stacks` has the parameters of each, by Region and name."""

    def __init__(self) -> None:
        self.stacks: dict[tuple[str, str], dict[str, str]] = {}
        self.pod_identities = {"kube-system": f"{ROLE}balancer"}
        self.is_logging = True
        self.denied_region = ""
        self.rolled_back: set[tuple[str, str]] = set()
        self.clusters: dict[str, dict[str, Any]] = {
            name: {
                "arn": f"arn:aws:eks:us-east-1:111122223333:cluster/{name}",
                "endpoint": server.upper(),
                "certificateAuthority": {"data": ""},
                "status": "ACTIVE",
                "version": "1.34",
                "accessConfig": {"authenticationMode": "API"},
                "resourcesVpcConfig": {"vpcId": "v", "endpointPublicAccess": True, "publicAccessCidrs": ["0.0.0.0/0"]},
            }
            for name, server in SERVERS.items()
        }

    def answer(self, request: Request) -> tuple[int, str]:
        if request.service == "cloudformation":
            return self.cloudformation(request.region, dict(parse_qsl(request.body.decode(), keep_blank_values=True)))
        if request.region == self.denied_region:
            return 403, json.dumps({"__type": "AccessDeniedException"})
        if request.service == "cloudtrail":
            return 200, json.dumps(self.cloudtrail(request.target.split(".")[-1]))
        found = self.eks(request.path.split("/")[1:], request.query)
        return 200 if found else 404, json.dumps(found or {"code": "ResourceNotFoundException"})

    def cloudformation(self, region: str, request: dict[str, str]) -> tuple[int, str]:
        action, name = request["Action"], request.get("StackName")
        keys = [key for key in self.stacks if key[0] == region and name in (None, key[1])]
        if region == self.denied_region:
            return 403, error("AccessDenied", "explicit deny")
        if name and not keys:
            return 400, error("ValidationError", f"Stack with id {name} does not exist")
        stacks = [self.describe(key) for key in keys]
        if action == "DeleteStack":
            del self.stacks[keys[0]]
            self.rolled_back.discard(keys[0])
        return 200, result(action, {"Stacks": stacks})

    def describe(self, key: tuple[str, str]) -> dict[str, Any]:
        defaults = {name: it.get("Default") for name, it in TEMPLATE["Parameters"].items()}
        parameters = (defaults if "ClusterName" in self.stacks[key] else {}) | self.stacks[key]
        return {
            "StackName": key[1],
            "StackId": key[1],
            "StackStatus": "ROLLBACK_COMPLETE" if key in self.rolled_back else "CREATE_COMPLETE",
            "Parameters": [{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()],
            "Outputs": [{"OutputKey": name, "OutputValue": f"<{name}>"} for name in TEMPLATE["Outputs"]],
        }

    def eks(self, path: list[str], query: dict[str, str]) -> dict[str, Any] | None:
        match path:
            case ["clusters", name] if name in self.clusters:
                return {"cluster": self.clusters[name]}
            case ["clusters", _, "pod-identity-associations"]:
                return {
                    "associations": [{"associationId": it} for it in self.pod_identities if it == query["namespace"]]
                }
            case ["clusters", _, "pod-identity-associations", association]:
                return {"association": {"roleArn": self.pod_identities[association]}}
        return None

    def cloudtrail(self, operation: str) -> object:
        return {
            "DescribeTrails": {"trailList": [{"HomeRegion": "eu-west-1", "TrailARN": "trail"}]},
            "GetEventSelectors": {"EventSelectors": [{"IncludeManagementEvents": True, "ReadWriteType": "All"}]},
            "GetTrailStatus": {"IsLogging": self.is_logging},
        }[operation]


class Handler(BaseHTTPRequestHandler):
    account: Account

    def do_POST(self) -> None:
        body, url = self.rfile.read(int(self.headers["Content-Length"] or 0)), urlsplit(self.path)
        region, service = self.headers["Authorization"].split("/")[2:4]
        query, target = dict(parse_qsl(url.query, keep_blank_values=True)), self.headers["X-Amz-Target"] or ""
        status, reply = self.account.answer(Request(service, region, self.command, url.path, query, target, body))
        self.send_response(status)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_HEAD = do_PUT = do_DELETE = do_POST

    def log_message(self, *_: object) -> None:
        pass


def serve(kubeconfigs: dict[str, str]) -> None:
    """Points this process's variables at `Handler.account`, and at the cluster of each kubeconfig."""
    # kubectl would keep its cache in the working directory.
    os.environ["KUBECACHEDIR"] = os.path.dirname(next(iter(kubeconfigs.values())))
    os.environ["KUBECONFIG"] = join_kubeconfigs(kubeconfigs)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"


def result(action: str, members: object) -> str:
    return xml({f"{action}Response": {f"{action}Result": members}})


def error(code: str, message: str) -> str:
    return xml({"ErrorResponse": {"Error": {"Code": code, "Message": message}}})


def xml(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"<{name}>{xml(member)}</{name}>" for name, member in value.items())
    return "".join(xml({"member": it}) for it in value) if isinstance(value, list) else escape(str(value))


def kubectl(*arguments: str, given: object = None) -> str:
    command = ["kubectl", *arguments]
    return subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, check=True).stdout


def rbac_objects(cluster: str) -> list[str]:
    """undrift's own, as KIND/NAME."""
    names = kubectl("--context", cluster, "get", RBAC_KINDS, "--all-namespaces", "--output=name").split()
    return sorted({f"{name.split('.')[0]}/{name.split('/')[1]}" for name in names if "undrift" in name})


def installed(cluster: str) -> list[str]:
    return sorted({name.split("/")[1] for name in rbac_objects(cluster)})


def join_kubeconfigs(files: dict[str, str]) -> str:
    """The path of one with a context for each cluster. The first is the current one."""
    joined: dict[str, Any] = {"current-context": next(iter(files)), "clusters": [], "users": [], "contexts": []}
    for name, file in files.items():
        config = json.loads(kubectl("--kubeconfig", file, "config", "view", "--raw", "--output=json"))
        SERVERS[name] = config["clusters"][0]["cluster"]["server"]
        joined["clusters"].append(config["clusters"][0] | {"name": name})
        joined["users"].append(config["users"][0] | {"name": name})
        joined["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    with open(path := f"{file}-joined", "w") as output:
        json.dump({"apiVersion": "v1", "kind": "Config"} | joined, output)
    return path


def give_irsa_role(role: str, cluster: str) -> None:
    metadata = {"name": "gateway-api-controller", "annotations": {"eks.amazonaws.com/role-arn": role}}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    kubectl("--context", cluster, "apply", "-n", GATEWAY_NAMESPACE, "--filename=-", given=account)
