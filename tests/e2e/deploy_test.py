"""Runs the deploy script with the real `undrift` and kubectl on two real API servers. `deploy.rs` starts it.

`sam` is a stand-in here, for speed, but SAM's own parser reads its parameters. `sam_account.py` serves the real one.
"""

import contextlib
import os
import sys
import tempfile
import unittest
from collections.abc import Iterator
from unittest import mock

import main
from boto3 import Session
from samcli.cli.types import CfnParameterOverridesType

from account import ACCELERATOR, ROLE, Account, Handler, give_irsa_role, installed, kubectl, serve

CLUSTER = "prod_1"
HOME, FORWARDER = ("us-east-1", "undrift-prod-1"), ("us-west-2", "undrift-prod-1-forwarder-us-east-1")
ALWAYS = ["undrift", "undrift-controller"]
run = main.run


class AccountWithoutSam(Account):
    """Keeps the stacks that `sam` is told to deploy."""

    def __init__(self) -> None:
        super().__init__()
        self.failing: set[tuple[str, str]] = set()

    def make(self, action: str, region: str = "us-east-1", **variables: str) -> str:
        """What it printed. A refusal has that before its own text."""
        Handler.account = self
        variables = {"CLUSTER": CLUSTER, "UNDRIFT": os.environ["UNDRIFT"]} | variables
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


class Deploy(unittest.TestCase):
    def setUp(self) -> None:
        self.account = AccountWithoutSam()
        self.account.make("undeploy", ALL_CLUSTERS="true")
        give_irsa_role(f"{ROLE}lattice", CLUSTER)
        kubectl("apply", "--filename=-", given=ACCELERATOR)

    def assert_refused(self, expected: str, **variables: str) -> None:
        with self.assertRaisesRegex(main.Refusal, f"(?s){expected}"):
            self.account.make("deploy", **variables)
        self.assertEqual((self.account.stacks, installed(CLUSTER)), ({}, []))

    def test_from_audit_to_enforce_and_back_and_out(self) -> None:
        stacks, roles = self.account.stacks, f"{ROLE}balancer,{ROLE}lattice"
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="NotificationEmail='a+b@example.com'"))
        self.assertEqual((stacks[HOME]["Mode"], stacks[HOME]["ControllerRoleArns"]), ("audit", roles))
        forwarding = {"BusArn": "<AcceleratorBusArn>", "TrustedRoleArns": f"<RoleArn>,{roles}"}
        self.assertEqual(stacks[FORWARDER], forwarding | {"NotificationEmail": "a+b@example.com"})
        self.assertEqual(installed(CLUSTER), ALWAYS)

        # An upgrade keeps what it is not told to change.
        for mode in ["enforce", ""]:
            self.account.make("deploy", MODE=mode)
            self.assertEqual((stacks[HOME]["Mode"], stacks[HOME]["NotificationEmail"]), ("enforce", "a+b@example.com"))
            self.assertEqual(installed(CLUSTER), [*ALWAYS, "undrift-enforce"])
        self.account.make("deploy", MODE="audit", PARAMETERS="NotificationEmail=")
        self.assertEqual((stacks[HOME]["NotificationEmail"], installed(CLUSTER)), ("", ALWAYS))

        for switch, roles_of_it in [("true", ["undrift-karpenter"]), ("false", [])]:
            self.account.make("deploy", PARAMETERS=f"AuditKarpenter={switch}")
            self.assertEqual(installed(CLUSTER), [*ALWAYS, *roles_of_it])

        self.account.make("deploy", MODE="enforce", PARAMETERS="AuditKarpenter=true")
        kubectl("-n", "undrift", "create", "configmap", "policy")
        self.assertIn("<TableName>", self.account.make("undeploy"))
        self.assertEqual((stacks, installed(CLUSTER)), ({}, []))
        self.assertIn("policy", kubectl("-n", "undrift", "get", "configmaps"))

    def test_an_added_cluster_has_the_rbac_of_its_own_mode_until_it_leaves(self) -> None:
        self.account.make("undeploy", CLUSTER="blue")
        give_irsa_role(f"{ROLE}blue", "blue")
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
        self.assertEqual((stacks[HOME]["ControllerRoleArns"], installed(CLUSTER)), (roles, enforcing))

        # It gets no second stack, and removing the one that it does not have leaves its RBAC.
        with self.assertRaisesRegex(main.Refusal, "undrift-prod-1 watches it already"):
            self.account.make("deploy", CLUSTER="blue")
        self.assertIn("undrift-prod-1 watches this cluster", self.account.make("undeploy", CLUSTER="blue"))
        self.assertEqual(installed("blue"), ALWAYS)

        with self.assertRaisesRegex(main.Refusal, "watches prod_1, blue; add ALL_CLUSTERS=true"):
            self.account.make("undeploy")
        self.account.make("undeploy", ALL_CLUSTERS="true")
        self.assertEqual((stacks, installed(CLUSTER), installed("blue")), ({}, [], []))

    def test_a_named_context_may_lead_through_a_proxy(self) -> None:
        self.account.clusters["prod_1"]["endpoint"] = "https://127.0.0.1:1"
        self.account.make("deploy", CONTEXT="prod_1")
        self.assertEqual((list(self.account.stacks), installed(CLUSTER)), ([HOME, FORWARDER], ALWAYS))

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
        self.assertEqual((list(self.account.stacks), installed(CLUSTER)), ([HOME], ALWAYS))
        with self.assertRaisesRegex(main.Refusal, "prod_1 in audit mode, but could not"):
            self.account.make("deploy", PARAMETERS="AcceleratorForwarder=true")
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="AcceleratorForwarder=false"))
        kubectl("delete", "--filename=-", given=ACCELERATOR)
        self.assertNotIn("warning", self.account.make("deploy", PARAMETERS="AcceleratorForwarder=auto"))

        self.assertIn(FORWARDER[1], self.account.make("undeploy"))
        self.assertEqual((self.account.stacks, installed(CLUSTER)), ({}, []))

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
    serve({CLUSTER: os.environ["KUBECONFIG"], "blue": os.environ["BLUE"]})
    unittest.main()
