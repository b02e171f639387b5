//! The AWS CLI commands that a person runs. Each step is a change set, executed only if it does what is expected. Pure.

use anyhow::Result;

use super::PLACEHOLDER;
use crate::stacks::Stack;

const FUNCTIONS: &str = r#"
cfn() { aws cloudformation "$@" --region "$region"; }

stop() {
  printf '%s\n' "$@" >&2
  exit 1
}

# Takes a name, a template and further options.
propose() {
  change_set=undrift-$1-$(date +%s) template=$2
  shift 2
  if [ -n "$bucket" ]; then
    aws s3 cp "$template" "s3://$bucket/$change_set" --region "$region"
    set -- --template-url "https://s3.$region.amazonaws.com/$bucket/$change_set" "$@"
  else
    set -- --template-body "file://$template" "$@"
  fi
  # shellcheck disable=SC2086
  cfn create-change-set --stack-name "$stack" --change-set-name "$change_set" $as_before "$@" >/dev/null
}

is_planned() { cfn wait change-set-create-complete --stack-name "$stack" --change-set-name "$change_set"; }
describe() { cfn describe-change-set --stack-name "$stack" --change-set-name "$change_set" --query "$1" --output text; }

plan() {
  propose "$@"
  is_planned || stop "$(describe StatusReason)"
}

# Stops unless these fields of these changes are as given.
expect() {
  found=$(describe "Changes[$1].ResourceChange.[$2]")
  found=$(printf %s "$found" | tr '\t' ' ')
  [ "$found" = "$3" ] || stop "Stopped before executing $change_set. Expected:" "$3" "It would do:" "$found"
}

execute() {
  cfn execute-change-set --stack-name "$stack" --change-set-name "$change_set"
  cfn wait "$1" --stack-name "$stack"
}
"#;

/// A run that finds the resource out of the stack goes on from the import.
const UNLESS_REMOVED: &str = r#"
listed=$(cfn list-stack-resources --stack-name "$stack" --output text \
  --query "StackResourceSummaries[?LogicalResourceId=='$resource'].LogicalResourceId")
if [ -n "$listed" ]; then
  updated=$(cfn describe-stacks --stack-name "$stack" --query 'Stacks[0].LastUpdatedTime' --output text)
  case $updated in
    "$last_update"*) ;;
    *) stop "The stack has been updated since these templates were written, and they would undo that." \
      "Run 'undrift adopt' again." ;;
  esac
"#;

const VERDICT: &str = r#"
drift=$(cfn detect-stack-resource-drift --stack-name "$stack" --logical-resource-id "$resource" \
  --query StackResourceDrift.StackResourceDriftStatus --output text)
echo "$resource is $drift"
[ "$drift" = IN_SYNC ]
"#;

pub struct Script<'a> {
    pub stack: &'a Stack,
    pub region: &'a str,
    pub name: &'a str,
    pub extension: &'a str,
    pub needs_retaining: bool,
    pub is_alone: bool,
    pub has_references: bool,
    pub needs_bucket: bool,
}

impl Script<'_> {
    pub fn text(&self) -> Result<String> {
        let Self { stack, region, name, extension, .. } = self;
        let parameters = stack.parameters.keys().map(|key| format!("ParameterKey={key},UsePreviousValue=true"));
        let options = [("--parameters", Vec::from_iter(parameters)), ("--capabilities", stack.capabilities.clone())];
        let options = options.iter().filter(|(_, values)| !values.is_empty());
        let as_before =
            Vec::from_iter(options.map(|(option, values)| format!("{option} {}", values.join(" ")))).join(" ");

        let mut text =
            "#!/bin/sh\n# Keeps a resource as it is now, without replacing it.\nset -eu\ncd \"$(dirname \"$0\")\"\n\n"
                .to_owned();
        // To the second, since each version of the AWS CLI writes the rest in its own way.
        let last_update = stack.updated_at.get(.."2026-01-02T03:04:05".len()).unwrap_or("None");
        for (variable, value) in [
            ("stack", stack.id.as_str()),
            ("last_update", last_update),
            ("region", region),
            ("resource", name),
            ("as_before", &as_before),
        ] {
            text += &format!("{variable}={}\n", shlex::try_quote(value)?);
        }
        text += match self.needs_bucket {
            true => "bucket=${BUCKET:?set it to an S3 bucket in that Region, for the templates}\n",
            false => "bucket=\n",
        };
        text += FUNCTIONS;
        text += UNLESS_REMOVED;
        if self.needs_retaining {
            let added = if self.is_alone { format!("Add {PLACEHOLDER}") } else { String::new() };
            text += &format!(
                r#"
  plan retain 1-retain.{extension}
  expect "?ResourceChange.LogicalResourceId!='$resource'" Action,LogicalResourceId "{added}"
  expect "?ResourceChange.Details[?Target.Attribute=='Properties']" LogicalResourceId ""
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
fi

plan import 3-import.{extension} --change-set-type IMPORT --resources-to-import file://resources.json
expect "" Action,LogicalResourceId "Import $resource"
execute stack-import-complete
"#
        );
        if self.has_references {
            text += &format!(
                r#"
# The references give the values that stood in for them, so CloudFormation may find nothing to do.
propose relink 4-relink.{extension}
if is_planned 2>/dev/null; then
  expect "" LogicalResourceId ""
  execute stack-update-complete
else
  reason=$(describe StatusReason)
  case $reason in
    *"didn't contain changes"* | *"No updates"*) echo "The references come back with your next deployment." ;;
    *) stop "$resource is imported, but 4-relink.{extension} is still to be deployed: $reason" ;;
  esac
fi
"#
            );
        }
        Ok(text + VERDICT)
    }
}
