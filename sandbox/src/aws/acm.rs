//! ACM: certificates that are issued as soon as they are requested.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::clock::Time;
use super::ids::IdGenerator;
use super::paging::Cursor;
use super::world::World;
use super::{ApiError, REGION};

pub const API: Api = Api {
    name: "acm",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.1" },
    errors: ErrorCodes {
        invalid: "ValidationException",
        throttled: "ThrottlingException",
        internal: "InternalFailure",
    },
    perform,
};

const VALIDITY: Duration = Duration::from_secs(395 * 24 * 3600);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Acm {
    mint: IdGenerator,
    certificates: BTreeMap<String, Certificate>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Certificate {
    /// The domain name, then the alternative names.
    names: Vec<String>,
    issued: Time,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let World { acm, lattice, elb, .. } = world;
    let users = |arn: &str| {
        let services = lattice.services_with_certificate(arn).into_iter().map(Value::from);
        Vec::from_iter(services.chain(elb.balancers_with_certificate(arn).into_iter().map(Value::from)))
    };
    match context.operation {
        "RequestCertificate" => acm.request(context),
        "ListCertificates" => acm.list(context),
        "DescribeCertificate" => {
            let (arn, certificate) = acm.find(context)?;
            let mut detail = certificate.render(arn, "SubjectAlternativeNames");
            detail["InUseBy"] = users(arn).into();
            Ok(json!({"Certificate": detail}))
        }
        "DeleteCertificate" => {
            let (arn, _) = acm.find(context)?;
            if !users(arn).is_empty() {
                return Err(ApiError::new(400, "ResourceInUseException", format!("Certificate {arn} is in use")));
            }
            acm.certificates.remove(arn);
            Ok(json!({}))
        }
        other => Err(API.not_emulated(other)),
    }
}

impl Acm {
    pub fn has(&self, arn: &str) -> bool {
        self.certificates.contains_key(arn)
    }

    pub fn put(&mut self, arn: &str) {
        let certificate = Certificate { names: vec!["sandbox.invalid".to_owned()], issued: Time::LONG_AGO };
        self.certificates.entry(arn.to_owned()).or_insert(certificate);
    }

    fn request(&mut self, context: &Context) -> Reply {
        let input = context.input;
        let domain = input.present("DomainName", input.text("DomainName", 1..=253)?)?;
        let mut names = vec![domain.to_owned()];
        let alternatives: Vec<String> = input.list("SubjectAlternativeNames", 1..=100)?.unwrap_or_default();
        names.extend(alternatives.into_iter().filter(|name| name != domain));

        // "The newest certificate" must have an answer even for two requests in one millisecond.
        let after_others = self.certificates.values().map(|other| other.issued + Duration::from_millis(1));
        let issued = after_others.fold(context.now, Time::max);
        let arn = format!("{}{}", arn_prefix(context), self.mint.uuid());
        self.certificates.insert(arn.clone(), Certificate { names, issued });
        Ok(json!({"CertificateArn": arn}))
    }

    fn list(&self, context: &Context) -> Reply {
        let statuses: Vec<&str> = context.input.or_default("CertificateStatuses")?;
        let wants_issued = statuses.is_empty() || statuses.contains(&"ISSUED");
        let prefix = arn_prefix(context);
        let cursor = Cursor::read(context, "NextToken", "MaxItems", 1000)?;
        let listed = cursor.entries(&self.certificates).filter(|(arn, _)| wants_issued && arn.starts_with(&prefix));
        let page = cursor.page(listed, |arn, certificate| certificate.render(arn, "SubjectAlternativeNameSummaries"));
        Ok(page.into_reply("CertificateSummaryList", "NextToken"))
    }

    fn find<'a>(&self, context: &Context<'a>) -> Result<(&'a str, &Certificate), ApiError> {
        let arn: &str = context.input.required("CertificateArn")?;
        match self.certificates.get(arn) {
            Some(certificate) if arn.starts_with(&arn_prefix(context)) => Ok((arn, certificate)),
            _ => Err(ApiError::new(400, "ResourceNotFoundException", format!("Certificate {arn} was not found"))),
        }
    }
}

impl Certificate {
    fn render(&self, arn: &str, names_member: &str) -> Value {
        json!({
            "CertificateArn": arn,
            "DomainName": self.names.first(),
            names_member: self.names,
            "Status": "ISSUED",
            "Type": "AMAZON_ISSUED",
            "KeyAlgorithm": "RSA_2048",
            "CreatedAt": self.issued.epoch_seconds(),
            "IssuedAt": self.issued.epoch_seconds(),
            "NotBefore": self.issued.epoch_seconds(),
            "NotAfter": (self.issued + VALIDITY).epoch_seconds(),
        })
    }
}

fn arn_prefix(context: &Context) -> String {
    format!("arn:aws:acm:{REGION}:{}:certificate/", context.caller.account())
}
