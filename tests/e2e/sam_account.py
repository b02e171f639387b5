"""An account for the real `sam deploy` and `sam delete`: change sets and a bucket. No resource is created.

Its arguments are CLUSTER=KUBECONFIG. It answers each line with the variables that lead to it, and with what is deployed.
"""

import hashlib
import io
import json
import os
import re
import sys
import zipfile
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import count, takewhile
from typing import Any
from urllib.parse import urlsplit

from samcli.yamlhelper import yaml_parse

from account import (
    ACCELERATOR,
    RBAC_KINDS,
    ROLE,
    SERVERS,
    Account,
    Handler,
    Request,
    error,
    give_irsa_role,
    kubectl,
    rbac_objects,
    result,
    serve,
    xml,
)

# What `--resolve-s3` has made in an earlier deploy.
SAM_STACK = {
    "StackName": "aws-sam-cli-managed-default",
    "StackStatus": "CREATE_COMPLETE",
    "Tags": [{"Key": "ManagedStackSource", "Value": "AwsSamCli"}],
    "Outputs": [{"OutputKey": "SourceBucket", "OutputValue": "artifacts"}],
}
MAX_TEMPLATE_BODY_BYTES = 51_200
NO_CHANGES = "The submitted information didn't contain changes. Submit different information to create a change set."

Key = tuple[str, str]


class Invalid(Exception):
    """CloudFormation's ValidationError."""


@dataclass
class ChangeSet:
    template: str
    parameters: dict[str, str]


class SamAccount(Account):
    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[str, bytes] = {}
        self.change_sets: dict[Key, ChangeSet] = {}
        self.templates: dict[Key, str] = {}
        self.events: dict[Key, list[dict[str, str]]] = {}

    def answer(self, request: Request) -> tuple[int, str]:
        return self.s3(request) if request.service == "s3" else super().answer(request)

    def s3(self, request: Request) -> tuple[int, str]:
        path, query = request.path, request.query
        match request.method:
            case "POST" if "uploads" in query:
                return 200, xml({"InitiateMultipartUploadResult": {"UploadId": "upload"}})
            case "PUT":
                self.objects[path + (f"#{query['partNumber']:0>5}" if "partNumber" in query else "")] = request.body
                return 200, ""
            case "POST":
                parts = sorted(name for name in self.objects if name.startswith(f"{path}#"))
                self.objects[path] = b"".join(map(self.objects.pop, parts))
                return 200, xml({"CompleteMultipartUploadResult": {"Key": path}})
            case "GET" if "list-type" in query:
                names = (it.removeprefix(f"{path}/") for it in self.objects)
                listed = "".join(xml({"Contents": {"Key": it}}) for it in names if it.startswith(query["prefix"]))
                return 200, f"<ListBucketResult>{listed}</ListBucketResult>"
            case "DELETE":
                self.objects.pop(path, None)
                return 204, ""
        return 200 if path in self.objects else 404, ""

    def cloudformation(self, region: str, request: dict[str, str]) -> tuple[int, str]:
        action, key = request["Action"], (region, request.get("StackName", ""))
        members: dict[str, Any]
        match action:
            case "DescribeStacks" if key[1] == SAM_STACK["StackName"]:
                members = {"Stacks": [SAM_STACK]}
            case "CreateChangeSet":
                try:
                    self.change_sets[key] = self.change_set(key, request)
                except Invalid as problem:
                    return 400, error("ValidationError", str(problem))
                if key not in self.stacks:
                    self.add_event(key, "REVIEW_IN_PROGRESS")
                members = {"Id": request["ChangeSetName"], "StackId": key[1]}
            case "DescribeChangeSet" if self.change_sets[key] == self.deployed(key):
                members = {"Status": "FAILED", "StatusReason": NO_CHANGES}
            case "DescribeChangeSet":
                members = {"Status": "CREATE_COMPLETE", "Changes": []}
            case "ExecuteChangeSet":
                self.execute(key)
                members = {}
            case "DescribeStackEvents":
                members = {"StackEvents": self.events.get(key, [])}
            case "GetTemplate" if key in self.stacks:
                # SAM made the nested templates' URLs from our address, and can parse only those of AWS.
                members = {"TemplateBody": self.templates[key].replace(os.environ["AWS_ENDPOINT_URL"], "s3:/")}
            case "GetTemplateSummary" if key in self.stacks:
                members = {"Parameters": [{"ParameterKey": name} for name in self.stacks[key]]}
            case _:
                return super().cloudformation(region, request)
        return 200, result(action, members)

    def change_set(self, key: Key, request: dict[str, str]) -> ChangeSet:
        """Checks the size, the IAM capability, and each parameter against its allowed values and pattern."""
        if (request["ChangeSetType"] == "UPDATE") != (key in self.stacks):
            raise Invalid(f"{key} cannot take a change set of the type {request['ChangeSetType']}")
        if len(request.get("TemplateBody", "").encode()) > MAX_TEMPLATE_BODY_BYTES:
            raise Invalid("the template is too large to be sent in the request")
        text = request.get("TemplateBody") or self.objects[urlsplit(request["TemplateURL"]).path].decode()
        template, given = yaml_parse(text), {}
        has_roles = any(it["Type"].startswith("AWS::IAM::") for it in template["Resources"].values())
        if has_roles and "CAPABILITY_IAM" not in request.values():
            raise Invalid("Requires capabilities : [CAPABILITY_IAM]")
        members = (f"Parameters.member.{number}" for number in count(1))
        for member in takewhile(lambda it: f"{it}.ParameterKey" in request, members):
            name = request[f"{member}.ParameterKey"]
            is_kept = request.get(f"{member}.UsePreviousValue") == "true"
            given[name] = self.stacks[key][name] if is_kept else request[f"{member}.ParameterValue"]
        return ChangeSet(text, with_defaults(template["Parameters"], given))

    def deployed(self, key: Key) -> ChangeSet | None:
        return ChangeSet(self.templates[key], self.stacks[key]) if key in self.stacks else None

    def add_event(self, key: Key, status: str) -> None:
        now = datetime.now(timezone.utc).isoformat()
        event = {
            "EventId": now,
            "Timestamp": now,
            "ResourceType": "AWS::CloudFormation::Stack",
            "ResourceStatus": status,
        }
        event |= dict.fromkeys(["StackId", "StackName", "LogicalResourceId", "PhysicalResourceId"], key[1])
        self.events.setdefault(key, []).insert(0, event)

    def execute(self, key: Key) -> None:
        self.add_event(key, "UPDATE_COMPLETE" if key in self.stacks else "CREATE_COMPLETE")
        change_set = self.change_sets.pop(key)
        self.templates[key], self.stacks[key] = change_set.template, change_set.parameters

    def describe(self, key: Key) -> dict[str, Any]:
        stack = super().describe(key)
        # The forwarder's parameters take these, and have patterns.
        arns = {
            "RoleArn": f"{ROLE}undrift",
            "AcceleratorBusArn": "arn:aws:events:us-east-1:111122223333:event-bus/undrift",
        }
        for output in stack["Outputs"]:
            output["OutputValue"] = arns.get(output["OutputKey"], output["OutputValue"])
        return stack | {"StackStatus": self.events[key][0]["ResourceStatus"], "EnableTerminationProtection": "false"}

    def bootstrap_digest(self, key: Key) -> str | None:
        """Of the function's code, as the stack's template finds it in the bucket."""
        function = yaml_parse(self.templates[key])["Resources"].get("Function")
        code = function and self.objects[function["Properties"]["CodeUri"].removeprefix("s3:/")]
        return hashlib.sha256(zipfile.ZipFile(io.BytesIO(code)).read("bootstrap")).hexdigest() if code else None


