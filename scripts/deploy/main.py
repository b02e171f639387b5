"""`make deploy` and `make undeploy`. Every check comes before the first change."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError
from samcli.yamlhelper import parse_yaml_file

import survey
from survey import ACCELERATOR_REGION, Cluster, Controller, Refusal

TEMPLATE = "infra/template.yaml"
BUILT_TEMPLATE = ".aws-sam/build/template.yaml"
RBAC, ENFORCE_RBAC, KARPENTER_RBAC = "infra/rbac.yaml", "infra/rbac-enforce.yaml", "infra/rbac-karpenter.yaml"
CONTROLLER_RBAC = "infra/rbac-controller.yaml"
OURS = "--selector=app.kubernetes.io/name=undrift"
AWS_ERRORS = (BotoCoreError, ClientError)
VARIABLES_BYTES = 4096


@dataclass(frozen=True)
class Request:
    cluster: str
    region: str
    stack: str
    context: str | None
    parameters: dict[str, str]

    @property
    def forwarder(self) -> str:
        return f"{self.stack}-forwarder-{self.region}"


def read_request(variables: Mapping[str, str], region: str | None) -> Request:
    cluster = variables.get("CLUSTER")
    if not cluster:
        raise Refusal("name the EKS cluster, as in `make deploy CLUSTER=prod`")
    if not region:
        raise Refusal("no Region is set; set AWS_REGION to the cluster's")
    pairs = [word.partition("=") for word in shlex.split(variables.get("PARAMETERS", ""))]
    parameters = {name: value for name, _, value in pairs}
    for variable, name in [("CLUSTER", "ClusterName"), ("MODE", "Mode"), ("ARCH", "Architecture")]:
        if variables.get(variable):
            parameters[name] = variables[variable]

    # SAM ignores a parameter that the template does not have.
    declared = parse_yaml_file(TEMPLATE)["Parameters"]
    for name, value in parameters.items():
        if name not in declared:
            raise Refusal(f"the stack has no parameter {name}; write Name=value, with one of {', '.join(declared)}")
        choices = [str(choice) for choice in declared[name].get("AllowedValues", [value])]
        if value not in choices:
            raise Refusal(f"{name} is {value!r}; set it to one of {', '.join(choices)}")
    stack = variables.get("STACK") or f"undrift-{cluster.replace('_', '-')}"
    return Request(cluster, region, stack, variables.get("CONTEXT") or None, parameters)


def check_cluster(name: str, cluster: Cluster, parameters: Mapping[str, str]) -> None:
    if cluster.status not in ("ACTIVE", "UPDATING"):
        raise Refusal(f"the cluster {name} is {cluster.status}; wait until it is ACTIVE")
    if not cluster.takes_access_entries:
        raise Refusal(
            f"the cluster {name} takes no access entries. This switches them on, and cannot be undone:\n"
            f"  aws eks update-cluster-config --name {name} --access-config authenticationMode=API_AND_CONFIG_MAP"
        )
    if not cluster.is_open_to_lambda and not parameters.get("SubnetIds"):
        raise Refusal(
            f"the endpoint of {name} is private or admits only some addresses, so the function has to run in a VPC; "
            "add PARAMETERS='SubnetIds=... SecurityGroupIds=...'"
        )
    if parameters["Mode"] == "enforce" and cluster.minor_version < 30:
        raise Refusal(f"enforce mode needs ValidatingAdmissionPolicy; upgrade {name} to Kubernetes 1.30 or later")


def check_variables_fit(stack: str, parameters: Mapping[str, str]) -> None:
    """Lambda counts the variables as JSON. A limit on each parameter would have to refuse many settings that fit."""
    template = parse_yaml_file(TEMPLATE)
    values = {name: str(it.get("Default", "")) for name, it in template["Parameters"].items()}
    values |= {"AWS::StackName": stack, **parameters}
    # No ARN or name that the stack makes is longer.
    generated = "x" * (len(stack) + 100)

    def value_of(node: dict[str, Any]) -> str:
        match node:
            case {"Ref": name} if name in values:
                return values[name]
            case {"Fn::If": [_, _, given]}:
                return value_of(given) or generated
        return generated

    variables = template["Resources"]["Function"]["Properties"]["Environment"]["Variables"]
    size = len(json.dumps({name: value_of(node) for name, node in variables.items()}, separators=(",", ":")))
    if size > VARIABLES_BYTES:
        raise Refusal(
            f"the settings take up to {size} bytes, and Lambda allows a function's variables {VARIABLES_BYTES}; "
            "shorten BreakGlassRoleArns or AuditStacks, in which * stands for any text"
        )


def controller_roles(controllers: list[Controller], parameters: Mapping[str, str]) -> str:
    """Roles that an earlier deployment had are kept: a person may have given them, and late events still carry them."""
    earlier = [role for role in parameters.get("ControllerRoleArns", "").split(",") if role]
    found = [role for controller in controllers for role in controller.roles]
    lacking = [controller.deployment for controller in controllers if not controller.roles]
    if parameters["Mode"] == "enforce" and (lacking or not found) and set(earlier) <= set(found):
        cause = f"found no IRSA or Pod Identity role for {', '.join(lacking)}" if lacking else "found no controller"
        raise Refusal(
            f"{cause}, and enforce mode would take a controller's writes for hand changes; "
            "name all their roles with PARAMETERS='ControllerRoleArns=ARN,ARN'"
        )
    return ",".join(sorted({*earlier, *found}))


def context_for(request: Request, cluster: Cluster) -> str:
    context = request.context or survey.find_context(cluster.endpoint)
    if context is None:
        raise Refusal(
            f"no kubectl context leads to {cluster.endpoint}; run `aws eks update-kubeconfig --name {request.cluster}`, "
            "or, if you reach it through a tunnel, name the context with CONTEXT=NAME"
        )
    return context


def find_own_stack(session: Session, request: Request) -> survey.Stack | None:
    stack = survey.find_stack(session, request.stack, request.region)
    # One whose creation never began has no parameters.
    if stack and stack.parameters and stack.parameters.get("ClusterName") != request.cluster:
        raise Refusal(f"the stack {request.stack} is not undrift's for {request.cluster}; name another with STACK=NAME")
    return stack


def deploy(session: Session, request: Request) -> None:
    cluster = survey.find_cluster(session, request.cluster)
    if cluster is None:
        raise Refusal(f"there is no EKS cluster {request.cluster} in {request.region}; check the name and AWS_REGION")
    earlier = find_own_stack(session, request)
    # The settings of a stack that never came up may be why it did not.
    kept = earlier.parameters if earlier and not earlier.is_rolled_back else {}
    parameters = {"Mode": "audit", "Architecture": "x86_64"} | kept | request.parameters
    if kept.get("SubnetIds") and not parameters["SubnetIds"]:
        parameters["KeepVpcPermissions"] = "true"
    check_cluster(request.cluster, cluster, parameters)
    context = context_for(request, cluster)
    if not request.parameters.get("ControllerRoleArns"):
        controllers = survey.find_controllers(session, request.cluster, context)
        parameters["ControllerRoleArns"] = controller_roles(controllers, parameters)
    check_variables_fit(request.stack, parameters)
    switch = parameters.get("AcceleratorForwarder", "auto")
    forwards = switch == "true" or (switch == "auto" and survey.has_accelerators(context))
    if parameters.get("CreateTrail") != "true":
        warn_of_missing_trails(session, {request.region, ACCELERATOR_REGION} if forwards else {request.region})
    mode, roles = parameters["Mode"], parameters["ControllerRoleArns"]
    print(f"Deploying {request.stack} in {request.region}, in {mode} mode. The controllers' roles: {roles or 'none'}")

    build(parameters["Architecture"])
    # The function never has a setting without the rights for it.
    wanted = {RBAC: True, ENFORCE_RBAC: mode == "enforce", KARPENTER_RBAC: parameters.get("AuditKarpenter") == "true"}
    for file in [file for file, is_wanted in wanted.items() if is_wanted]:
        run("kubectl", "--context", context, "apply", "--filename", file)
    # The ConfigMaps of kube-system are not the controller's alone, so opening them is left to a person.
    for namespace in sorted(survey.find_gateway_controller_namespaces(context) - {"kube-system"}):
        run("kubectl", "--context", context, "apply", "--namespace", namespace, "--filename", CONTROLLER_RBAC)
    sam_deploy(session, BUILT_TEMPLATE, request.stack, request.region, parameters, "--resolve-s3")
    delete_rbac(context, cluster, *[file for file, is_wanted in wanted.items() if not is_wanted])

    stack = survey.find_stack(session, request.stack, request.region)
    if stack is None:
        raise Refusal(f"the stack {request.stack} is gone; deploy it again")
    if request.region != ACCELERATOR_REGION:
        forwarding = {
            "BusArn": stack.outputs["AcceleratorBusArn"],
            "TrustedRoleArns": ",".join(filter(None, [stack.outputs["RoleArn"], roles])),
            "NotificationEmail": parameters.get("NotificationEmail", ""),
        }
        try:
            # One that is there already has to learn of new roles, even while there is nothing to forward.
            if forwards or (switch == "auto" and has_forwarder(session, request)):
                sam_deploy(session, "infra/forwarder.yaml", request.forwarder, ACCELERATOR_REGION, forwarding)
            elif switch == "false" and has_forwarder(session, request):
                sam_delete(request.forwarder, ACCELERATOR_REGION)
        except (Refusal, *AWS_ERRORS) as error:
            problem = f"could not change the forwarder in {ACCELERATOR_REGION}: {error}"
            if switch == "true":
                raise Refusal(f"undrift is running in {mode} mode, but {problem}") from error
            advice = "Without it an accelerator's repair waits for a tick. AcceleratorForwarder=false does without it"
            warn(f"{problem}\n{advice}" if forwards else problem)
    print(f"undrift is running in {mode} mode, and sweeps within minutes. See {stack.outputs['DashboardUrl']}")


def undeploy(session: Session, request: Request) -> None:
    stack = find_own_stack(session, request)
    cluster = survey.find_cluster(session, request.cluster)
    context = context_for(request, cluster) if cluster else None
    try:
        if survey.find_stack(session, request.forwarder, ACCELERATOR_REGION):
            sam_delete(request.forwarder, ACCELERATOR_REGION)
    except (Refusal, *AWS_ERRORS) as error:
        warn(f"if there is a stack {request.forwarder} in {ACCELERATOR_REGION}, it is left for you to delete: {error}")
    if stack:
        sam_delete(request.stack, request.region)
    if cluster and context:
        delete_rbac(context, cluster, ENFORCE_RBAC, KARPENTER_RBAC, RBAC)
        run("kubectl", "--context", context, "delete", "roles,rolebindings", "--all-namespaces", OURS)
    if stack is None:
        print(f"There was no stack {request.stack} in {request.region}.")
    elif stack.outputs:
        print(f"Kept: the table {stack.outputs['TableName']} and the log group {stack.outputs['LogGroupName']}.")


def has_forwarder(session: Session, request: Request) -> bool:
    """A Region that is closed to us is no news to those who want no forwarder in it."""
    try:
        return survey.find_stack(session, request.forwarder, ACCELERATOR_REGION) is not None
    except AWS_ERRORS:
        return False


def warn_of_missing_trails(session: Session, regions: set[str]) -> None:
    for region in sorted(regions):
        try:
            if not survey.is_trailed(session, region):
                warn(
                    f"no trail logs write events in {region}, so repairs wait for a tick; add PARAMETERS=CreateTrail=true"
                )
        except AWS_ERRORS as error:
            # An organization's trail is often closed to its members.
            warn(f"cannot tell whether a trail logs write events in {region}, which undrift's events need: {error}")


def build(architecture: str) -> None:
    run("sam", "build", "--template-file", TEMPLATE, "--parameter-overrides", f"Architecture={architecture}")


def sam_deploy(
    session: Session, template: str, stack: str, region: str, parameters: Mapping[str, str], *options: str
) -> None:
    earlier = survey.find_stack(session, stack, region)
    if earlier and earlier.is_rolled_back:
        print(f"Deleting {stack} in {region} first, since its creation failed and it cannot be updated.", flush=True)
        # `sam delete` would also remove the uploaded code, which other clusters' stacks share.
        cloudformation = session.client("cloudformation", region)
        cloudformation.delete_stack(StackName=stack)
        cloudformation.get_waiter("stack_delete_complete").wait(StackName=stack)
    overrides = [f'{name}="{value}"' for name, value in parameters.items()]
    run(
        *("sam", "deploy", "--template-file", template, "--stack-name", stack, "--region", region, *options),
        *("--capabilities", "CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND", "--no-fail-on-empty-changeset"),
        *("--parameter-overrides", *overrides),
    )


def sam_delete(stack: str, region: str) -> None:
    run("sam", "delete", "--no-prompts", "--stack-name", stack, "--region", region)


def delete_rbac(context: str, cluster: Cluster, *files: str) -> None:
    # An older cluster knows no admission policy, and has never had enforce mode.
    for file in [file for file in files if file != ENFORCE_RBAC or cluster.minor_version >= 30]:
        run("kubectl", "--context", context, "delete", "--ignore-not-found", OURS, "--filename", file)


def run(*command: str) -> None:
    print("+", shlex.join(command), flush=True)
    if subprocess.run(command, check=False).returncode != 0:
        raise Refusal(f"`{shlex.join(command)}` failed, as it says above. It is safe to run this again")


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def main(action: str, variables: Mapping[str, str], session: Session) -> None:
    needed = {"build": ["cargo"], "deploy": ["cargo", "kubectl"], "undeploy": ["kubectl"]}[action]
    for program in needed:
        if shutil.which(program) is None:
            raise Refusal(f"{program} is not on the PATH; install it")
    if action == "build":
        build(variables.get("ARCH") or "x86_64")
    else:
        {"deploy": deploy, "undeploy": undeploy}[action](session, read_request(variables, session.region_name))


if __name__ == "__main__":
    try:
        # Of the two, boto3 reads only AWS_DEFAULT_REGION.
        main(sys.argv[1], os.environ, Session(region_name=os.environ.get("AWS_REGION")))
    except Refusal as refusal:
        sys.exit(f"error: {refusal}")
    except AWS_ERRORS as failure:
        sys.exit(
            f"error: {failure}\nCheck your AWS credentials and AWS_PROFILE; docs/install.md lists the rights needed."
        )
