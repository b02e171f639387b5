"""What `make dist` assembles, from stand-ins for the binaries. distribution.rs runs it."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import zipfile
from pathlib import Path
from typing import Any

from boto3 import Session
from nested import Template, inline
from samcli.yamlhelper import parse_yaml_file, yaml_parse
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

ZIP = "undrift-lambda-1.2.3-x86_64.zip"
NO_VALUE = object()
PSEUDO_PARAMETERS = {
    "AWS::AccountId": "111122223333",
    "AWS::NoValue": NO_VALUE,
    "AWS::Partition": "aws",
    "AWS::Region": "eu-west-1",
    "AWS::StackId": "arn:aws:cloudformation:eu-west-1:111122223333:stack/un--drift/id",
    "AWS::StackName": "un--drift",
}
FEWEST = {"ClusterName": "prod", "CodeBucket": "code"}
MOST = FEWEST | {
    "AdditionalClusters": "blue:enforce,,red",
    "Architecture": "arm64",
    "ControllerRoleArns": "arn:aws:iam::111122223333:role/controller",
    "CreateTrail": "true",
    "FullSweepMinutes": "600",
    "MaxSweepAgeSeconds": "7200",
    "MemoryMegabytes": "512",
    "Mode": "enforce",
    "NotificationEmail": "platform@example.com",
    "NotificationTopicArn": "arn:aws:sns:eu-west-1:111122223333:ours",
    "SweepIntervalMinutes": "60",
}

scratch = tempfile.TemporaryDirectory()
dist = Path(scratch.name) / "dist"


def setUpModule() -> None:
    unittest.addModuleCleanup(scratch.cleanup)
    programs = [Path(scratch.name) / name for name in ["undrift", "undrift-lambda", "undrift-sandbox"]]
    for program, machine in zip(programs, [b"\x3e\x00", b"\xb7\x00", b""], strict=True):
        program.write_bytes(b"\x7fELF".ljust(18) + machine)
    script = Path("scripts/distribution/assemble.py").absolute()
    options = [f"--output={dist}", "--version=1.2.3", f"--programs={scratch.name}", "--platform=any"]
    run(sys.executable, "-B", script, *options, "--bootstraps", *programs[:2])


def run(*command: str | Path, **variables: str) -> None:
    environment = os.environ | variables
    done = subprocess.run(command, check=False, env=environment, cwd=scratch.name, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def tool(name: str) -> Path:
    return Path(sys.executable).with_name(name)


class Stack:
    """What CloudFormation would make of a template and of those that it nests. A resource's value is its name."""

    def __init__(self, template: Template, given: dict[str, Any], children: dict[str, Template], path: str = ""):
        self.template, self.children, self.path = template, children, path
        defaults = {name: str(it["Default"]) for name, it in template["Parameters"].items() if "Default" in it}
        self.values = PSEUDO_PARAMETERS | defaults | given
        if path:
            self.values |= {"AWS::StackName": path, "AWS::StackId": path}

    def child(self, name: str) -> "Stack":
        given = self.evaluate(self.template["Resources"][name]["Properties"]["Parameters"])
        return Stack(self.children[name], given, {}, name)

    def exists(self, item: dict[str, Any]) -> bool:
        return "Condition" not in item or self.evaluate({"Condition": item["Condition"]})

    def resources(self) -> dict[str, Any]:
        made: dict[str, Any] = {}
        for name, resource in self.template["Resources"].items():
            if self.exists(resource) and name in self.children:
                made |= self.child(name).resources()
            elif self.exists(resource):
                needs = resource.get("DependsOn", [])
                needs = [self.path + it for it in ([needs] if isinstance(needs, str) else needs)]
                made[self.path + name] = self.evaluate(resource | {"Condition": None, "DependsOn": needs})
        return made

    def outputs(self) -> dict[str, Any]:
        return {name: self.evaluate(it["Value"]) for name, it in self.template["Outputs"].items() if self.exists(it)}

    def look_up(self, name: str) -> Any:
        resource, _, attribute = name.partition(".")
        if resource in self.children:
            return self.child(resource).outputs()[attribute.removeprefix("Outputs.")]
        return f"<{self.path}{name}>" if resource in self.template["Resources"] else self.values[name]

    def evaluate(self, node: Any) -> Any:
        match node:
            case list():
                return [it for it in map(self.evaluate, node) if it is not NO_VALUE]
            case {"Fn::If": [condition, then, otherwise]}:
                return self.evaluate(then if self.evaluate({"Condition": condition}) else otherwise)
            case dict():
                return self.call({key: self.evaluate(value) for key, value in node.items()})
        return node

    def call(self, node: dict[str, Any]) -> Any:
        match node:
            case {"Ref": name}:
                return self.look_up(name)
            case {"Fn::GetAtt": parts}:
                return self.look_up(".".join(parts))
            case {"Fn::Sub": str(text)}:
                return self.call({"Fn::Sub": [text, {}]})
            case {"Fn::Sub": [text, own]}:
                return re.sub(r"\$\{([^!].*?)\}", lambda it: own[it[1]] if it[1] in own else self.look_up(it[1]), text)
            case {"Fn::Join": [separator, items]}:
                return separator.join(items)
            case {"Fn::Split": [separator, text]}:
                return text.split(separator)
            case {"Fn::Select": [index, items]}:
                return items[int(index)]
            case {"Condition": str(name)}:
                return self.evaluate(self.template["Conditions"][name])
            case {"Fn::Equals": [left, right]}:
                return left == right
            case {"Fn::Not": [value]}:
                return not value
            case {"Fn::And": values}:
                return all(values)
            case {"Fn::Or": values}:
                return any(values)
        assert not any(key.startswith("Fn::") for key in node), f"teach this test {node}"
        return {key: value for key, value in node.items() if value is not NO_VALUE}


