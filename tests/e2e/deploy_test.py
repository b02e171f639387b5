"""Runs the deploy script with the real `undrift` and kubectl on two real API servers. `deploy.rs` starts it.

AWS and `sam` are stand-ins, but SAM's own parser reads its parameters.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from unittest import mock
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

import main
from boto3 import Session
from samcli.cli.types import CfnParameterOverridesType
from samcli.yamlhelper import parse_yaml_file

ROLE = "arn:aws:iam::111122223333:role/"
HOME, FORWARDER = ("us-east-1", "undrift-prod-1"), ("us-west-2", "undrift-prod-1-forwarder-us-east-1")
GATEWAY_NAMESPACE = "aws-application-networking-system"
ALWAYS = ["undrift", "undrift-controller"]
ACCELERATOR = {
    "apiVersion": "aga.k8s.aws/v1beta1",
    "kind": "GlobalAccelerator",
    "metadata": {"namespace": "default", "name": "web"},
    "spec": {"name": "web"},
}
TEMPLATE = parse_yaml_file(main.TEMPLATE)
# The API server of each cluster, by its name in EKS. That is its context's name too.
SERVERS: dict[str, str] = {}
run = main.run


class Account:
    """Answers for AWS, and keeps the stacks that `sam` is told to deploy."""

    def __init__(self) -> None:
        self.stacks: dict[tuple[str, str], dict[str, str]] = {}
        self.pod_identities = {"kube-system": f"{ROLE}balancer"}
        self.is_logging = True
        self.denied_region = ""
        self.failing: set[tuple[str, str]] = set()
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

    def make(self, action: str, region: str = "us-east-1", **variables: str) -> str:
        """What it printed. A refusal has that before its own text."""
        Handler.account = self
        variables = {"CLUSTER": "prod_1", "UNDRIFT": os.environ["UNDRIFT"]} | variables
        refusal = None
        with tempfile.TemporaryFile("w+") as log:
            with mock.patch.object(main, "run", self.run), mock.patch("shutil.which", str), output_in(log.fileno()):
                try:
                    main.main(action, variables, Session(region_name=region))
                except main.Refusal as error:
                    refusal = error
            log.seek(0)
            output = log.read()
        if refusal:
            raise main.Refusal(f"{output}{refusal}")
        return output

    def cloudformation(self, region: str, request: dict[str, str]) -> tuple[int, str]:
        action, name = request["Action"], request.get("StackName")
        keys = [key for key in self.stacks if key[0] == region and name in (None, key[1])]
        if region == self.denied_region:
            return 403, xml({"ErrorResponse": {"Error": {"Code": "AccessDenied", "Message": "explicit deny"}}})
        if name and not keys:
            return 400, xml({"ErrorResponse": {"Error": {"Code": "ValidationError", "Message": "It does not exist"}}})
        stacks = [self.describe(key) for key in keys]
        if action == "DeleteStack":
            del self.stacks[keys[0]]
            self.rolled_back.discard(keys[0])
        return 200, xml({f"{action}Response": {f"{action}Result": {"Stacks": stacks}}})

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

    def run(self, *command: str, check: bool = True) -> bool:
        if command[0] == "kubectl":
            return run(*command, check=check)
        if command[1] != "build":
            key = (command[command.index("--region") + 1], command[command.index("--stack-name") + 1])
            if key[0] == self.denied_region or (key in self.rolled_back and command[1] == "deploy"):
                raise main.Refusal("sam failed")
            if command[1] == "delete":
                del self.stacks[key]
            else:
                overrides = command[command.index("--parameter-overrides") + 1 :]
                self.stacks[key] = CfnParameterOverridesType().convert(overrides, None, None)
                if key in self.failing:
                    self.rolled_back.add(key)
                    raise main.Refusal("sam failed")
        return True


class Handler(BaseHTTPRequestHandler):
    account: Account

    def do_POST(self) -> None:
        body, url = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode(), urlsplit(self.path)
        region, service = self.headers["Authorization"].split("/")[2:4]
        if service == "cloudformation":
            status, reply = self.account.cloudformation(region, dict(parse_qsl(body)))
        elif region == self.account.denied_region:
            status, reply = 403, json.dumps({"__type": "AccessDeniedException"})
        elif service == "cloudtrail":
            status, reply = 200, json.dumps(self.account.cloudtrail(self.headers["X-Amz-Target"].split(".")[-1]))
        else:
            found = self.account.eks(url.path.split("/")[1:], dict(parse_qsl(url.query)))
            status, reply = 200 if found else 404, json.dumps(found or {"code": "ResourceNotFoundException"})
        self.send_response(status)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.encode())

    def do_GET(self) -> None:
        self.do_POST()

    def log_message(self, *_: object) -> None:
        pass


def xml(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"<{name}>{xml(member)}</{name}>" for name, member in value.items())
    return "".join(xml({"member": it}) for it in value) if isinstance(value, list) else escape(str(value))


@contextlib.contextmanager
def output_in(file: int) -> Iterator[None]:
    """That of child processes too."""
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    for stream in saved:
        os.dup2(file, stream)
    try:
        yield
    finally:
        sys.stdout.flush()
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def kubectl(*arguments: str, given: object = None) -> str:
    command = ["kubectl", *arguments]
    return subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, check=True).stdout


def installed(cluster: str = "prod_1") -> list[str]:
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies"
    names = kubectl("--context", cluster, "get", kinds, "--all-namespaces", "--output=name").split()
    return sorted({name.split("/")[1] for name in names if "undrift" in name})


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


class Deploy(unittest.TestCase):
    def setUp(self) -> None:
        self.account = Account()
        self.account.make("undeploy", ALL_CLUSTERS="true")
        self.give_irsa_role(f"{ROLE}lattice")
        kubectl("apply", "--filename=-", given=ACCELERATOR)

    def give_irsa_role(self, role: str, cluster: str = "prod_1") -> None:
        metadata = {"name": "gateway-api-controller", "annotations": {"eks.amazonaws.com/role-arn": role}}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
        kubectl("--context", cluster, "apply", "-n", GATEWAY_NAMESPACE, "--filename=-", given=account)

    def assert_refused(self, expected: str, **variables: str) -> None:
        with self.assertRaisesRegex(main.Refusal, f"(?s){expected}"):
            self.account.make("deploy", **variables)
        self.assertEqual((self.account.stacks, installed()), ({}, []))

    def test_from_audit_to_enforce_and_back_and_out(self) -> None:
        stacks, roles = self.account.stacks, f"{ROLE}balancer,{ROLE}lattice"
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="NotificationEmail='a+b@example.com'"))
        self.assertEqual((stacks[HOME]["Mode"], stacks[HOME]["ControllerRoleArns"]), ("audit", roles))
        forwarding = {"BusArn": "<AcceleratorBusArn>", "TrustedRoleArns": f"<RoleArn>,{roles}"}
        self.assertEqual(stacks[FORWARDER], forwarding | {"NotificationEmail": "a+b@example.com"})
        self.assertEqual(installed(), ALWAYS)

        # An upgrade keeps what it is not told to change.
        for mode in ["enforce", ""]:
            self.account.make("deploy", MODE=mode)
            self.assertEqual((stacks[HOME]["Mode"], stacks[HOME]["NotificationEmail"]), ("enforce", "a+b@example.com"))
            self.assertEqual(installed(), [*ALWAYS, "undrift-enforce"])
        self.account.make("deploy", MODE="audit", PARAMETERS="NotificationEmail=")
        self.assertEqual((stacks[HOME]["NotificationEmail"], installed()), ("", ALWAYS))

        for switch, roles_of_it in [("true", ["undrift-karpenter"]), ("false", [])]:
            self.account.make("deploy", PARAMETERS=f"AuditKarpenter={switch}")
            self.assertEqual(installed(), [*ALWAYS, *roles_of_it])

        self.account.make("deploy", MODE="enforce", PARAMETERS="AuditKarpenter=true")
        kubectl("-n", "undrift", "create", "configmap", "policy")
        self.assertIn("<TableName>", self.account.make("undeploy"))
        self.assertEqual((stacks, installed()), ({}, []))
        self.assertIn("policy", kubectl("-n", "undrift", "get", "configmaps"))

    def test_an_added_cluster_has_the_rbac_of_its_own_mode_until_it_leaves(self) -> None:
        self.account.make("undeploy", CLUSTER="blue")
        self.give_irsa_role(f"{ROLE}blue", "blue")
        stacks, enforcing = self.account.stacks, [*ALWAYS, "undrift-enforce"]
        for given, passed, rbac in [
            (",blue", ",blue", ALWAYS),
            ("blue:enforce", ",blue:enforce", enforcing),
            ("", "", []),
            ("blue", "blue", ALWAYS),
        ]:
            self.account.make("deploy", MODE="enforce", PARAMETERS=f"AdditionalClusters={given}")
            self.assertEqual((stacks[HOME]["AdditionalClusters"], installed("blue")), (passed, rbac))
        roles = f"{ROLE}balancer,{ROLE}blue,{ROLE}lattice"
        self.assertEqual((stacks[HOME]["ControllerRoleArns"], installed()), (roles, enforcing))

        # It gets no second stack, and removing the one that it does not have leaves its RBAC.
        with self.assertRaisesRegex(main.Refusal, "undrift-prod-1 watches it already"):
            self.account.make("deploy", CLUSTER="blue")
        self.assertIn("undrift-prod-1 watches this cluster", self.account.make("undeploy", CLUSTER="blue"))
        self.assertEqual(installed("blue"), ALWAYS)

        with self.assertRaisesRegex(main.Refusal, "watches prod_1, blue; add ALL_CLUSTERS=true"):
            self.account.make("undeploy")
        self.account.make("undeploy", ALL_CLUSTERS="true")
        self.assertEqual((stacks, installed(), installed("blue")), ({}, [], []))

    def test_a_named_context_may_lead_through_a_proxy(self) -> None:
        self.account.clusters["prod_1"]["endpoint"] = "https://127.0.0.1:1"
        self.account.make("deploy", CONTEXT="prod_1")
        self.assertEqual((list(self.account.stacks), installed()), ([HOME, FORWARDER], ALWAYS))

    def test_us_west_2_needs_no_forwarder(self) -> None:
        self.account.make("deploy", region="us-west-2")
        self.assertEqual(list(self.account.stacks), [("us-west-2", "undrift-prod-1")])

    def test_the_forwarder_comes_with_the_first_accelerator_and_follows_its_switch(self) -> None:
        kubectl("delete", "--filename=-", given=ACCELERATOR)
        for parameters, expected in [
            ("", False),
            ("AcceleratorForwarder=true", True),
            ("AcceleratorForwarder=auto", True),
        ]:
            self.account.make("deploy", PARAMETERS=parameters)
            self.assertEqual(FORWARDER in self.account.stacks, expected, parameters)
        self.account.make("deploy", PARAMETERS=f"ControllerRoleArns={ROLE}new")
        self.assertEqual(self.account.stacks[FORWARDER]["TrustedRoleArns"], f"<RoleArn>,{ROLE}new")

        kubectl("apply", "--filename=-", given=ACCELERATOR)
        for parameters, expected in [
            ("AcceleratorForwarder=false", False),
            ("", False),
            ("AcceleratorForwarder=auto", True),
        ]:
            self.account.make("deploy", PARAMETERS=parameters)
            self.assertEqual(FORWARDER in self.account.stacks, expected, parameters)

    def test_a_denied_us_west_2_stops_neither_deploy_nor_undeploy(self) -> None:
        self.account.denied_region = "us-west-2"
        self.assertRegex(self.account.make("deploy"), "(?s)AcceleratorForwarder=false.*undrift is running")
        self.assertEqual((list(self.account.stacks), installed()), ([HOME], ALWAYS))
        with self.assertRaisesRegex(main.Refusal, "prod_1 in audit mode, but could not"):
            self.account.make("deploy", PARAMETERS="AcceleratorForwarder=true")
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="AcceleratorForwarder=false"))
        kubectl("delete", "--filename=-", given=ACCELERATOR)
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="AcceleratorForwarder=auto"))

        self.assertIn(FORWARDER[1], self.account.make("undeploy"))
        self.assertEqual((self.account.stacks, installed()), ({}, []))

    def test_a_first_deploy_that_failed_can_be_run_again_without_the_setting_that_broke_it(self) -> None:
        self.account.failing = {HOME}
        with self.assertRaisesRegex(main.Refusal, "sam failed"):
            self.account.make("deploy", PARAMETERS="CreateTrail=true")
        self.account.failing = {FORWARDER}
        self.assertIn("could not change the forwarder", self.account.make("deploy"))
        self.account.failing = set()
        self.assertEqual(self.account.make("deploy").count("Deleting"), 1)
        self.assertEqual((set(self.account.stacks), self.account.rolled_back), ({HOME, FORWARDER}, set()))
        self.assertEqual(self.account.stacks[HOME]["CreateTrail"], "false")

    def test_a_function_that_leaves_its_vpc_keeps_the_rights_to_clean_up(self) -> None:
        inside, outside = "SubnetIds=subnet-1 SecurityGroupIds=sg-1", "SubnetIds= SecurityGroupIds="
        for parameters, expected in [
            (inside, None),
            (outside, "true"),
            ("", "true"),
            ("KeepVpcPermissions=false", "false"),
        ]:
            self.account.make("deploy", PARAMETERS=parameters)
            self.assertEqual(self.account.stacks[HOME].get("KeepVpcPermissions"), expected, parameters)

    def test_settings_that_overflow_the_variables_together_are_refused(self) -> None:
        def roles(count: int) -> str:
            return ",".join(f"{ROLE}{number:018}" for number in range(count))

        # Each role takes 50 bytes.
        self.assert_refused("4096.*shorten BreakGlassRoleArns", PARAMETERS=f"BreakGlassRoleArns={roles(70)}")
        self.assert_refused("4096", PARAMETERS=f"BreakGlassRoleArns={roles(50)} ControllerRoleArns={roles(20)}")
        self.account.make("deploy", PARAMETERS=f"BreakGlassRoleArns={roles(50)}")
        self.assertEqual(self.account.stacks[HOME]["BreakGlassRoleArns"], roles(50))

    def test_enforce_mode_needs_every_controllers_role(self) -> None:
        self.account.pod_identities.clear()
        self.assert_refused("no IRSA or Pod Identity role for kube-system/aws-load-balancer", MODE="enforce")
        self.account.make("deploy", MODE="enforce", PARAMETERS=f"ControllerRoleArns={ROLE}node,{ROLE}lattice")
        self.account.make("deploy")
        self.assertEqual(self.account.stacks[HOME]["ControllerRoleArns"], f"{ROLE}lattice,{ROLE}node")

    def test_a_missing_prerequisite_is_named_before_anything_changes(self) -> None:
        self.assert_refused("CLUSTER=prod", CLUSTER="")
        self.assert_refused("no EKS cluster other in us-east-1", CLUSTER="other")
        self.assert_refused("one of audit, enforce", MODE="Enforce")
        self.assert_refused("no parameter SweepInterval;.*SweepIntervalMinutes", PARAMETERS="SweepInterval=1")
        for member, value, expected in [
            ("endpoint", "https://127.0.0.1:1", "update-kubeconfig"),
            ("version", "1.29", "1.30 or later"),
            ("resourcesVpcConfig", {"endpointPublicAccess": False}, "SubnetIds"),
            ("accessConfig", {"authenticationMode": "CONFIG_MAP"}, "API_AND_CONFIG_MAP"),
            ("status", "CREATING", "wait until"),
        ]:
            with mock.patch.dict(self.account.clusters["prod_1"], {member: value}):
                self.assert_refused(expected, MODE="enforce")

    def test_a_stack_that_is_anothers_is_neither_changed_nor_deleted(self) -> None:
        self.account.stacks[HOME] = {"ClusterName": "prod-1"}
        for action in ["deploy", "undeploy"]:
            with self.assertRaisesRegex(main.Refusal, "STACK=NAME"):
                self.account.make(action)
        self.assertEqual(self.account.stacks, {HOME: {"ClusterName": "prod-1"}})

    def test_a_stopped_trail_is_a_warning_for_each_region(self) -> None:
        self.account.is_logging = False
        self.assertEqual(self.account.make("deploy").count("start-logging"), 2)


if __name__ == "__main__":
    # kubectl would keep its cache in the working directory.
    os.environ["KUBECACHEDIR"] = os.path.dirname(os.environ["KUBECONFIG"])
    os.environ["KUBECONFIG"] = join_kubeconfigs({"prod_1": os.environ["KUBECONFIG"], "blue": os.environ["BLUE"]})
    aws = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=aws.serve_forever, daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{aws.server_port}"
    unittest.main()
