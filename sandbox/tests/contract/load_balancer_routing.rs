//! The listeners, rules and target groups of a load balancer.

use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::aws::{Aws, Caller, SUBNETS, VPC};

use crate::estate::{Estate, column, merged};

struct Routed {
    aws: Aws,
    console: Console,
    balancer: Value,
    group: Value,
    listener: Value,
}

impl Routed {
    fn new() -> Routed {
        let aws = Estate::with(|options| options.page_size = 2).aws;
        let console = Console::new(&aws, Caller::Operator);
        let (balancer, group) = (create_balancer(&console, "web"), create_group(&console, "web", "HTTP"));
        let certificates = json!([{"CertificateArn": console.new_certificate("example.com")}]);
        let input =
            json!({"Protocol": "HTTPS", "Port": 443, "Certificates": certificates, "DefaultActions": forward(&group)});
        let listener = console.elb_on("CreateListener", &balancer, input)["Listeners"][0].take();
        Routed { aws, console, balancer, group, listener }
    }

    fn rule(&self, priority: u16) -> Value {
        json!({
            "ListenerArn": self.listener["ListenerArn"],
            "Priority": priority,
            "Conditions": [{"Field": "path-pattern", "Values": ["/a"]}],
            "Actions": forward(&self.group),
            "Tags": [{"Key": "team", "Value": "web"}],
        })
    }
}

fn create_balancer(console: &Console, name: &str) -> Value {
    let input = json!({"Name": name, "Subnets": [SUBNETS[0].id, SUBNETS[1].id]});
    console.elb("CreateLoadBalancer", input)["LoadBalancers"][0].take()
}

fn create_group(console: &Console, name: &str, protocol: &str) -> Value {
    let input = json!({"Name": name, "Protocol": protocol, "Port": 80, "VpcId": VPC, "TargetType": "ip"});
    console.elb("CreateTargetGroup", input)["TargetGroups"][0].take()
}

fn forward(group: &Value) -> Value {
    json!([{"Type": "forward", "TargetGroupArn": group["TargetGroupArn"]}])
}

#[test]
fn descriptions_have_the_defaults_and_rules_come_in_order_of_priority() {
    let routed = Routed::new();
    let Routed { aws, console, balancer, group, listener } = &routed;
    assert_eq!(listener["SslPolicy"], "ELBSecurityPolicy-2016-08");
    assert_eq!(listener["DefaultActions"][0]["ForwardConfig"]["TargetGroups"][0]["Weight"], 1);
    assert_eq!([&group["HealthCheckPath"], &group["Matcher"]["HttpCode"]], ["/", "200"]);
    assert_eq!(console.elb_attributes(balancer)["idle_timeout.timeout_seconds"], "60");

    let [ten, nine, _] = [10, 9, 100].map(|it| console.elb("CreateRule", routed.rule(it))["Rules"][0].take());
    assert_eq!(ten["Conditions"][0]["PathPatternConfig"]["Values"], json!(["/a"]));
    let swap = json!([{"RuleArn": ten["RuleArn"], "Priority": 9}, {"RuleArn": nine["RuleArn"], "Priority": 10}]);
    console.elb("SetRulePriorities", json!({"RulePriorities": swap}));
    let rules = Value::from(console.elb_rules(listener));
    assert_eq!((column(&rules, "Priority"), &rules[0]["RuleArn"]), (json!(["9", "10", "100"]), &ten["RuleArn"]));

    let targets = |id| json!({"Targets": [{"Id": id}]});
    for (operation, id) in [("Register", "10.0.0.5"), ("Register", "10.0.0.6"), ("Deregister", "10.0.0.5")] {
        console.elb_on(&format!("{operation}Targets"), group, targets(id));
    }
    aws.restore(aws.snapshot()).unwrap();
    assert_eq!(console.elb_targets(group), ["10.0.0.6"]);
    assert_eq!(console.elb_tags(&ten), json!({"team": "web"}));

    console.elb_on("DeleteLoadBalancer", balancer, json!({}));
    let refusal = console.try_elb("DescribeTags", json!({"ResourceArns": [ten["RuleArn"]]})).unwrap_err();
    assert_eq!(refusal.code, "RuleNotFound");
    console.elb_on("DeleteTargetGroup", group, json!({}));
}

