//! Ids and ARNs.
//!
//! The first digit of an id says which account owns it, so an id alone gives its owner and its ARN.

use crate::aws::ids::IdGenerator;
use crate::aws::{ACCOUNT, OTHER_ACCOUNT, REGION};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Network,
    Service,
    Listener,
    Rule,
    TargetGroup,
    ServiceAssociation,
    VpcAssociation,
    LogSubscription,
}

impl Kind {
    pub const ALL: [Kind; 8] = [
        Kind::Network,
        Kind::Service,
        Kind::Listener,
        Kind::Rule,
        Kind::TargetGroup,
        Kind::ServiceAssociation,
        Kind::VpcAssociation,
        Kind::LogSubscription,
    ];

    /// The kind of a well-formed id.
    pub fn of(id: &str) -> Option<Kind> {
        let (prefix, digits) = id.split_once('-')?;
        let well_formed = digits.len() == 17 && is_lower_alphanumeric(digits);
        Kind::ALL.into_iter().find(|kind| well_formed && kind.prefix() == prefix)
    }

    pub fn mint(self, mint: &mut IdGenerator, account: &str) -> String {
        format!("{}-{}{}", self.prefix(), u8::from(account != ACCOUNT), mint.hex())
    }

    pub fn prefix(self) -> &'static str {
        self.words().0
    }

    /// The `resourceType` in errors.
    pub fn resource_type(self) -> &'static str {
        self.words().2
    }

    fn arn_segment(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Kind::Network => ("sn", "servicenetwork", "SERVICE_NETWORK"),
            Kind::Service => ("svc", "service", "SERVICE"),
            Kind::Listener => ("listener", "listener", "LISTENER"),
            Kind::Rule => ("rule", "rule", "RULE"),
            Kind::TargetGroup => ("tg", "targetgroup", "TARGET_GROUP"),
            Kind::ServiceAssociation => {
                ("snsa", "servicenetworkserviceassociation", "SERVICE_NETWORK_SERVICE_ASSOCIATION")
            }
            Kind::VpcAssociation => ("snva", "servicenetworkvpcassociation", "SERVICE_NETWORK_VPC_ASSOCIATION"),
            Kind::LogSubscription => ("als", "accesslogsubscription", "ACCESS_LOG_SUBSCRIPTION"),
        }
    }
}

pub fn owner(id: &str) -> &'static str {
    if id.contains("-1") { OTHER_ACCOUNT } else { ACCOUNT }
}

/// The ARN of anything but a listener or rule.
pub fn arn(id: &str) -> String {
    let segment = Kind::of(id).map_or("unknown", Kind::arn_segment);
    format!("arn:aws:vpc-lattice:{REGION}:{}:{segment}/{id}", owner(id))
}

/// The ARN of a listener or rule.
pub fn child_arn(parent_arn: &str, id: &str) -> String {
    format!("{parent_arn}/{}/{id}", Kind::of(id).map_or("unknown", Kind::arn_segment))
}

/// The ids in a well-formed Lattice ARN, outermost first.
pub fn ids_in_arn(text: &str) -> Option<Vec<&str>> {
    let ["arn", _, "vpc-lattice", _, account, path] = text.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let segments: Vec<_> = path.split('/').collect();
    let ids = segments.chunks(2).map(|pair| match *pair {
        [segment, id] if Kind::of(id)?.arn_segment() == segment => Some(id),
        _ => None,
    });
    ids.collect::<Option<_>>().filter(|_| account.len() == 12)
}

/// Whether `text` is an EC2 id such as `vpc-` or `sg-` and 8 or 17 digits.
pub fn is_ec2_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|digits| matches!(digits.len(), 8 | 17) && is_lower_alphanumeric(digits))
}

pub fn is_lower_alphanumeric(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z'))
}
