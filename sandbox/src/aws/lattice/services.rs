//! Services.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::Action;
use super::identifier::{Kind, arn};
use super::lifecycle::{Status, Step};
use super::listeners::Listener;
use super::policies::AuthType;
use super::request::{Request, listing};
use super::{Lattice, TIMES, errors, except, find, find_mut, only, tags};
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;
use crate::aws::input::Input;
use crate::aws::{ApiError, REGION};

const MEMBER: &str = "serviceIdentifier";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub auth_type: AuthType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<String>,
    /// The two timeouts are absent from reads until they are set, as in recorded replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    idle_timeout: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    longest_request: Option<u16>,
    pub listeners: BTreeMap<String, Listener>,
    #[serde(skip)]
    pub status: Status,
    #[serde(skip)]
    stamps: Timestamps,
}

impl Lattice {
    pub(super) fn create_service(&mut self, request: &Request) -> Reply {
        let mut service = Service {
            name: request.name(Kind::Service, 40)?.to_owned(),
            custom_domain: request.input.text("customDomainName", 3..=255)?.map(str::to_owned),
            status: Status::CreateInProgress,
            stamps: Timestamps::new(request.now),
            ..Service::default()
        };
        service.configure(request.input)?;
        let tags = tags::read(request)?;
        self.index.check_room(request.account, Kind::Service, &service.name, request.options.quotas.services)?;

        let id = Kind::Service.mint(&mut self.mint, request.account);
        let reply = except(service.render(&id), TIMES);
        self.index.claim_name(&id, &service.name);
        self.tags.set(&arn(&id), tags, request.now);
        self.schedule.add(request.transition_end(), Step::Activate(id.clone()));
        self.services.insert(id, service);
        Ok(reply)
    }

    pub(super) fn get_service(&self, request: &Request) -> Reply {
        let id = self.visible_service(request)?;
        Ok(find(&self.services, id)?.render(id))
    }

    pub(super) fn list_services(&self, request: &Request) -> Reply {
        let cursor = request.cursor()?;
        let visible = cursor.entries(&self.services).filter(|(id, _)| request.can_see(id));
        Ok(listing(cursor.page(visible, |id, service| service.summary(id))))
    }

    pub(super) fn update_service(&mut self, request: &Request) -> Reply {
        let id = self.writable_service(request)?;
        let service = find_mut(&mut self.services, id)?;
        service.configure(request.input)?;
        if request.options.update_resets_timeouts {
            service.idle_timeout.take_if(|_| !request.input.has("idleTimeoutSeconds"));
            service.longest_request.take_if(|_| !request.input.has("maxRequestDurationSeconds"));
        }
        service.stamps.updated = request.now;
        Ok(except(service.render(id), &["createdAt", "lastUpdatedAt", "status", "dnsEntry"]))
    }

    pub(super) fn delete_service(&mut self, request: &Request) -> Reply {
        let id = self.owned(request, MEMBER, &[Kind::Service])?;
        find(&self.services, id)?.status.require_deletable(id)?;
        if !self.index.service_associations.of(id).is_empty() {
            return Err(errors::conflict(id, "is still associated with a service network"));
        }
        let service = find_mut(&mut self.services, id)?;
        service.status = Status::DeleteInProgress;
        self.schedule.add(request.transition_end(), Step::Remove(id.to_owned()));
        Ok(only(service.render(id), &["id", "arn", "name", "status"]))
    }

    pub(super) fn visible_service<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        self.visible(request, MEMBER, &[Kind::Service])
    }

    /// Unknown: which writes a service accepts while it is being created or deleted. Here, only tags.
    pub(super) fn writable_service<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        let id = self.owned(request, MEMBER, &[Kind::Service])?;
        find(&self.services, id)?.status.require_usable(id)?;
        Ok(id)
    }

    pub fn services_with_certificate(&self, certificate: &str) -> Vec<String> {
        let users = self.services.iter().filter(|(_, service)| service.certificate.as_deref() == Some(certificate));
        users.map(|(id, _)| arn(id)).collect()
    }
}

impl Service {
    /// Every action, with the id of the listener or rule that has it.
    pub fn actions(&self) -> impl Iterator<Item = (&String, &Action)> {
        self.listeners.iter().flat_map(|(id, listener)| {
            let rules = listener.rules.iter().map(|(id, rule)| (id, &rule.action));
            rules.chain([(id, &listener.default_action)])
        })
    }

    pub fn dns_entry(&self, id: &str) -> Value {
        let digits = id.trim_start_matches("svc-");
        json!({
            "domainName": format!("{}-{digits}.7d67968.vpc-lattice-svcs.{REGION}.on.aws", self.name),
            "hostedZoneId": "Z0SANDBOXLATTICE",
        })
    }

    /// Takes the members that can be updated, all or none. An empty certificate ARN clears it.
    fn configure(&mut self, input: Input) -> Result<(), ApiError> {
        let auth_type = input.optional("authType")?;
        let idle_timeout = input.number("idleTimeoutSeconds", 60..=600)?;
        let longest_request = input.number("maxRequestDurationSeconds", 60..=1800)?;
        if let Some(certificate) = input.text("certificateArn", 0..=2048)? {
            let well_formed = certificate.is_empty() || is_certificate_arn(certificate);
            input.ensure(well_formed, "certificateArn", "must be the ARN of a certificate")?;
            self.certificate = (!certificate.is_empty()).then(|| certificate.to_owned());
        }
        self.auth_type = auth_type.unwrap_or(self.auth_type);
        self.idle_timeout = idle_timeout.or(self.idle_timeout);
        self.longest_request = longest_request.or(self.longest_request);
        Ok(())
    }

    fn summary(&self, id: &str) -> Value {
        json!({
            "id": id,
            "arn": arn(id),
            "name": self.name,
            "status": self.status,
            "customDomainName": self.custom_domain,
            "dnsEntry": self.dns_entry(id),
            "createdAt": self.stamps.created.iso(),
            "lastUpdatedAt": self.stamps.updated.iso(),
        })
    }

    fn render(&self, id: &str) -> Value {
        let mut service = self.summary(id);
        service["authType"] = json!(self.auth_type);
        service["certificateArn"] = json!(self.certificate);
        service["idleTimeoutSeconds"] = json!(self.idle_timeout);
        service["maxRequestDurationSeconds"] = json!(self.longest_request);
        service
    }
}

fn is_certificate_arn(text: &str) -> bool {
    let is_word = |word: &str| word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'.' | b'-'));
    let ["arn", partition, service, region, account, resource] = text.split(':').collect::<Vec<_>>()[..] else {
        return false;
    };
    let id = resource.strip_prefix("certificate/").unwrap_or_default();
    [partition, service, id].iter().all(|word| !word.is_empty() && is_word(word)) && is_word(region) && is_word(account)
}
