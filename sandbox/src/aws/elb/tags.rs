//! The tags of load balancers, listeners, rules and target groups.

use serde_json::{Value, json};

use super::{Elb, Pairs, invalid, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::input::Input;

const MOST_TAGS: usize = 50;

impl Elb {
    pub(super) fn describe_tags(&self, context: &Context) -> Reply {
        let describe =
            |arn: &str| json!({"ResourceArn": arn, "Tags": self.tags.get(arn).map_or_else(Vec::new, render)});
        Ok(json!({"TagDescriptions": Vec::from_iter(self.named_resources(context)?.into_iter().map(describe))}))
    }

    pub(super) fn add_tags(&mut self, context: &Context) -> Reply {
        context.input.items("Tags", 1..=MOST_TAGS)?;
        self.named_resources(context)?.into_iter().try_for_each(|arn| self.tag(arn, context.input))?;
        Ok(json!({}))
    }

    pub(super) fn remove_tags(&mut self, context: &Context) -> Reply {
        let keys: Vec<String> = context.input.required("TagKeys")?;
        for arn in self.named_resources(context)? {
            self.tags.entry(arn.to_owned()).or_default().retain(|key, _| !keys.contains(key));
        }
        Ok(json!({}))
    }

    /// Adds the call's tags, if it has any.
    pub(super) fn tag(&mut self, arn: &str, input: Input) -> Result<(), ApiError> {
        if !input.has("Tags") {
            return Ok(());
        }
        let mut given = Pairs::new();
        for tag in input.items("Tags", 1..=usize::MAX)? {
            let key = tag.present("Key", tag.text("Key", 1..=128)?)?;
            tag.ensure(!key.starts_with("aws:"), "Key", "must not start with aws:")?;
            if given.insert(key.to_owned(), tag.text("Value", 0..=256)?.unwrap_or_default().to_owned()).is_some() {
                return Err(refusal("DuplicateTagKeys", format!("Tag key '{key}' is given more than once")));
            }
        }
        let tags = self.tags.entry(arn.to_owned()).or_default();
        tags.extend(given);
        if tags.len() > MOST_TAGS {
            return Err(refusal("TooManyTags", format!("A resource can have {MOST_TAGS} tags")));
        }
        Ok(())
    }

    /// The path in the ARN of a listener or a rule begins with that of its parent.
    pub(super) fn forget_tags_under(&mut self, arn: &str) {
        let place = |arn: &str| {
            let (head, path) = arn.split_once('/').unwrap_or_default();
            format!("{}/{path}/", head.rsplit_once(':').unwrap_or_default().0)
        };
        let parent = place(arn);
        self.tags.retain(|other, _| !place(other).starts_with(&parent));
    }

    /// Naming one that does not exist fails the whole call.
    fn named_resources<'a>(&self, context: &Context<'a>) -> Result<Vec<&'a str>, ApiError> {
        let arns: Vec<&str> = context.input.present("ResourceArns", context.input.list("ResourceArns", 1..=20)?)?;
        for arn in &arns {
            match arn.split([':', '/']).nth(5) {
                Some("loadbalancer") => self.find(context, arn).map(drop),
                Some("listener") => self.find_listener(context, arn).map(drop),
                Some("listener-rule") => self.listener_of_rule(context, arn).map(drop),
                Some("targetgroup") => self.find_group(context, arn).map(drop),
                _ => Err(invalid(format!("'{arn}' is not a valid ARN"))),
            }?;
        }
        Ok(arns)
    }
}

pub fn render(pairs: &Pairs) -> Vec<Value> {
    pairs.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}
