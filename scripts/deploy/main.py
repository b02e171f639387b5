"""`make build`, `make deploy` and `make undeploy`. `undrift preflight` decides; this runs kubectl and SAM."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError

TEMPLATE, BUILT_TEMPLATE = "infra/template.yaml", ".aws-sam/build/template.yaml"
# The profile of `make demo` and `make test`, so that either has paid for the build already.
FROM_SOURCE = ["cargo", "run", "--locked", "--bin", "undrift", "--"]
AWS_ERRORS = (BotoCoreError, ClientError)

# What `undrift preflight --output json` prints.
Plan = dict[str, Any]


class Refusal(Exception):
    """Its text gives the cause and the remedy."""


def preflight(variables: Mapping[str, str], region: str | None, *arguments: str) -> Plan:
    if not variables.get("CLUSTER"):
        raise Refusal("name the EKS cluster, as in `make deploy CLUSTER=prod`")
    if not region:
        raise Refusal("no Region is set; set AWS_REGION to the cluster's")
    program = [variables["UNDRIFT"]] if variables.get("UNDRIFT") else FROM_SOURCE
    require(program[0], "kubectl")
    if program == FROM_SOURCE:
        print(
            "Building the command line, which takes minutes the first time. UNDRIFT=PATH names a ready one.", flush=True
        )
    flags = [f"--{name.lower()}={variables[name]}" for name in ["CLUSTER", "STACK", "CONTEXT"] if variables.get(name)]
    command = [*program, "preflight", "--output=json", f"--region={region}", *flags, *arguments]
    # These may have been set for some other stack.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UNDRIFT_")}
    output = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False).stdout
    if not output:
        raise Refusal("`undrift preflight` failed, as it says above. Nothing was changed")
    plan: Plan = json.loads(output)

    subjects = [(plan["stack"], plan), *[(cluster["name"], cluster) for cluster in plan["clusters"]]]
    for subject, check in [(name, check) for name, it in subjects for check in it["checks"] if check["status"] != "ok"]:
        fix = f"\n  fix: {check['fix']}" if check["fix"] else ""
        level = "warning" if check["status"] == "note" else "error"
        print(f"{level}: {subject}, {check['name']}: {check['text']}{fix}", file=sys.stderr)
    if not plan["ready"]:
        raise Refusal("nothing was changed. Give a parameter as in PARAMETERS='Name=value'")
    return plan


def deploy(session: Session, variables: Mapping[str, str]) -> None:
    named = [
        f"{name}={variables[it]}" for it, name in [("MODE", "Mode"), ("ARCH", "Architecture")] if variables.get(it)
    ]
    plan = preflight(variables, session.region_name, "--", *shlex.split(variables.get("PARAMETERS", "")), *named)
    stack, region, parameters = plan["stack"], plan["region"], plan["parameters"]
    watched = [cluster for cluster in plan["clusters"] if cluster["mode"]]
    if lacking := [cluster["name"] for cluster in watched if not cluster["has_context"]]:
        raise Refusal(f"no kubectl context leads to {', '.join(lacking)}; add one, or name a proxy's with CONTEXT=NAME")
    deployed = find_stack(session, stack, region) or {}
    if any(it["ParameterKey"] == "CodeBucket" for it in deployed.get("Parameters", [])):
        raise Refusal(f"SAM cannot update {stack}, from cloudformation.yaml; see docs/internals/distribution.md")
    if leaving := [cluster["name"] for cluster in plan["clusters"] if not cluster["mode"]]:
        warn(f"{stack} will stop watching {', '.join(leaving)}. AdditionalClusters has to name each cluster that stays")
    modes = ", ".join(f"{cluster['name']} in {cluster['mode']} mode" for cluster in watched)
    print(
        f"Deploying {stack} in {region} for {modes}. The controllers' roles: {parameters['ControllerRoleArns'] or 'none'}"
    )

    build(parameters["Architecture"])
    for cluster in watched:
        for arguments in cluster["rbac"]["apply"]:
            kubectl(arguments)
    # `sam delete` removes a stack's uploads, and another stack of the same build needs its own to roll back.
    sam_deploy(session, BUILT_TEMPLATE, stack, region, parameters, "--resolve-s3", "--s3-prefix", stack)
    delete_rbac(plan)
    outputs = outputs_of(find_stack(session, stack, region))
    if not outputs:
        raise Refusal(f"the stack {stack} is gone; deploy it again")
    try:
        change_forwarder(session, plan, outputs)
    except (Refusal, *AWS_ERRORS) as error:
        problem = f"could not change the forwarder in {plan['forwarder']['region']}: {error}"
        if parameters.get("AcceleratorForwarder") == "true":
            raise Refusal(f"undrift is running for {modes}, but {problem}") from error
        advice = "Without it an accelerator's repair waits for a tick. AcceleratorForwarder=false does without it"
        warn(f"{problem}\n{advice}" if plan["forwarder"]["is_needed"] else problem)
    print(f"undrift is running for {modes}, and sweeps within minutes. See {outputs['DashboardUrl']}")


def undeploy(session: Session, variables: Mapping[str, str]) -> None:
    plan = preflight(variables, session.region_name, "--uninstall")
    names = [cluster["name"] for cluster in plan["clusters"]]
    if len(names) > 1 and variables.get("ALL_CLUSTERS") != "true":
        raise Refusal(f"{plan['stack']} watches {', '.join(names)}; add ALL_CLUSTERS=true to remove it for them all")
    stack = find_stack(session, plan["stack"], plan["region"])
    try:
        change_forwarder(session, plan, {})
    except Refusal as error:
        warn(f"the stack {plan['forwarder']['stack']} is left for you to delete: {error}")
    if stack:
        sam_delete(plan["stack"], plan["region"])
    delete_rbac(plan)
    if stack is None:
        print(f"There was no stack {plan['stack']} in {plan['region']}.")
    elif outputs := outputs_of(stack):
        print(f"Kept: the table {outputs['TableName']} and the log group {outputs['LogGroupName']}.")


def change_forwarder(session: Session, plan: Plan, outputs: Mapping[str, str]) -> None:
    match plan["forwarder"]:
        case {"action": "delete", "stack": stack, "region": region}:
            sam_delete(stack, region)
        case {"action": "deploy", "stack": stack, "region": region}:
            parameters = {
                "BusArn": outputs["AcceleratorBusArn"],
                "TrustedRoleArns": ",".join(
                    filter(None, [outputs["RoleArn"], plan["parameters"]["ControllerRoleArns"]])
                ),
                "NotificationEmail": plan["parameters"].get("NotificationEmail", ""),
            }
            sam_deploy(session, "infra/forwarder.yaml", stack, region, parameters)


def delete_rbac(plan: Plan) -> None:
    """Goes on after a failure, since a second run would no longer know of the clusters that have left."""
    for cluster in plan["clusters"]:
        for arguments in cluster["rbac"]["delete"]:
            if not (cluster["has_context"] and kubectl(arguments, check=False)):
                warn(f"RBAC may be left in {cluster['name']}; in infra/, run there: kubectl {shlex.join(arguments)}")


def find_stack(session: Session, name: str, region: str) -> dict[str, Any] | None:
    try:
        return dict(session.client("cloudformation", region).describe_stacks(StackName=name)["Stacks"][0])
    except ClientError as error:
        # The service has no code for this.
        if "does not exist" in error.response["Error"]["Message"]:
            return None
        raise


def outputs_of(stack: dict[str, Any] | None) -> dict[str, str]:
    return {it["OutputKey"]: it["OutputValue"] for it in (stack or {}).get("Outputs", [])}


def build(architecture: str) -> None:
    require("cargo")
    run("sam", "build", "--template-file", TEMPLATE, "--parameter-overrides", f"Architecture={architecture}")


def sam_deploy(
    session: Session, template: str, stack: str, region: str, parameters: Mapping[str, str], *options: str
) -> None:
    earlier = find_stack(session, stack, region)
    if earlier and earlier["StackStatus"] in ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED"):
        print(f"Deleting {stack} in {region} first, since its creation failed and it cannot be updated.", flush=True)
        # `sam delete` would also remove the uploaded code, which is about to be needed again.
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


def kubectl(arguments: list[str], check: bool = True) -> bool:
    with_folder = [f"infra/{it}" if flag == "-f" else it for flag, it in pairwise(["", *arguments])]
    return run("kubectl", *with_folder, check=check)


def run(*command: str, check: bool = True) -> bool:
    print("+", shlex.join(command), flush=True)
    has_worked = subprocess.run(command, check=False).returncode == 0
    if check and not has_worked:
        raise Refusal(f"`{shlex.join(command)}` failed, as it says above. It is safe to run this again")
    return has_worked


def require(*programs: str) -> None:
    for program in programs:
        if shutil.which(program) is None:
            raise Refusal(f"cannot find the program {program}; install it")


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def main(action: str, variables: Mapping[str, str], session: Session) -> None:
    if action == "build":
        build(variables.get("ARCH") or "x86_64")
    else:
        {"deploy": deploy, "undeploy": undeploy}[action](session, variables)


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