#[test]
fn a_refused_call_changes_nothing() {
    let routed = Routed::new();
    let Routed { aws, console, balancer, group, listener } = &routed;
    let (other, tcp) = (create_balancer(console, "other"), create_group(console, "tcp", "TCP"));
    let first = console.elb("CreateRule", routed.rule(1))["Rules"][0].take();
    let default = console.elb_on("DescribeRules", listener, json!({}))["Rules"][1].take();
    console.set_elb_attribute(balancer, "deletion_protection.enabled", "true");
    let on = |member: &str, resource: &Value, input| merged(json!({member: resource[member]}), input);
    let on_balancer = |input| on("LoadBalancerArn", balancer, input);
    let on_listener = |input| on("ListenerArn", listener, input);
    let on_group = |input| on("TargetGroupArn", group, input);
    let plain = json!({"Protocol": "HTTP", "Port": 80, "DefaultActions": forward(group)});
    let certificate = json!({"Certificates": [{"CertificateArn": "arn:aws:acm:us-east-1:111122223333:certificate/x"}]});
    let attributes = json!([{"Key": "routing.http2.enabled", "Value": "false"}, {"Key": "colour", "Value": "red"}]);

    let before = aws.snapshot();
    for (operation, input, code) in [
        ("DeleteLoadBalancer", on_balancer(json!({})), "OperationNotPermitted"),
        ("SetSubnets", on_balancer(json!({"Subnets": [SUBNETS[0].id]})), "ValidationError"),
        ("SetSubnets", on_balancer(json!({"Subnets": [SUBNETS[0].id, SUBNETS[3].id]})), "InvalidConfigurationRequest"),
        ("SetSecurityGroups", on_balancer(json!({"SecurityGroups": ["sg-1"]})), "InvalidSecurityGroup"),
        ("ModifyLoadBalancerAttributes", on_balancer(json!({"Attributes": attributes})), "ValidationError"),
        ("CreateListener", on_balancer(merged(plain.clone(), json!({"Protocol": "HTTPS"}))), "ValidationError"),
        ("CreateListener", on("LoadBalancerArn", &other, plain), "TargetGroupAssociationLimit"),
        ("ModifyListener", on_listener(json!({"Port": 1, "SslPolicy": "mine"})), "SSLPolicyNotFound"),
        ("ModifyListener", on_listener(json!({"DefaultActions": forward(&tcp)})), "IncompatibleProtocols"),
        ("AddListenerCertificates", on_listener(certificate), "CertificateNotFound"),
        ("CreateRule", routed.rule(1), "PriorityInUse"),
        ("ModifyRule", on("RuleArn", &first, json!({"Conditions": first["Conditions"]})), "ValidationError"),
        ("DeleteRule", on("RuleArn", &default, json!({})), "OperationNotPermitted"),
        ("ModifyTargetGroup", on_group(json!({"HealthCheckTimeoutSeconds": 30})), "ValidationError"),
        ("RegisterTargets", on_group(json!({"Targets": [{"Id": "i-1"}]})), "InvalidTarget"),
        ("DeleteTargetGroup", on_group(json!({})), "ResourceInUse"),
    ] {
        assert_eq!(console.try_elb(operation, input.clone()).unwrap_err().code, code, "{operation} {input}");
    }
    assert_eq!(aws.snapshot(), before);
}

#[test]
fn writes_are_logged_in_lower_camel_case() {
    let routed = Routed::new();
    let mut events = routed.aws.subscribe();
    let rule = routed.console.elb("CreateRule", routed.rule(1))["Rules"][0].take();
    routed.console.try_elb("CreateRule", routed.rule(1)).unwrap_err();

    let (created, refused) = (events.try_recv().unwrap(), events.try_recv().unwrap());
    assert_eq!(created["source"], "aws.elasticloadbalancing");
    assert_eq!(created["detail"]["requestParameters"]["listenerArn"], routed.listener["ListenerArn"]);
    assert_eq!(created["detail"]["responseElements"]["rules"][0]["ruleArn"], rule["RuleArn"]);
    assert_eq!(refused["detail"]["errorCode"], "PriorityInUseException");
    let lookup = json!({"LookupAttributes": [{"AttributeKey": "EventName", "AttributeValue": "CreateRule"}]});
    let history = routed.aws.call(Caller::Operator, "cloudtrail", "LookupEvents", lookup).unwrap();
    assert_eq!(column(&history["Events"], "EventSource"), Value::from(vec!["elasticloadbalancing.amazonaws.com"; 2]));
}
