//! A whole domain in one file, which no product crate knows of.
//! `docs/internals/architecture.md` uses it as the example.

use std::{cell::Cell, collections::BTreeMap, fmt, time::Duration};

use aws_config::Region;
use aws_credential_types::Credentials;
use jiff::Timestamp;
use serde_json::{Value, json};
use undrift_core::{
    cloudtrail::{ChangeTargets, EventSource},
    decide::{Decision, Verdict},
    domain::{
        Attempt, Declared, DesiredState, Diff, DiffOf, DomainInfo, DomainModel, Outline, Planned, ReadDepth, SubjectOf,
    },
    failure::Result,
    kubernetes::Kind,
    model::{
        Cause, Change, Class, Difference, Drift, Fields, KindInfo, Outcome, Owner, Path, Remedy, Resource, Values,
    },
};
use undrift_engine::{
    Domain, DomainContext, DomainEntry, Fleet, Listed, OwnerList, Ownership, WriteLease, async_trait,
};
use undrift_platform::{
    aws,
    clock::Clock,
    cluster::Cluster,
    settings::{Settings, SettingsError, Variables},
    shared::Shared,
};
use undrift_sandbox::{
    Options, Sandbox,
    aws::{Caller, REGION},
};

undrift_core::owner_kinds! {
    const QUEUE = KindInfo::repaired(99, "Queue", Kind::custom("toy.example/v1", "queues"));
}

const ID: &str = "queue-1";

/// One queue, whose retention a variable declares.
struct Queues {
    declared_days: u8,
    /// Stands in for the AWS service.
    live_days: Cell<u8>,
}

#[derive(Clone)]
struct SetRetention(u8);

impl fmt::Display for SetRetention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "set the retention to {} days", self.0)
    }
}

fn owner() -> Owner {
    Owner::new(QUEUE, "shop", "orders")
}

impl DomainModel for Queues {
    type Desired = u8;
    type Live = u8;
    type Memory = ();
    type Step = SetRetention;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &u8, _: Timestamp) -> DiffOf<Self> {
        let (desired, queue) = (*subject.desired, Resource::new(&Path::root("queue"), ID));
        let (difference, remedy) = (Difference::new("days", desired, *live), Remedy::Step(SetRetention(desired)));
        let drift =
            Drift::field(&queue, Class::Logging, difference, remedy).caused_by([Cause::new(&["SetRetention"], ID)]);
        Diff::of(Vec::from_iter((desired != *live).then_some(drift)), ())
    }

    fn fields(desired: &u8, live: &u8, (): &()) -> Fields {
        let mut fields = Fields::default();
        fields.declare(Path::root("queue"), Values::default().with("days", desired));
        fields.observe(&[(Path::root("queue"), ID.to_owned())].into(), ID, Values::default().with("days", live));
        fields
    }

    fn plan(_: &u8, decisions: &[Decision<SetRetention>], _: &[Attempt<SetRetention>]) -> Vec<Planned<SetRetention>> {
        let permitted = decisions.iter().filter(|it| it.verdict == Verdict::Repair).map(|it| &it.drift);
        permitted.filter_map(|it| Some(Planned { step: it.step()?.clone(), scopes: vec![it.scope.clone()] })).collect()
    }

    fn resource_ids(change: &Change) -> Vec<String> {
        change.resources.iter().cloned().collect()
    }

    fn outline(days: &u8) -> Vec<Outline> {
        vec![Outline::new(format!("{days} days"))]
    }
}

