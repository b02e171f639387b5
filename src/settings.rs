//! The stack's parameters, as the function sees them in `UNDRIFT_*` variables.

use std::{num::NonZeroU32, str::FromStr, time::Duration};

use crate::{policy::Mode, trigger::Role};

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: String,
    pub table: String,
    pub mode: Mode,
    /// Never above `mode`.
    pub sweep_mode: Mode,
    /// Our own role and the controllers': their writes are not hand changes.
    pub trusted_roles: Vec<Role>,
    pub call_rate: NonZeroU32,
    pub controller_cluster_name: Option<String>,
    pub controller_namespace: Option<String>,
    /// How long a loosening of access, or a removal, must stand before a rebuild follows it.
    pub settling_time: Duration,
    pub clear_standalone: bool,
    /// How long a controller that we woke has to replace an accelerator.
    pub controller_wait: Duration,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SettingsError {
    #[error("{name} is not set; set it to {expected}")]
    Missing { name: &'static str, expected: &'static str },
    #[error("{name} is {value:?}; set it to {expected}")]
    Invalid { name: &'static str, value: String, expected: &'static str },
}

const DEFAULT_CALL_RATE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const DEFAULT_SECONDS: u64 = 600;

impl Settings {
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::read(&|name| std::env::var(name).ok())
    }

    pub fn read(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, SettingsError> {
        let variables = Variables(lookup);
        let modes = "audit or enforce";
        let mode = variables.optional("UNDRIFT_MODE", modes)?.unwrap_or(Mode::Audit);
        let sweep_mode = variables.optional("UNDRIFT_SWEEP_MODE", modes)?.unwrap_or(mode);

        let own_role = variables.required("UNDRIFT_ROLE_ARN", "the ARN of the function's IAM role")?;
        let name = "UNDRIFT_CONTROLLER_ROLE_ARNS";
        let expected = "the ARNs of the controllers' IAM roles, separated by commas; \
                        without them their writes would count as hand changes";
        let Roles(mut trusted_roles) = match mode {
            Mode::Enforce => variables.required(name, expected)?,
            Mode::Audit => variables.optional(name, expected)?.unwrap_or_default(),
        };
        trusted_roles.push(own_role);

        let call_rate = variables.optional("UNDRIFT_CALL_RATE", "a number of calls a second, 1 or more")?;
        let seconds = |name| {
            Ok(Duration::from_secs(variables.optional(name, "a whole number of seconds")?.unwrap_or(DEFAULT_SECONDS)))
        };
        Ok(Self {
            cluster: variables.required("UNDRIFT_CLUSTER", "the name of the EKS cluster")?,
            table: variables.required("UNDRIFT_TABLE", "the name of the DynamoDB table")?,
            mode,
            sweep_mode: sweep_mode.min(mode),
            trusted_roles,
            call_rate: call_rate.unwrap_or(DEFAULT_CALL_RATE),
            controller_cluster_name: variables.text("UNDRIFT_CONTROLLER_CLUSTER_NAME"),
            controller_namespace: variables.text("UNDRIFT_CONTROLLER_NAMESPACE"),
            settling_time: seconds("UNDRIFT_SETTLING_SECONDS")?,
            controller_wait: seconds("UNDRIFT_CONTROLLER_WAIT_SECONDS")?,
            clear_standalone: variables.optional("UNDRIFT_CLEAR_STANDALONE", "true or false")?.unwrap_or(false),
        })
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    /// CloudFormation passes a parameter that was left out as an empty string.
    fn text(&self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn optional<T: FromStr>(&self, name: &'static str, expected: &'static str) -> Result<Option<T>, SettingsError> {
        let parse = |value: String| value.parse().map_err(|_| SettingsError::Invalid { name, value, expected });
        self.text(name).map(parse).transpose()
    }

    fn required<T: FromStr>(&self, name: &'static str, expected: &'static str) -> Result<T, SettingsError> {
        self.optional(name, expected)?.ok_or(SettingsError::Missing { name, expected })
    }
}

#[derive(Default)]
struct Roles(Vec<Role>);

impl FromStr for Roles {
    type Err = ();

    fn from_str(list: &str) -> Result<Self, ()> {
        list.split(',').map(|arn| arn.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(extra: &[(&str, &str)]) -> Result<Settings, String> {
        let base = [
            ("UNDRIFT_CLUSTER", "prod"),
            ("UNDRIFT_TABLE", "undrift"),
            ("UNDRIFT_ROLE_ARN", "arn:aws:iam::111122223333:role/undrift"),
        ];
        let lookup =
            |name: &str| extra.iter().chain(&base).find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        Settings::read(&lookup).map_err(|error| error.to_string())
    }

    #[test]
    fn the_default_is_audit_and_sweeps_cannot_exceed_it() {
        let settings = read(&[("UNDRIFT_MODE", ""), ("UNDRIFT_SWEEP_MODE", "enforce")]).unwrap();
        assert_eq!((settings.mode, settings.sweep_mode), (Mode::Audit, Mode::Audit));
        assert_eq!(settings.call_rate.get(), 20);
    }

    #[test]
    fn enforce_mode_needs_the_controllers_roles() {
        let error = read(&[("UNDRIFT_MODE", "enforce")]).unwrap_err();
        assert!(error.starts_with("UNDRIFT_CONTROLLER_ROLE_ARNS is not set"), "{error}");

        let roles = "arn:aws:iam::111122223333:role/a, arn:aws:iam::111122223333:role/eks/b";
        let settings = read(&[("UNDRIFT_MODE", "enforce"), ("UNDRIFT_CONTROLLER_ROLE_ARNS", roles)]);
        assert_eq!(settings.unwrap().trusted_roles.len(), 3);
    }

    #[test]
    fn a_bad_value_is_named_with_its_remedy() {
        let error = read(&[("UNDRIFT_MODE", "enforcing")]).unwrap_err();
        assert_eq!(error, r#"UNDRIFT_MODE is "enforcing"; set it to audit or enforce"#);
        assert!(read(&[("UNDRIFT_CALL_RATE", "0")]).is_err());
        assert!(read(&[("UNDRIFT_ROLE_ARN", "undrift")]).is_err());
    }
}
