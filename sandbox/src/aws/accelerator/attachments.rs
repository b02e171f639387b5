//! Cross-account attachments, by which one account lets another's accelerators use its load balancers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::GlobalAccelerator;
use super::request::Request;
use crate::aws::api::Reply;

/// By ARN.
pub type Attachments = BTreeMap<String, Attachment>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    /// Accounts or accelerators. Here an accelerator stands for its whole account.
    principals: Vec<String>,
    endpoints: Vec<String>,
}

impl Attachment {
    /// The endpoints that it lets the caller use.
    pub fn endpoints_for(&self, request: &Request) -> &[String] {
        let is_caller = |principal: &String| principal == request.caller.account() || request.owns(principal);
        if self.principals.iter().any(is_caller) { &self.endpoints } else { &[] }
    }
}

impl GlobalAccelerator {
    pub(super) fn create_attachment(&mut self, request: &Request) -> Reply {
        let input = request.input;
        let name = input.present("Name", input.text("Name", 1..=64)?)?;
        request.token()?;
        let mut attachment = Attachment { principals: input.or_default("Principals")?, endpoints: Vec::new() };
        for resource in input.items("Resources", 0..=500)? {
            let id: &str = resource.required("EndpointId")?;
            resource.ensure(request.owns(id), "EndpointId", "must be the ARN of a resource of this account")?;
            attachment.endpoints.push(id.to_owned());
        }
        let arn = format!("arn:aws:globalaccelerator::{}:attachment/{}", request.caller.account(), self.mint.hex());
        let reply = json!({"CrossAccountAttachment": {
            "AttachmentArn": arn,
            "Name": name,
            "Principals": attachment.principals,
            "Resources": input.value["Resources"],
        }});
        self.attachments.insert(arn, attachment);
        Ok(reply)
    }
}

pub fn list_resources(request: &Request) -> Reply {
    let owner: &str = request.input.required("ResourceOwnerAwsAccountId")?;
    let of_owner = request.attachments.iter().filter(|(arn, _)| arn.split(':').nth(4) == Some(owner));
    let resources: BTreeMap<String, Value> = of_owner
        .flat_map(|(arn, attachment)| attachment.endpoints_for(request).iter().map(move |id| (arn, id)))
        .map(|(arn, id)| (format!("{arn} {id}"), json!({"EndpointId": id, "AttachmentArn": arn})))
        .collect();
    let cursor = request.cursor()?;
    let page = cursor.page(cursor.entries(&resources), |_, resource| resource.clone());
    Ok(page.into_reply("CrossAccountResources", "NextToken"))
}
