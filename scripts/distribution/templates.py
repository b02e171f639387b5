"""The templates that need no build, made from those in infra/."""

from copy import deepcopy
from pathlib import Path

from boto3 import Session
from samcli.yamlhelper import parse_yaml_file
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

from nested import Template, inline

INFRA = Path(__file__).parents[2] / "infra"

CODE_PARAMETERS = {
    "CodeBucket": {
        "Type": "String",
        "Description": "The S3 bucket that holds the function's zip. Lambda takes code only from its own Region.",
        "AllowedPattern": "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]",
        "ConstraintDescription": "must be the name of a bucket, not its ARN or URL",
    },
    "CodeBucketPerRegion": {
        "Type": "String",
        "Description": "Whether a dash and the Region follow CodeBucket in the bucket's name, as a StackSet needs.",
        "AllowedValues": ["true", "false"],
        "Default": "false",
    },
    "CodeKey": {
        "Type": "String",
        "Description": "The zip's key. If empty, it is the name of this release's zip for the Architecture.",
        "Default": "",
    },
}
CODE_CONDITIONS = {
    "HasCodeBucketPerRegion": {"Fn::Equals": [{"Ref": "CodeBucketPerRegion"}, "true"]},
    "HasStandardCodeKey": {"Fn::Equals": [{"Ref": "CodeKey"}, ""]},
}


def read(name: str) -> Template:
    template: Template = parse_yaml_file(str(INFRA / name))
    return template


def zip_name(version: str, architecture: str) -> str:
    return f"undrift-lambda-{version}-{architecture}.zip"


def nested_files(source: Template) -> dict[str, str]:
    """By logical id."""
    stacks = {name: it for name, it in source["Resources"].items() if it["Type"] == "AWS::Serverless::Application"}
    return {name: stack["Properties"]["Location"] for name, stack in stacks.items()}


def with_code(source: Template, location: object) -> Template:
    template = deepcopy(source)
    function = template["Resources"]["Function"]
    function["Properties"]["CodeUri"] = location
    # It tells `sam build` how to compile.
    del function["Metadata"]
    return template


def for_sam(source: Template, version: str, architecture: str) -> Template:
    template = with_code(source, zip_name(version, architecture))
    template["Parameters"]["Architecture"] |= {"AllowedValues": [architecture], "Default": architecture}
    return template


def for_cloudformation(source: Template, version: str) -> Template:
    bucket = ["HasCodeBucketPerRegion", {"Fn::Sub": "${CodeBucket}-${AWS::Region}"}, {"Ref": "CodeBucket"}]
    key = ["HasStandardCodeKey", {"Fn::Sub": zip_name(version, "${Architecture}")}, {"Ref": "CodeKey"}]
    template = with_code(source, {"Bucket": {"Fn::If": bucket}, "Key": {"Fn::If": key}})
    template["Parameters"] |= CODE_PARAMETERS
    template["Conditions"] |= CODE_CONDITIONS
    for stack, file in nested_files(source).items():
        template = inline(template, stack, read(file))
    # It calls nothing, but wants a Region.
    translator = Translator(None, Parser(), boto_session=Session(region_name="us-east-1"))
    plain: Template = translator.translate(template, parameter_values={})
    # They go nowhere, but it warns if they are left.
    translator.metrics.publish()
    return plain