#[async_trait(?Send)]
impl Domain for Queues {
    const INFO: &'static DomainInfo = &DomainInfo {
        event_sources: &[EventSource {
            title: "Toy Queues",
            service: "toy",
            forwarding: None,
            operations: &["SetRetention"],
            parse: |call| {
                let mut targets = ChangeTargets::default();
                targets.resources.insert(call.request_parameters["queue"].as_str()?.to_owned());
                Some(targets)
            },
        }],
        advice: |finding| (finding.outcome == Outcome::Repaired).then_some("Check that no message was lost."),
        ..DomainInfo::new("queues", &[QUEUE])
    };

    type Listings = ();

    fn new(context: &DomainContext) -> Result<Self, SettingsError> {
        let declared_days = context.variables.optional("TOY_DAYS", "a number of days")?.unwrap_or(1);
        Ok(Self { declared_days, live_days: declared_days.into() })
    }

    async fn desired(&self, _: &Owner) -> Result<Declared<u8>> {
        Ok(Declared::Desired(DesiredState::without_controller(
            "uid".into(),
            BTreeMap::new(),
            "spec".into(),
            self.declared_days,
        )))
    }

    async fn observe(&self, _: &SubjectOf<'_, Self>, (): &()) -> Result<u8> {
        Ok(self.live_days.get())
    }

    async fn list(&self, (): &(), _: ReadDepth) -> Result<OwnerList<Self>> {
        let listed = Listed::new(owner(), self.desired(&owner()).await?);
        Ok(OwnerList { owners: vec![listed], ..OwnerList::default() })
    }

    async fn owner_of(&self, id: &str) -> Result<Ownership> {
        Ok(if id == ID { Ownership::Owners(vec![owner()]) } else { Ownership::Foreign })
    }

    async fn apply(&self, SetRetention(days): &SetRetention, _: &WriteLease) -> Result<Option<String>> {
        self.live_days.set(*days);
        Ok(None)
    }
}

async fn function_in(sandbox: &Sandbox) -> Fleet {
    let mut all = sandbox.env_for(Caller::Undrift);
    all.insert("TOY_DAYS".to_owned(), "14".to_owned());
    let keys = Credentials::new(Caller::Undrift.access_key(), Caller::Undrift.secret_key(), None, None, "test");
    let loader = aws::https_loader().empty_test_environment().region(Region::new(REGION)).credentials_provider(keys);
    let config = loader.endpoint_url(&all["AWS_ENDPOINT_URL"]).load().await;
    let variables = Variables(&|name| all.get(name).cloned());
    let settings = Settings::read(&variables).unwrap();
    let (domains, shared) = ([DomainEntry::of::<Queues>()], Shared::new(&config, &settings));
    Fleet::new(&domains, &settings, &variables, &shared, |name| Cluster::new(&config, name)).unwrap()
}

fn clock() -> Clock {
    Clock::new(Timestamp::now(), Duration::from_mins(5))
}

/// Each finding's owner, outcome and actor.
async fn invoke(function: &Fleet, payload: Value) -> Vec<String> {
    let report = Box::pin(function.handle(payload, clock())).await.unwrap().remove(0);
    report.findings.iter().map(|it| format!("{} {} by {}", it.owner, it.outcome, it.blame.actor)).collect()
}

fn event(id: &str) -> Value {
    let record = json!({
        "eventID": id,
        "eventTime": Timestamp::now(),
        "eventSource": "toy.amazonaws.com",
        "eventName": "SetRetention",
        "userIdentity": {"accountId": "111122223333"},
        "requestParameters": {"queue": ID},
    });
    json!({"source": "aws.toy", "detail-type": "AWS API Call via CloudTrail", "detail": record})
}

#[tokio::test]
async fn a_new_domain_gets_sweeps_events_messages_holds_previews_and_repairs() {
    let sandbox = Sandbox::start(Options::new(env!("CARGO_BIN_EXE_undrift-lambda"))).await.unwrap();
    let function = function_in(&sandbox).await;
    let live_days = &function.first().domain::<Queues>().live_days;
    assert_eq!(invoke(&function, json!({"action": "sweep"})).await, [""; 0]);

    live_days.set(1);
    assert_eq!(invoke(&function, event("1")).await, ["queue/shop/orders repaired by account 111122223333"]);
    assert_eq!(live_days.get(), 14);
    assert!(sandbox.aws.published()[0].message.contains("Check that no message was lost."));

    let scope = "queue/shop/orders";
    invoke(&function, json!({"action": "hold", "scope": scope, "for": "1h", "by": "on-call", "reason": "a test"}))
        .await;
    live_days.set(2);
    assert_eq!(invoke(&function, event("2")).await, ["queue/shop/orders held by account 111122223333"]);
    assert_eq!(live_days.get(), 2);

    invoke(&function, json!({"action": "release", "scope": scope, "by": "on-call"})).await;
    let domain = function.first().domain_of(QUEUE).unwrap();
    let preview = domain.preview(&owner(), clock()).await.unwrap().unwrap();
    assert_eq!((&preview.steps[..], live_days.get()), (&["set the retention to 14 days".to_owned()][..], 2));
    assert_eq!(domain.repair(&preview, "on-call", clock()).await.unwrap()[0].outcome, Outcome::Repaired);
    assert_eq!(live_days.get(), 14);
}
