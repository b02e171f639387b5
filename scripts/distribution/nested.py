"""Moves the resources of nested stacks into their parent. Each name gets its stack's logical id in front."""

import re
from collections.abc import Callable, Mapping
from typing import Any

Template = dict[str, Any]
# From `Name` or `Name.Attribute` to the expression that takes its place, or None to leave it.
Lookup = Callable[[str], Any]

INLINED = {"AWSTemplateFormatVersion", "Description", "Parameters", "Conditions", "Resources", "Outputs"}


def inline(parent: Template, stack: str, child: Template) -> Template:
    if unknown := child.keys() - INLINED:
        raise ValueError(f"the template of {stack} has {', '.join(sorted(unknown))}; move that to its parent")
    resources = dict(parent["Resources"])
    nesting = resources.pop(stack)
    conditions = dict(parent.get("Conditions", {}))
    defaults = {name: it["Default"] for name, it in child.get("Parameters", {}).items() if "Default" in it}
    arguments = defaults | nesting["Properties"].get("Parameters", {})

    def in_parent(name: str) -> Any:
        if name.partition(".")[0] in child["Resources"]:
            return reference(stack + name)
        return None if name.startswith("AWS::") else arguments[name]

    def moved(node: Any) -> Any:
        return replace_references(prefix_conditions(node, stack), in_parent)

    for name, condition in child.get("Conditions", {}).items():
        add(conditions, stack + name, without_ifs(moved(condition)))
    for name, original in child["Resources"].items():
        resource = moved(original)
        if needs := [stack + it for it in dependencies(original)] + dependencies(nesting):
            resource["DependsOn"] = needs
        if "Condition" in original:
            resource["Condition"] = stack + original["Condition"]
        if "Condition" in original and "Condition" in nesting:
            both = {"Fn::And": [{"Condition": nesting["Condition"]}, {"Condition": resource["Condition"]}]}
            resource["Condition"] = f"Creates{stack}{name}"
            add(conditions, resource["Condition"], both)
        elif "Condition" in nesting:
            resource["Condition"] = nesting["Condition"]
        add(resources, stack + name, resource)

    outputs = {f"{stack}.Outputs.{name}": moved(it["Value"]) for name, it in child.get("Outputs", {}).items()}
    merged: Template = replace_references(parent | {"Conditions": conditions, "Resources": resources}, outputs.get)
    return merged


def add(section: dict[str, Any], name: str, value: Any) -> None:
    if name in section:
        raise ValueError(f"the parent already has a {name}; rename one of the two")
    section[name] = value


def dependencies(resource: Mapping[str, Any]) -> list[str]:
    names = resource.get("DependsOn", [])
    return [names] if isinstance(names, str) else list(names)


def reference(name: str) -> dict[str, Any]:
    return {"Fn::GetAtt": name.split(".", 1)} if "." in name else {"Ref": name}


def name_in(node: Any) -> str | None:
    match node:
        case {"Ref": str(name)}:
            return name
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"{resource}.{attribute}"
    return None


def map_children(node: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(node, dict):
        return {key: change(value) for key, value in node.items()}
    return [change(item) for item in node] if isinstance(node, list) else node


def replace_references(node: Any, lookup: Lookup) -> Any:
    if name := name_in(node):
        return node if (replacement := lookup(name)) is None else replacement
    match node:
        case {"Fn::Sub": str(text)}:
            return replace_in_text(text, {}, lookup)
        case {"Fn::Sub": [text, variables]}:
            return replace_in_text(text, replace_references(variables, lookup), lookup)
    return map_children(node, lambda it: replace_references(it, lookup))


def replace_in_text(text: str, own: Mapping[str, Any], lookup: Lookup) -> Any:
    variables = dict(own)

    def placeholder(found: re.Match[str]) -> str:
        replacement = None if found[1] in own else lookup(found[1])
        if replacement is None:
            return found[0]
        if not (name := name_in(replacement)):
            # No logical id has an underscore, so this hides none.
            name = found[1].replace(".", "_") + "_"
            variables[name] = replacement
        return "${" + name + "}"

    text = re.sub(r"\$\{([^!}][^}]*)\}", placeholder, text)
    return {"Fn::Sub": [text, variables] if variables else text}


def prefix_conditions(node: Any, prefix: str) -> Any:
    match node:
        case {"Condition": str(name)} if len(node) == 1:
            return {"Condition": prefix + name}
        case {"Fn::If": [name, *branches]}:
            return {"Fn::If": [prefix + name, *prefix_conditions(branches, prefix)]}
    return map_children(node, lambda it: prefix_conditions(it, prefix))


def without_ifs(condition: Any) -> Any:
    """A parent may choose an argument with Fn::If, which CloudFormation does not allow in a condition."""
    match condition:
        case {"Fn::Equals": [{"Fn::If": [name, str(then), str(otherwise)]}, str(wanted)]} if then != otherwise:
            fails = {"Fn::Not": [{"Condition": name}]}
            # A condition cannot be just another's name.
            return {then: {"Fn::Not": [fails]}, otherwise: fails}[wanted]
        case {"Fn::If": _}:
            raise ValueError(f"a nested condition depends on {condition}; let it choose between two plain strings")
    return map_children(condition, without_ifs)
