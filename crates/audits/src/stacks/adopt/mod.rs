//! Keeps a resource's live state without replacing it: retain it, remove it from the stack, and import it again. Pure.

mod document;
mod references;
mod script;
mod values;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use self::{document::Document, script::Script};
use super::{
    Stack,
    api::{CheckedResource, DriftedResource, Verdict},
};

const PLACEHOLDER: &str = "UndriftPlaceholder";
/// The most that the AWS CLI can send without a bucket.
const TEMPLATE_BYTES: usize = 51_200;

pub struct Adoption {
    /// Each one's name and content, in the order of their use. The script is last.
    pub files: Vec<(String, String)>,
    pub notes: Vec<String>,
}

pub struct Template(Document);

impl Template {
    /// Refuses what can be refused before any drift is detected.
    pub fn read(text: String, stack: &Stack, logical_id: &str) -> Result<Self> {
        let document = Document::parse(text.trim_start_matches('\u{feff}').to_owned())?;
        ensure!(!stack.is_nested, "it is a nested stack, which only its parent may update");
        ensure!(
            document.get(&["Transform"]).is_null() && !document.get(&[]).to_string().contains("\"Fn::Transform\":"),
            "its template uses a transform, so its resources are not the ones that are written there; change the source and deploy it"
        );
        if document.get(&["Resources", logical_id]).is_null() {
            let names = document.get(&["Resources"]).as_object().into_iter().flatten().map(|(name, _)| name.as_str());
            bail!("it has no resource {logical_id}; give --resource one of {}", Vec::from_iter(names).join(", "));
        }
        Ok(Self(document))
    }

    /// `None` if the resource is in sync.
    pub fn adopt(self, stack: &Stack, drifted: &DriftedResource, region: &str) -> Result<Option<Adoption>> {
        let CheckedResource { logical_id: name, kind, verdict, .. } = &drifted.resource;
        let differences = match verdict {
            Verdict::Modified(differences) => differences,
            Verdict::InSync => return Ok(None),
            Verdict::Deleted => {
                bail!("{name} has been deleted, so there is nothing to keep; take it out of the template")
            }
            Verdict::NotChecked(why) => bail!("CloudFormation has not checked {name}: {why}"),
        };
        let identifier = identifier(drifted)?;
        let (Self(mut retain), mut notes) = (self, Vec::new());
        let policy = retain.get(&["Resources", name, "DeletionPolicy"]).clone();
        if retain.get(&["Resources", name, "UpdateReplacePolicy"]).is_null() {
            retain.set(&["Resources", name, "UpdateReplacePolicy"], &"Retain".into())?;
        }
        retain.set(&["Resources", name, "DeletionPolicy"], &"Retain".into())?;
        let is_alone = retain.get(&["Resources"]).as_object().is_some_and(|resources| resources.len() == 1);
        if is_alone {
            retain.set(&["Resources", PLACEHOLDER], &json!({"Type": "AWS::CloudFormation::WaitConditionHandle"}))?;
            notes
                .push(format!("A stack cannot be empty, so the templates have a {PLACEHOLDER}. Remove it afterwards."));
        }

        let mut last = retain.clone();
        values::put_in(&mut last, drifted, differences)?;
        let mut import = last.clone();
        references::detach(&mut import, &drifted.resource, stack)?;
        let mut remove = import.clone();
        remove.set(&["Resources", name], &Value::Null)?;

        let extension = if retain.is_json() { "json" } else { "yaml" };
        let has_references = import.text != last.text;
        let stages = [("1-retain", retain), ("2-remove", remove), ("3-import", import), ("4-relink", last)];
        let stages = stages.into_iter().take(if has_references { 4 } else { 3 });
        let mut files = Vec::from_iter(stages.map(|(stage, it)| (format!("{stage}.{extension}"), it.text)));
        let needs_bucket = files.iter().any(|(_, text)| text.len() > TEMPLATE_BYTES);
        if needs_bucket {
            let note = "The templates are so large that they have to go through S3. Set BUCKET for the script.";
            notes.push(note.to_owned());
        }
        notes.push(format!("Put {} in Git, or the next deployment undoes this.", files[files.len() - 1].0));
        let imported = json!([{"ResourceType": kind, "LogicalResourceId": name, "ResourceIdentifier": identifier}]);
        files.push(("resources.json".to_owned(), format!("{imported:#}\n")));
        let needs_retaining = policy != "Retain" || is_alone;
        let script = Script { stack, region, name, extension, needs_retaining, is_alone, has_references, needs_bucket };
        files.push(("adopt.sh".to_owned(), script.text()?));
        Ok(Some(Adoption { files, notes }))
    }
}

fn identifier(drifted: &DriftedResource) -> Result<BTreeMap<String, String>> {
    let ways = &drifted.identifier_keys;
    ensure!(!ways.is_empty(), "CloudFormation cannot import an {}", drifted.resource.kind);
    let found = ways.iter().find_map(|keys| fill_in(&Vec::from_iter(keys.split(',')), drifted));
    found.with_context(|| format!("an import names it by {}, which CloudFormation does not give", ways.join(" or ")))
}

/// The physical id stands for the one key that nothing else gives, unless it is plainly something else.
fn fill_in(keys: &[&str], drifted: &DriftedResource) -> Option<BTreeMap<String, String>> {
    let DriftedResource { resource, actual, context, .. } = drifted;
    let id = resource.physical_id.as_str();
    let known = |key: &str| context.get(key).map(String::as_str).or(actual[key].as_str());
    let can_stand_for = |key: &str| {
        keys.iter().all(|other| *other == key || (known(other).is_some() && !id.contains('|')))
            && (!key.ends_with("Arn") || id.starts_with("arn:"))
    };
    let value_of = |key: &str| known(key).or(can_stand_for(key).then_some(id));
    keys.iter().map(|&key| Some((key.to_owned(), value_of(key)?.to_owned()))).collect()
}

#[cfg(test)]
mod tests;
