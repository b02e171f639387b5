//! Who can call: one identity for each shape that CloudTrail gives `userIdentity`.

use super::{ACCOUNT, OTHER_ACCOUNT};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Caller {
    /// A person in an ordinary assumed role.
    Operator,
    /// The function's own role.
    Undrift,
    /// The cluster's Gateway API controller, through IRSA.
    Controller,
    Root,
    IamUser,
    /// A person in a role that IAM Identity Center manages, which has a path.
    Sso,
    /// A person whom CloudTrail knows by user id alone.
    IdentityCenter,
    /// CloudFormation, acting in a deployment role.
    CloudFormation,
    /// The controller of another cluster in the same account, through Pod Identity.
    OtherController,
    /// A role in [`OTHER_ACCOUNT`].
    OtherAccount,
}

/// An assumed role.
pub(super) struct Session {
    pub path: &'static str,
    pub role: &'static str,
    pub name: &'static str,
}

impl Caller {
    pub const ALL: [Caller; 10] = [
        Caller::Operator,
        Caller::Undrift,
        Caller::Controller,
        Caller::Root,
        Caller::IamUser,
        Caller::Sso,
        Caller::IdentityCenter,
        Caller::CloudFormation,
        Caller::OtherController,
        Caller::OtherAccount,
    ];

    pub(super) const IAM_USER_NAME: &str = "ci";

    /// The name in `/_sandbox/calls` and in faults.
    pub fn name(self) -> &'static str {
        match self {
            Caller::Operator => "operator",
            Caller::Undrift => "undrift",
            Caller::Controller => "controller",
            Caller::Root => "root",
            Caller::IamUser => "iam-user",
            Caller::Sso => "sso",
            Caller::IdentityCenter => "identity-center",
            Caller::CloudFormation => "cloudformation",
            Caller::OtherController => "other-controller",
            Caller::OtherAccount => "other-account",
        }
    }

    pub fn access_key(self) -> &'static str {
        match self {
            Caller::Operator => "SANDBOXOPERATOR",
            Caller::Undrift => "SANDBOXUNDRIFT",
            Caller::Controller => "SANDBOXCONTROLLER",
            Caller::Root => "SANDBOXROOT",
            Caller::IamUser => "SANDBOXIAMUSER",
            Caller::Sso => "SANDBOXSSO",
            Caller::IdentityCenter => "SANDBOXIDENTITYCENTER",
            Caller::CloudFormation => "SANDBOXCLOUDFORMATION",
            Caller::OtherController => "SANDBOXOTHERCONTROLLER",
            Caller::OtherAccount => "SANDBOXOTHERACCOUNT",
        }
    }

    /// The same for everyone, so that changing the access key is enough to change identity.
    pub fn secret_key(self) -> &'static str {
        "sandbox-dummy-secret"
    }

    pub fn from_access_key(access_key: &str) -> Option<Caller> {
        Caller::ALL.into_iter().find(|caller| caller.access_key() == access_key)
    }

    pub fn account(self) -> &'static str {
        if self == Caller::OtherAccount { OTHER_ACCOUNT } else { ACCOUNT }
    }

    /// The IAM role, path included, of a caller who has assumed one.
    pub fn role_arn(self) -> Option<String> {
        let Session { path, role, .. } = self.session()?;
        Some(format!("arn:aws:iam::{}:role{path}{role}", self.account()))
    }

    /// The ARN that STS reports.
    pub fn arn(self) -> String {
        let account = self.account();
        match (self, self.session()) {
            (_, Some(Session { role, name, .. })) => {
                format!("arn:aws:sts::{account}:assumed-role/{role}/{name}")
            }
            (Caller::Root, None) => format!("arn:aws:iam::{account}:root"),
            (Caller::IamUser, None) => {
                format!("arn:aws:iam::{account}:user/{}", Caller::IAM_USER_NAME)
            }
            (_, None) => format!("arn:aws:identitystore:::user/{}", self.principal_id()),
        }
    }

    pub(super) fn principal_id(self) -> String {
        match (self, self.session()) {
            (_, Some(session)) => format!("{}:{}", self.role_id(), session.name),
            (Caller::Root, None) => self.account().to_owned(),
            (Caller::IamUser, None) => format!("AIDA{}", self.access_key()),
            (_, None) => "544894e8-80c1-707f-60e3-3ba6510dfac1".to_owned(),
        }
    }

    pub(super) fn role_id(self) -> String {
        format!("AROA{}", self.access_key())
    }

    pub(super) fn session(self) -> Option<Session> {
        let (path, role, name) = match self {
            Caller::Root | Caller::IamUser | Caller::IdentityCenter => return None,
            Caller::Operator => ("/", "operator", "on-call"),
            Caller::Undrift => ("/", "undrift", "undrift"),
            Caller::Controller => ("/", "gateway-api-controller", "1700000000000000000"),
            Caller::Sso => (
                "/aws-reserved/sso.amazonaws.com/us-east-1/",
                "AWSReservedSSO_AdministratorAccess_0123456789abcdef",
                "admin@example.com",
            ),
            Caller::CloudFormation => ("/", "deployer", "AWSCloudFormation"),
            Caller::OtherController => (
                "/",
                "other-cluster-gateway-api-controller",
                "eks-other-gateway-ap-6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c63",
            ),
            Caller::OtherAccount => ("/", "partner", "partner"),
        };
        Some(Session { path, role, name })
    }
}
