//! Tags, and the Resource Groups Tagging API's view of them.

use serde_json::{Value, json};
use undrift_sandbox::aws::{ApiError, Caller};

use crate::estate::{Estate, NEVER, column};

fn tagging(estate: &Estate, operation: &str, input: Value) -> Result<Value, ApiError> {
    estate.aws.call(Caller::Operator, "tagging", operation, input)
}

fn search(estate: &Estate, input: Value) -> Value {
    let reply = tagging(estate, "GetResources", input).unwrap();
    assert_eq!(reply["PaginationToken"], "");
    column(&reply["ResourceTagMappingList"], "ResourceARN")
}

#[test]
fn tags_merge_and_keep_empty_values() {
    let estate = Estate::new();
    estate.ok("TagResource", json!({"tags": {"kept": "", "changed": "1", "removed": "1"}}));
    estate.ok("TagResource", json!({"tags": {"changed": "2"}}));
    estate.ok("UntagResource", json!({"tagKeys": ["removed", "never-there"]}));
    assert_eq!(estate.ok("ListTagsForResource", json!({}))["tags"], json!({"kept": "", "changed": "2"}));
}

#[test]
fn a_search_finds_only_tagged_resources_that_pass_every_filter() {
    let estate = Estate::new();
    let (service, group) = (&estate.service.arn, &estate.group.arn);
    estate.ok("TagResource", json!({"tags": {"team": "cart", "tier": "1"}}));
    estate.ok("TagResource", json!({"resourceArn": group, "tags": {"team": "cart"}}));
    for (input, found) in [
        (json!({}), json!([service, group])),
        (json!({"ResourceTypeFilters": ["vpc-lattice:targetgroup"]}), json!([group])),
        (json!({"TagFilters": [{"Key": "team", "Values": ["cart"]}, {"Key": "tier"}]}), json!([service])),
        (json!({"TagFilters": [{"Key": "team", "Values": ["a", "b"]}]}), json!([])),
        (json!({"ResourceARNList": [group, estate.network.arn]}), json!([group])),
    ] {
        assert_eq!(search(&estate, input.clone()), found, "{input}");
    }
    let mixed = json!({"ResourceARNList": [group], "ResourcesPerPage": 10});
    assert_eq!(tagging(&estate, "GetResources", mixed).unwrap_err().code, "InvalidParameterException");
}

#[test]
fn a_lagging_search_misses_the_new_and_lists_the_deleted() {
    let estate = Estate::with(|options| options.tag_search_lag = NEVER);
    estate.ok("TagResource", json!({"resourceArn": estate.listener.arn, "tags": {"team": "cart"}}));
    assert_eq!(search(&estate, json!({})), json!([]));
    estate.aws.settle();
    estate.ok("DeleteListener", json!({}));
    assert_eq!(search(&estate, json!({})), json!([estate.listener.arn]));
    estate.aws.settle();
    assert_eq!(search(&estate, json!({})), json!([]));
}

#[test]
fn tagging_many_resources_fails_for_each_alone() {
    let estate = Estate::new();
    estate.ok("DeleteListener", json!({}));
    let input = json!({"ResourceARNList": [estate.listener.arn, estate.service.arn], "Tags": {"team": "cart"}});
    let reply = tagging(&estate, "TagResources", input).unwrap();
    assert_eq!(Vec::from_iter(reply["FailedResourcesMap"].as_object().unwrap().keys()), [&estate.listener.arn]);
    assert_eq!(estate.ok("ListTagsForResource", json!({}))["tags"], json!({"team": "cart"}));
}