class Templates(unittest.TestCase):
    maxDiff = None

    def assert_same(self, flat: Stack, nested: Stack) -> None:
        ours, theirs = flat.resources(), nested.resources()
        self.assertEqual(ours.keys(), theirs.keys())
        for name in theirs:
            self.assertEqual(ours[name], theirs[name], name)
        self.assertEqual(flat.outputs(), nested.outputs())

    def test_cfn_lint_passes_them(self) -> None:
        run(tool("cfn-lint"), dist / "cloudformation.yaml", dist / "sam-x86_64.yaml", dist / "sam-arm64.yaml")

    def test_the_plain_ones_need_no_transform_and_no_other_file(self) -> None:
        for name in ["cloudformation.yaml", "forwarder.yaml"]:
            self.assertNotRegex((dist / name).read_text(), "Transform|AWS::Serverless|AWS::CloudFormation::Stack")
        self.assertLess((dist / "forwarder.yaml").stat().st_size, 51_200, "the examples pass it as a body")

    def test_the_plain_one_makes_what_sam_makes_of_the_source(self) -> None:
        elsewhere = {"CodeBucketPerRegion": "true", "CodeKey": "any.zip"}
        for parameters, code in [
            (FEWEST, f"code/{ZIP}"),
            (MOST, "code/undrift-lambda-1.2.3-arm64.zip"),
            (FEWEST | elsewhere, "code-eu-west-1/any.zip"),
        ]:
            source, children = parse_yaml_file("infra/template.yaml"), {}
            source["Resources"]["Function"]["Properties"]["CodeUri"] = f"s3://{code}"
            del source["Resources"]["Function"]["Metadata"]
            for name, resource in source["Resources"].items():
                if file := resource.get("Properties", {}).get("Location"):
                    children[name] = parse_yaml_file(f"infra/{file}")
                    resource["Properties"]["Location"] = f"https://code.s3.amazonaws.com/{file}"
            translator = Translator(None, Parser(), boto_session=Session(region_name="eu-west-1"))
            nested = Stack(translator.translate(source, dict(parameters)), parameters, children)
            flat = Stack(parse_yaml_file(str(dist / "cloudformation.yaml")), parameters, {})
            self.assert_same(flat, nested)
            self.assertEqual(flat.template["Rules"], nested.template["Rules"])
            for name, parameter in nested.template["Parameters"].items():
                self.assertEqual(flat.template["Parameters"][name], parameter)

    def test_conditions_defaults_and_equal_names_survive_inlining(self) -> None:
        parent = yaml_parse("""
            Parameters: {A: {}, B: {}}
            Conditions: {Set: !Equals [!Ref A, "1"], Wanted: !Equals [!Ref B, "1"]}
            Resources:
              It: {Properties: {Name: !Sub "${Child.Outputs.Name}!"}}
              Child:
                Condition: Wanted
                Properties: {Parameters: {A: !Ref B, B: !Ref A, Flag: !If [Set, "y", "n"], Other: !GetAtt It.Arn}}
            Outputs: {}
        """)
        child = yaml_parse("""
            Parameters: {A: {}, B: {}, Flag: {}, Other: {}, Unset: {Default: ""}}
            Conditions: {Set: !Equals [!Ref Flag, "n"], Clear: !And [!Not [!Condition Set], !Equals [!Ref Flag, "y"]]}
            Resources:
              It: {Properties: {Name: !Sub "${A} ${B} ${Flag} ${Other} ${Unset} ${!A}", Size: !If [Set, 1, !Ref Unset]}}
              Maybe: {Condition: Clear, DependsOn: It, Properties: {Name: !Sub ["${A} ${It}", {A: !GetAtt It.Arn}]}}
            Outputs: {Name: {Value: !Sub "${It.Arn} ${A}"}}
        """)
        for given in [{"A": a, "B": b} for a in "01" for b in "01"]:
            self.assert_same(Stack(inline(parent, "Child", child), given, {}), Stack(parent, given, {"Child": child}))


