//! Whether a trail logs a Region's write events. Without one, EventBridge has none of them.

use aws_config::SdkConfig;
use aws_sdk_cloudtrail::{
    operation::get_event_selectors::GetEventSelectorsOutput,
    types::{AdvancedEventSelector, EventSelector, ReadWriteType},
};
use undrift_core::failure::Result;
use undrift_platform::aws::{During, in_region};

use crate::cli::checks::CheckResult;

pub enum Trail {
    Logging { name: String },
    Stopped { arn: String, home: String },
    Absent,
}

impl Trail {
    /// The best of those that cover the Region.
    pub async fn find(config: &SdkConfig, region: &str) -> Result<Self> {
        let client = |region: &str| aws_sdk_cloudtrail::Client::new(&in_region(config, region));
        let listed = client(region).describe_trails().send().await.during("cloudtrail:DescribeTrails")?;
        let (mut best, mut unreadable) = (Self::Absent, None);
        for trail in listed.trail_list() {
            let (arn, home) = (trail.trail_arn().unwrap_or_default(), trail.home_region().unwrap_or(region));
            let client = client(home);
            let (selectors, status) = futures::join!(
                client.get_event_selectors().trail_name(arn).send(),
                client.get_trail_status().name(arn).send(),
            );
            let selectors = selectors.during("cloudtrail:GetEventSelectors");
            let is_logging = status.during("cloudtrail:GetTrailStatus").map(|status| status.is_logging);
            match selectors.and_then(|it| Ok((takes_writes(&it), is_logging?))) {
                Ok((true, Some(true))) => return Ok(Self::Logging { name: trail.name().unwrap_or(arn).to_owned() }),
                Ok((true, _)) => best = Self::Stopped { arn: arn.to_owned(), home: home.to_owned() },
                Ok((false, _)) => {}
                // An organization's trail is often closed to its members.
                Err(failure) => unreadable = Some(failure),
            }
        }
        unreadable.map_or(Ok(best), Err)
    }

    pub fn check(&self, how_to_create: &str) -> CheckResult {
        match self {
            Self::Logging { name } => CheckResult::ok(format!("{name} logs write events")),
            Self::Stopped { arn, home } => CheckResult::broken(
                "the trail is stopped, so repairs wait for a tick",
                format!("aws cloudtrail start-logging --name {arn} --region {home}"),
            ),
            Self::Absent => {
                CheckResult::broken("no trail logs write events, so repairs wait for a tick", how_to_create)
            }
        }
    }
}

fn takes_writes(selectors: &GetEventSelectorsOutput) -> bool {
    let basic = |it: &EventSelector| {
        it.include_management_events != Some(false) && it.read_write_type != Some(ReadWriteType::ReadOnly)
    };
    let advanced = |selector: &AdvancedEventSelector| {
        let is =
            |field, value: &str| selector.field_selectors.iter().any(|it| it.field == field && it.equals() == [value]);
        is("eventCategory", "Management") && !is("readOnly", "true")
    };
    selectors.event_selectors().iter().any(basic) || selectors.advanced_event_selectors().iter().any(advanced)
}
