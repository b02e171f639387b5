//! Elastic Load Balancing v2.

use serde_json::json;
use undrift_sandbox::Console;
use undrift_sandbox::aws::{Caller, DEFAULT_SECURITY_GROUP, REGION, SUBNETS};
use undrift_sandbox::faults::{Effect, Fault};

use crate::estate::{Estate, column, text};
use crate::http_client::{Request, serve};

const ELB: &str = "elasticloadbalancing";

#[test]
fn load_balancers_belong_to_the_region_that_they_were_made_in() {
    let aws = Estate::with(|options| options.page_size = 1).aws;
    let call = |operation, input| aws.call_in("eu-west-1", Caller::Operator, ELB, operation, input);
    let subnets = [SUBNETS[0].id, SUBNETS[1].id];
    let create = |name| {
        call("CreateLoadBalancer", json!({"Name": name, "Subnets": subnets})).unwrap()["LoadBalancers"][0].take()
    };
    let (web, _) = (create("web"), create("other"));
    assert_eq!(create("web"), web);
    assert_eq!(web["State"]["Code"], "provisioning");
    let console = Console::new(&aws, Caller::Operator);
    assert_eq!([console.load_balancers("eu-west-1").len(), console.load_balancers(REGION).len()], [2, 0]);

    let arn = text(&web["LoadBalancerArn"]);
    let listener = |protocol, status| {
        let actions = json!([{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": status}}]);
        json!({"LoadBalancerArn": arn, "Protocol": protocol, "Port": 80, "DefaultActions": actions})
    };
    call("CreateListener", listener("HTTP", "404")).unwrap();
    let listeners = call("DescribeListeners", json!({"LoadBalancerArn": arn})).unwrap();
    assert_eq!(column(&listeners["Listeners"], "Port"), json!([80]));
    for (operation, input, code) in [
        (
            "CreateLoadBalancer",
            json!({"Name": "web", "Type": "network", "Subnets": subnets}),
            "DuplicateLoadBalancerName",
        ),
        ("CreateLoadBalancer", json!({"Name": "a/b"}), "ValidationError"),
        ("CreateListener", listener("HTTP", "503"), "DuplicateListener"),
        ("CreateListener", listener("UDP", "404"), "UnsupportedProtocol"),
        ("DescribeLoadBalancers", json!({"Names": ["web", "missing"]}), "LoadBalancerNotFound"),
        ("DescribeListeners", json!({}), "ValidationError"),
        ("DescribeListeners", json!({"LoadBalancerArn": arn.replace("eu-west-1", REGION)}), "ValidationError"),
        ("DescribeListeners", json!({"LoadBalancerArn": format!("{arn}0")}), "LoadBalancerNotFound"),
    ] {
        assert_eq!(call(operation, input.clone()).unwrap_err().code, code, "{operation} {input}");
    }
    for _ in 0..2 {
        call("DeleteLoadBalancer", json!({"LoadBalancerArn": arn})).unwrap();
    }
    assert_eq!(console.load_balancers("eu-west-1").len(), 1);
}

#[tokio::test]
async fn the_query_protocol_has_lists_pages_and_throttling() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    estate.faults.add(Fault::new(Effect::Error(429)).service(ELB).containing("Marker=").times(1));
    let create = format!("CreateLoadBalancer&Subnets.member.1={}&Subnets.member.2={}", SUBNETS[0].id, SUBNETS[1].id);
    let group = DEFAULT_SECURITY_GROUP;
    for (query, status, fragment) in [
        (&*format!("{create}&Name=a&SecurityGroups.member.1={group}"), 200, &*format!("<member>{group}</member>")),
        (&format!("{create}&Name=b&Type=network"), 200, ".elb.eu-west-1.amazonaws.com</DNSName>"),
        ("DescribeLoadBalancers&PageSize=1", 200, "<NextMarker>"),
        ("DescribeLoadBalancers&Names.member.1=a&Names.member.2=c", 400, "<Code>LoadBalancerNotFound</Code>"),
        ("DescribeLoadBalancers&Marker=x", 400, "<Code>Throttling</Code>"),
        ("DescribeLoadBalancers&Marker=x", 400, "<Code>ValidationError</Code>"),
    ] {
        let request = Request::lattice("POST", "/", format!("Action={query}"));
        let response = Request { service: ELB, region: "eu-west-1", ..request }.send(address).await;
        assert!(response.status == status && response.body.contains(fragment), "{query}: {}", response.body);
    }
}