class Files(unittest.TestCase):
    def start_moto(self) -> str:
        with socket.create_server(("127.0.0.1", 0)) as free:
            host, port = free.getsockname()
        command = [os.environ["UNDRIFT_PYTHON"], "-m", "moto.server", "-H", host, "-p", str(port)]
        moto = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(moto.wait)
        self.addCleanup(moto.kill)
        while moto.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((host, port)) == 0:
                    return f"http://{host}:{port}"
            time.sleep(0.1)
        self.fail("moto did not start")

    def test_sam_uploads_the_zip_as_it_is_with_no_build(self) -> None:
        url = self.start_moto()
        s3 = Session(region_name="us-east-1").client("s3", endpoint_url=url)
        s3.create_bucket(Bucket="code")
        options = ["--template-file", str(dist / "sam-x86_64.yaml"), "--s3-bucket", "code", "--region", "us-east-1"]
        run(tool("sam"), "package", *options, "--output-template-file", "packaged.yaml", AWS_ENDPOINT_URL=url)
        resources = parse_yaml_file(f"{scratch.name}/packaged.yaml")["Resources"]
        key = resources["Function"]["Properties"]["CodeUri"].removeprefix("s3://code/")
        self.assertEqual(s3.get_object(Bucket="code", Key=key)["Body"].read(), (dist / ZIP).read_bytes())
        self.assertIn("/code/", resources["Monitoring"]["Properties"]["Location"])

    def test_each_zip_holds_its_own_bootstrap_which_anyone_may_run(self) -> None:
        for architecture, machine in [("x86_64", b"\x3e\x00"), ("arm64", b"\xb7\x00")]:
            with zipfile.ZipFile(dist / f"undrift-lambda-1.2.3-{architecture}.zip") as archive:
                self.assertEqual(archive.read("bootstrap")[18:], machine)
                self.assertEqual(archive.getinfo("bootstrap").external_attr >> 16, 0o100755)

    def test_the_examples_use_only_parameters_and_outputs_that_exist(self) -> None:
        made = [parse_yaml_file(str(dist / name)) for name in ["cloudformation.yaml", "forwarder.yaml"]]
        known = {name for template in made for name in [*template["Parameters"], *template["Outputs"]]}
        for file, pattern in [
            ("stackset.template", r"ParameterKey: (\w+)"),
            ("main.tf", r"(?:^ +|outputs\.)([A-Z]\w+)"),
        ]:
            used = set(re.findall(pattern, Path("examples/deploy", file).read_text(), re.MULTILINE))
            self.assertIn("CodeBucket", used)
            self.assertEqual(used - known, set())


if __name__ == "__main__":
    unittest.main()
