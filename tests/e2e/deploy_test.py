"""Runs the deploy script with the real kubectl on a real API server. `deploy.rs` starts it.

AWS and `sam` are stand-ins, but botocore checks each request and SAM's own parser reads its parameters.
"""

import contextlib
import io
import json
import os
import subprocess
import unittest
from types import SimpleNamespace
from typing import Any
from unittest import mock

import main
import survey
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
        self.cluster: dict[str, Any] = {
            "endpoint": survey.kubectl("config", "view")["clusters"][0]["cluster"]["server"].upper(),
            "status": "ACTIVE",
            "version": "1.34",
            "accessConfig": {"authenticationMode": "API"},
            "resourcesVpcConfig": {"endpointPublicAccess": True, "publicAccessCidrs": ["0.0.0.0/0"]},
        }

    def make(self, action: str, region: str = "us-east-1", **variables: str) -> str:
        session, output = Session(region_name=region), io.StringIO()
        session.events.register("before-parameter-build", lambda params, context, **_: context.update(input=params))
        # The stubs do not know that a handler of this event may answer for the service.
        session.events.register("before-call", self.answer)  # type: ignore[arg-type]
        with (
            mock.patch.object(main, "run", self.run),
            mock.patch("shutil.which", lambda program: program),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            main.main(action, {"CLUSTER": "prod_1"} | variables, session)
        return output.getvalue()

    def answer(self, model: Any, context: dict[str, Any], **_: object) -> tuple[SimpleNamespace, dict[str, Any]]:
        reply = self.reply(model.name, context["input"], context["client_region"])
        return SimpleNamespace(status_code=400 if "Error" in reply else 200), reply

    def reply(self, operation: str, request: dict[str, str], region: str) -> dict[str, Any]:
        if region == self.denied_region:
            return {"Error": {"Code": "AccessDenied", "Message": "explicit deny in a service control policy"}}
        key = (region, request.get("StackName", ""))
        match operation:
            case "DeleteStack":
                del self.stacks[key]
                self.rolled_back.discard(key)
                return {}
            case "DescribeCluster" if request["name"] == "prod_1":
                return {"cluster": self.cluster}
            case "DescribeStacks" if key in self.stacks:
                parameters = self.stacks[key].items()
                outputs = parse_yaml_file(main.TEMPLATE)["Outputs"]
                stack = {
                    "StackStatus": "ROLLBACK_COMPLETE" if key in self.rolled_back else "CREATE_COMPLETE",
                    "Parameters": [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters],
                    "Outputs": [{"OutputKey": key, "OutputValue": f"<{key}>"} for key in outputs],
                }
                return {"Stacks": [stack]}
            case "ListPodIdentityAssociations":
                return {
                    "associations": [{"associationId": it} for it in self.pod_identities if it == request["namespace"]]
                }
            case "DescribePodIdentityAssociation":
                return {"association": {"roleArn": self.pod_identities[request["associationId"]]}}
            case "DescribeTrails":
                return {"trailList": [{"HomeRegion": "eu-west-1", "TrailARN": "trail"}]}
            case "GetEventSelectors":
                return {"EventSelectors": [{"IncludeManagementEvents": True, "ReadWriteType": "All"}]}
            case "GetTrailStatus":
                return {"IsLogging": self.is_logging}
        code = "ValidationError" if operation == "DescribeStacks" else "ResourceNotFoundException"
        return {"Error": {"Code": code, "Message": "It does not exist"}}

    def run(self, *command: str) -> None:
        if command[0] == "kubectl":
            run(*command)
        elif command[1] != "build":
            key = (command[command.index("--region") + 1], command[command.index("--stack-name") + 1])
            if key[0] == self.denied_region or (key in self.rolled_back and command[1] == "deploy"):
                raise survey.Refusal("sam failed")
            if command[1] == "delete":
                del self.stacks[key]
            else:
                overrides = command[command.index("--parameter-overrides") + 1 :]
                self.stacks[key] = CfnParameterOverridesType().convert(overrides, None, None)
                if key in self.failing:
                    self.rolled_back.add(key)
                    raise survey.Refusal("sam failed")


def kubectl(*arguments: str, given: object = None) -> str:
    command = ["kubectl", *arguments]
    return subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, check=True).stdout


def installed() -> list[str]:
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies"
    names = kubectl("get", kinds, "--all-namespaces", "--output=name").split()
    return sorted({name.split("/")[1] for name in names if "undrift" in name})


class Deploy(unittest.TestCase):
    def setUp(self) -> None:
        self.account = Account()
        self.account.make("undeploy")
        self.give_irsa_role(f"{ROLE}lattice")
        kubectl("apply", "--filename=-", given=ACCELERATOR)

    def give_irsa_role(self, role: str) -> None:
        metadata = {"name": "gateway-api-controller", "annotations": {"eks.amazonaws.com/role-arn": role}}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
        kubectl("apply", "-n", GATEWAY_NAMESPACE, "--filename=-", given=account)

    def assert_refused(self, expected: str, **variables: str) -> None:
        with self.assertRaisesRegex(survey.Refusal, expected):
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
        with self.assertRaisesRegex(survey.Refusal, "is running in audit mode, but could not"):
            self.account.make("deploy", PARAMETERS="AcceleratorForwarder=true")
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="AcceleratorForwarder=false"))
        kubectl("delete", "--filename=-", given=ACCELERATOR)
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="AcceleratorForwarder=auto"))

        self.assertIn(FORWARDER[1], self.account.make("undeploy"))
        self.assertEqual((self.account.stacks, installed()), ({}, []))

    def test_a_first_deploy_that_failed_can_be_run_again_without_the_setting_that_broke_it(self) -> None:
        self.account.failing = {HOME}
        with self.assertRaisesRegex(survey.Refusal, "sam failed"):
            self.account.make("deploy", PARAMETERS="CreateTrail=true")
        self.account.failing = {FORWARDER}
        self.assertIn("could not change the forwarder", self.account.make("deploy"))
        self.account.failing = set()
        self.assertEqual(self.account.make("deploy").count("Deleting"), 1)
        self.assertEqual((set(self.account.stacks), self.account.rolled_back), ({HOME, FORWARDER}, set()))
        self.assertNotIn("CreateTrail", self.account.stacks[HOME])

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
        self.assert_refused("4096; shorten BreakGlassRoleArns", PARAMETERS=f"BreakGlassRoleArns={roles(70)}")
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
            with mock.patch.dict(self.account.cluster, {member: value}):
                self.assert_refused(expected, MODE="enforce")

    def test_a_stack_that_is_anothers_is_neither_changed_nor_deleted(self) -> None:
        self.account.stacks[HOME] = {"ClusterName": "prod-1"}
        for action in ["deploy", "undeploy"]:
            with self.assertRaisesRegex(survey.Refusal, "STACK=NAME"):
                self.account.make(action)
        self.assertEqual(self.account.stacks, {HOME: {"ClusterName": "prod-1"}})

    def test_a_stopped_trail_is_a_warning_for_each_region(self) -> None:
        self.account.is_logging = False
        self.assertEqual(self.account.make("deploy").count("CreateTrail=true"), 2)


if __name__ == "__main__":
    # kubectl would keep its cache in the working directory.
    os.environ["KUBECACHEDIR"] = os.path.dirname(os.environ["KUBECONFIG"])
    unittest.main()
