//! The AWS CLI commands that a person runs. Each step is a change set, executed only if it does what is expected. Pure.

use anyhow::Result;

use super::PLACEHOLDER;
use crate::audits::stacks::Stack;

const FUNCTIONS: &str = r#"
cfn() { aws cloudformation "$@" --region "$region"; }

# Takes a name, a template and further options.
plan() {
  change_set=undrift-$1-$(date +%s) template=$2
  shift 2
  # shellcheck disable=SC2086
  cfn create-change-set --stack-name "$stack" --change-set-name "$change_set" --template-body "file://$template" \
    $as_before "$@" >/dev/null
  cfn wait change-set-create-complete --stack-name "$stack" --change-set-name "$change_set"
}

# Stops unless these fields of these changes are as given.
expect() {
  found=$(cfn describe-change-set --stack-name "$stack" --change-set-name "$change_set" \
    --query "Changes[$1].ResourceChange.[$2]" --output text)
  found=$(printf %s "$found" | tr '\t' ' ')
  if [ "$found" != "$3" ]; then
    printf 'Stopped before executing %s. Expected:\n%s\nIt would do:\n%s\n' "$change_set" "$3" "$found" >&2
    exit 1
  fi
}

execute() {
  cfn execute-change-set --stack-name "$stack" --change-set-name "$change_set"
  cfn wait "$1" --stack-name "$stack"
}
"#;

pub struct Script<'a> {
    pub stack: &'a Stack,
    pub region: &'a str,
    pub name: &'a str,
    pub extension: &'a str,
    pub needs_retaining: bool,
    pub is_alone: bool,
    pub has_references: bool,
}

impl Script<'_> {
    pub fn text(&self) -> Result<String> {
        let Self { stack, region, name, extension, .. } = self;
        let parameters = stack.parameters.keys().map(|key| format!("ParameterKey={key},UsePreviousValue=true"));
        let options = [("--parameters", Vec::from_iter(parameters)), ("--capabilities", stack.capabilities.clone())];
        let options = options.iter().filter(|(_, values)| !values.is_empty());
        let as_before = Vec::from_iter(options.map(|(option, values)| format!("{option} {}", values.join(" ")))).join(" ");

        let mut text = "#!/bin/sh\n# Keeps a resource as it is now, without replacing it.\nset -eu\ncd \"$(dirname \"$0\")\"\n\n".to_owned();
        for (variable, value) in [("stack", stack.id.as_str()), ("region", region), ("resource", name), ("as_before", &as_before)] {
            text += &format!("{variable}={}\n", shlex::try_quote(value)?);
        }
        text += FUNCTIONS;
        if self.needs_retaining {
            let added = if self.is_alone { format!("Add {PLACEHOLDER}") } else { String::new() };
            text += &format!(
                r#"
plan retain 1-retain.{extension}
expect "?ResourceChange.LogicalResourceId!='$resource'" Action,LogicalResourceId "{added}"
expect "?ResourceChange.Replacement=='True'" LogicalResourceId ""
execute stack-update-complete
"#
            );
        }
        text += &format!(
            r#"
# CloudFormation itself has to say that Retain is in force.
plan remove 2-remove.{extension}
expect "" Action,LogicalResourceId,PolicyAction "Remove $resource Retain"
execute stack-update-complete

plan import 3-import.{extension} --change-set-type IMPORT --resources-to-import file://resources.json
expect "" Action,LogicalResourceId "Import $resource"
execute stack-import-complete
"#
        );
        if self.has_references {
            text += &format!(
                r#"
# The references give the values that stood in for them, so CloudFormation may find nothing to do.
if plan relink 4-relink.{extension}; then
  expect "" LogicalResourceId ""
  execute stack-update-complete
fi
"#
            );
        }
        Ok(text
            + r#"
drift=$(cfn detect-stack-resource-drift --stack-name "$stack" --logical-resource-id "$resource" \
  --query StackResourceDrift.StackResourceDriftStatus --output text)
echo "$resource is $drift"
[ "$drift" = IN_SYNC ]
"#)
    }
}
