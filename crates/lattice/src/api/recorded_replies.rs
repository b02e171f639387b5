//! The readers, on replies that real AWS gave.

use serde_json::{Value, json};
use undrift_shared_data::recordings::{self, rows};

use super::{Api, Summary};
use crate::{
    live::{PrivateDns, Status, Timeouts},
    model::Tags,
};

async fn replaying(call: &str) -> Vec<(Api, Value)> {
    let mut cases = Vec::new();
    for reply in recordings::of(call) {
        cases.push((Api::new(&recordings::replying(&reply).await), reply));
    }
    cases
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[tokio::test]
async fn services_and_networks() {
    for (api, reply) in replaying("vpc-lattice.GetService").await {
        let it = api.service(text(&reply["id"])).await.unwrap();
        assert_eq!(
            json!([it.meta.arn, it.meta.name, it.dns_name, it.access.auth.iam]),
            json!([reply["arn"], reply["name"], reply["dnsEntry"]["domainName"], reply["authType"] == "AWS_IAM"])
        );
        assert_eq!((it.status, it.timeouts, it.certificate), (Status::Active, Timeouts::default(), None));
    }
    for (api, reply) in replaying("vpc-lattice.GetServiceNetwork").await {
        let it = api.network(text(&reply["id"])).await.unwrap();
        assert_eq!(
            json!([it.meta.arn, it.meta.name, it.access.auth.iam, it.is_shareable]),
            json!([reply["arn"], reply["name"], reply["authType"] == "AWS_IAM", reply["sharingConfig"]["enabled"]])
        );
    }
    let heads = |listed: Vec<Summary>| Value::from_iter(listed.iter().map(|it| json!([it.meta.id, it.meta.name])));
    for (api, reply) in replaying("vpc-lattice.ListServices").await {
        assert_eq!(heads(api.services().await.unwrap()), rows(&reply["items"], &["id", "name"]));
    }
    for (api, reply) in replaying("vpc-lattice.ListServiceNetworks").await {
        let read = Value::from_iter(api.networks().await.unwrap().iter().map(|it| json!([it.id, it.name])));
        assert_eq!(read, rows(&reply["items"], &["id", "name"]));
    }
}

#[tokio::test]
async fn auth_policies_and_logs() {
    for (api, reply) in replaying("vpc-lattice.GetAuthPolicy").await {
        let policy = reply["policy"].as_str();
        assert_eq!(api.auth_policy("id").await.unwrap().as_deref(), policy);
        let in_force = policy.filter(|_| reply["state"] == "Active");
        assert_eq!(api.auth_policy_in_force("id").await.unwrap().as_deref(), in_force);
    }
    for (api, mut reply) in replaying("vpc-lattice.ListAccessLogSubscriptions").await {
        reply["items"].as_array_mut().unwrap().retain(|item| item["serviceNetworkLogType"] != "RESOURCE");
        let read = Value::from_iter(api.logs("id").await.unwrap().iter().map(|it| json!([it.meta.id, it.destination])));
        assert_eq!(read, rows(&reply["items"], &["id", "destinationArn"]));
    }
}

#[tokio::test]
async fn vpc_associations() {
    for (api, reply) in replaying("vpc-lattice.ListServiceNetworkVpcAssociations").await {
        let item = &reply["items"][0];
        let (network, maker) = (text(&item["serviceNetworkId"]), text(&item["createdBy"]));
        for (account, made_by) in [(maker, None), ("111122223333", Some(maker))] {
            let it = api.vpc_associations(network, None, account).await.unwrap().remove(0);
            assert_eq!((it.vpc.as_str(), it.made_by.as_deref()), (text(&item["vpcId"]), made_by));
            assert_eq!((it.status, it.private_dns), (Status::Active, PrivateDns::default()));
        }
        assert_eq!(api.networks_of_vpc("vpc").await.unwrap()[0].name, text(&item["serviceNetworkName"]));
    }
}

#[tokio::test]
async fn target_groups() {
    for (api, reply) in replaying("vpc-lattice.GetTargetGroup").await {
        let (it, check) = (api.group("id").await.unwrap(), &reply["config"]["healthCheck"]);
        let expected = json!({
            "enabled": check["enabled"],
            "protocol": check["protocol"],
            "protocolVersion": check["protocolVersion"],
            "port": null,
            "path": check["path"],
            "statusMatch": check["matcher"]["httpCode"],
            "intervalSeconds": check["healthCheckIntervalSeconds"],
            "timeoutSeconds": check["healthCheckTimeoutSeconds"],
            "healthyThresholdCount": check["healthyThresholdCount"],
            "unhealthyThresholdCount": check["unhealthyThresholdCount"],
        });
        assert_eq!(json!([it.health_check, it.service_arns]), json!([expected, reply["serviceArns"]]));
        assert_eq!(it.config.is_some(), reply["type"] == "IP");
    }
    for (api, reply) in replaying("vpc-lattice.ListTargetGroups").await {
        let read = Value::from_iter(api.groups().await.unwrap().iter().map(|it| json!([it.meta.id, it.service_arns])));
        assert_eq!(read, rows(&reply["items"], &["id", "serviceArns"]));
    }
}

#[tokio::test]
async fn the_tag_index_ends_at_an_empty_token() {
    for (api, reply) in replaying("tagging.GetResources").await {
        let index = api.tag_index("ours").await.unwrap();
        for resource in reply["ResourceTagMappingList"].as_array().unwrap() {
            let pairs: Vec<(String, String)> =
                serde_json::from_value(rows(&resource["Tags"], &["Key", "Value"])).unwrap();
            let (arn, other) = (text(&resource["ResourceARN"]), Tags::from([("not".to_owned(), "there".to_owned())]));
            assert!(index.shows(arn, &pairs.into_iter().collect()) && !index.shows(arn, &other), "{resource}");
        }
    }
}
