//! EC2's security groups.

use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::aws::{Caller, DEFAULT_SECURITY_GROUP, SUBNETS, VPC};

use crate::estate::{Estate, column};
use crate::http_client::{Request, serve};

fn create(aws: &Console, name: &str) -> Value {
    let tags = json!([{"ResourceType": "security-group", "Tag": [{"Key": "team", "Value": name}]}]);
    let input = json!({"GroupName": name, "GroupDescription": "a test", "VpcId": VPC, "TagSpecification": tags});
    aws.ec2("CreateSecurityGroup", input)
}

#[test]
fn rules_are_grouped_by_their_traffic_and_a_refused_call_changes_nothing() {
    let estate = Estate::new();
    let aws = Console::new(&estate.aws, Caller::Operator);
    let (group, _) = (create(&aws, "web"), create(&aws, "other"));
    for block in ["10.0.0.0/8", "0.0.0.0/0"] {
        aws.edit_security_group("AuthorizeSecurityGroupIngress", &group, Some(22), block);
    }
    let [described] = &aws.security_groups_tagged(&[("team", "w*")])[..] else { panic!("expected one group") };
    assert_eq!(column(&described["ipPermissions"], "fromPort"), json!([22]));
    assert_eq!(described["ipPermissions"][0]["ipRanges"].as_array().unwrap().len(), 2);
    assert_eq!(column(&described["ipPermissionsEgress"], "ipProtocol"), json!(["-1"]));

    let id = &group["groupId"];
    aws.elb(
        "CreateLoadBalancer",
        json!({"Name": "a", "Type": "network", "Subnets": [SUBNETS[0].id], "SecurityGroups": [id]}),
    );
    let rule = |blocks: [&str; 2]| {
        let ranges = blocks.map(|block| json!({"CidrIp": block}));
        json!({"GroupId": id, "IpPermissions": [{"IpProtocol": "6", "FromPort": 22, "ToPort": 22, "IpRanges": ranges}]})
    };
    let before = estate.aws.snapshot();
    for (operation, input, code) in [
        ("AuthorizeSecurityGroupIngress", rule(["1.0.0.0/8", "0.0.0.0/0"]), "InvalidPermission.Duplicate"),
        ("AuthorizeSecurityGroupIngress", rule(["1.0.0.0/8", "1.2.3.4"]), "InvalidParameterValue"),
        ("RevokeSecurityGroupIngress", rule(["0.0.0.0/0", "1.0.0.0/8"]), "InvalidPermission.NotFound"),
        ("RevokeSecurityGroupEgress", rule(["0.0.0.0/0", "10.0.0.0/8"]), "InvalidPermission.NotFound"),
        (
            "CreateSecurityGroup",
            json!({"GroupName": "WEB", "GroupDescription": "x", "VpcId": VPC}),
            "InvalidGroup.Duplicate",
        ),
        ("DeleteSecurityGroup", json!({"GroupId": id}), "DependencyViolation"),
        ("DeleteSecurityGroup", json!({"GroupId": DEFAULT_SECURITY_GROUP}), "CannotDelete"),
        ("DescribeSecurityGroups", json!({"GroupId": [id, "sg-1"]}), "InvalidGroup.NotFound"),
        ("DescribeSecurityGroups", json!({"Filter": [{"Name": "colour", "Value": ["red"]}]}), "InvalidParameterValue"),
    ] {
        assert_eq!(aws.try_ec2(operation, input.clone()).unwrap_err().code, code, "{operation} {input}");
    }
    assert_eq!(estate.aws.snapshot(), before);
}

#[test]
fn writes_are_logged_in_the_shapes_that_cloudtrail_has() {
    let estate = Estate::new();
    let aws = Console::new(&estate.aws, Caller::Operator);
    let (group, mut events) = (create(&aws, "web"), estate.aws.subscribe());
    let mut next = || events.try_recv().unwrap()["detail"].take();

    let added = aws.edit_security_group("AuthorizeSecurityGroupIngress", &group, Some(22), "0.0.0.0/0");
    let permission = json!({
        "ipProtocol": "tcp", "fromPort": 22, "toPort": 22,
        "ipRanges": {"items": [{"cidrIp": "0.0.0.0/0"}]}, "groups": {}, "ipv6Ranges": {}, "prefixListIds": {},
    });
    let (id, record) = (&group["groupId"], next());
    assert_eq!(record["eventSource"], "ec2.amazonaws.com");
    assert_eq!(record["requestParameters"], json!({"groupId": id, "ipPermissions": {"items": [permission]}}));
    assert_eq!(record["responseElements"]["_return"], true);

    let rule = &added["securityGroupRuleSet"][0]["securityGroupRuleId"];
    let update =
        json!({"SecurityGroupRuleId": rule, "SecurityGroupRule": {"IpProtocol": "-1", "CidrIpv4": "10.1.2.3/8"}});
    aws.ec2("ModifySecurityGroupRules", json!({"GroupId": id, "SecurityGroupRule": [update]}));
    assert_eq!(next()["requestParameters"]["ModifySecurityGroupRulesRequest"]["GroupId"], *id);
    let described = aws.ec2("DescribeSecurityGroupRules", json!({"SecurityGroupRuleId": [rule]}));
    assert_eq!(column(&described["securityGroupRuleSet"], "cidrIpv4"), json!(["10.0.0.0/8"]));

    aws.ec2("DeleteTags", json!({"ResourceId": [id], "Tag": [{"Key": "team"}]}));
    assert_eq!(next()["requestParameters"]["resourcesSet"], json!({"items": [{"resourceId": id}]}));
    aws.try_ec2("DeleteSecurityGroup", json!({"GroupId": "sg-1"})).unwrap_err();
    assert_eq!(next()["errorCode"], "Client.InvalidGroup.NotFound");
}

#[tokio::test]
async fn the_ec2_protocol_has_items_and_errors_of_its_own() {
    let estate = Estate::new();
    estate.aws.grant(["ec2:DescribeSecurityGroups".to_owned()].into());
    let address = serve(&estate.aws).await;
    for (query, status, fragment) in [
        ("DescribeSecurityGroups&Filter.1.Name=group-name&Filter.1.Value.1=default", 200, "<securityGroupInfo><item>"),
        ("DescribeSecurityGroups&GroupId.1=sg-1", 400, "<Response><Errors><Error><Code>InvalidGroup.NotFound</Code>"),
        ("DeleteSecurityGroup&GroupId=sg-1", 403, "<Code>UnauthorizedOperation</Code>"),
    ] {
        let request = Request::lattice("POST", "/", format!("Action={query}"));
        let response = Request { service: "ec2", ..request }.send(address).await;
        assert!(response.status == status && response.body.contains(fragment), "{query}: {}", response.body);
    }
}