def with_defaults(declared: dict[str, Any], given: dict[str, str]) -> dict[str, str]:
    if unknown := given.keys() - declared.keys():
        raise Invalid(f"Parameters: {sorted(unknown)} do not exist in the template")
    values = {name: str(it["Default"]) for name, it in declared.items() if "Default" in it} | given
    for name, parameter in declared.items():
        if name not in values:
            raise Invalid(f"Parameters: [{name}] must have values")
        for value in values[name].split(",") if parameter["Type"] == "CommaDelimitedList" else [values[name]]:
            is_listed = value in map(str, parameter.get("AllowedValues", [value]))
            if not is_listed or not re.fullmatch(parameter.get("AllowedPattern", ".*"), value):
                raise Invalid(f"Parameter {name} failed to satisfy its constraint: {value!r}")
    return values


def state(account: SamAccount) -> dict[str, Any]:
    with open(".aws-sam/build/Function/bootstrap", "rb") as file:
        built = hashlib.sha256(file.read()).hexdigest()
    return {
        "variables": {name: os.environ[name] for name in ["AWS_ENDPOINT_URL", "KUBECONFIG", "KUBECACHEDIR"]},
        "stacks": {"/".join(key): parameters for key, parameters in account.stacks.items()},
        "stack_events": sum(map(len, account.events.values())),
        "stacks_with_the_build": ["/".join(key) for key in account.stacks if account.bootstrap_digest(key) == built],
        "upload_folders": sorted({os.path.dirname(name) for name in account.objects}),
        "rbac": {cluster: rbac_objects(cluster) for cluster in SERVERS},
    }


if __name__ == "__main__":
    serve(dict(argument.split("=", 1) for argument in sys.argv[1:]))
    for cluster in SERVERS:
        give_irsa_role(f"{ROLE}{cluster}", cluster)
        # The sandbox has applied its own.
        kubectl("--context", cluster, "delete", RBAC_KINDS, "--all-namespaces", "-l", "app.kubernetes.io/name=undrift")
    kubectl("apply", "--filename=-", given=ACCELERATOR)
    Handler.account = sam_account = SamAccount()
    for _ in sys.stdin:
        print(json.dumps(state(sam_account)), flush=True)
