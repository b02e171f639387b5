//! DynamoDB's conditions, queries and limits.

use serde_json::{Value, json};
use undrift_sandbox::aws::{ApiError, Aws, AwsOptions, Caller, TABLE};
use undrift_sandbox::faults::Faults;

use crate::estate::{column, merged};

fn call(aws: &Aws, operation: &str, input: Value) -> Result<Value, ApiError> {
    aws.call(Caller::Undrift, "dynamodb", operation, merged(json!({"TableName": TABLE}), input))
}

fn key(partition: &str, sort: &str) -> Value {
    json!({"pk": {"S": partition}, "sk": {"S": sort}})
}

fn table() -> Aws {
    let aws = Aws::new(AwsOptions::default(), Faults::default());
    for (partition, sort) in [("p", "a1"), ("p", "a2"), ("p", "b1"), ("pp", "a1")] {
        call(&aws, "PutItem", json!({"Item": merged(key(partition, sort), json!({"n": {"N": "9"}}))})).unwrap();
    }
    aws
}

#[test]
fn a_write_happens_only_if_its_condition_holds() {
    let number = |digits| json!({":v": {"N": digits}});
    for (condition, values, holds) in [
        ("attribute_exists(pk)", Value::Null, true),
        ("attribute_not_exists(pk)", Value::Null, false),
        ("n < :v", number("10"), true),
        ("n = :v", number("9.0"), true),
        ("n = :v", json!({":v": {"S": "9"}}), false),
        ("absent < :v", number("10"), false),
        ("absent <> :v", number("10"), true),
        ("n = :v OR n > :v AND n < :v", number("9"), true),
        ("(n = :v OR n > :v) AND NOT n = :v", number("9"), false),
    ] {
        let aws = table();
        let input =
            json!({"Key": key("p", "a1"), "ConditionExpression": condition, "ExpressionAttributeValues": values});
        let error = call(&aws, "DeleteItem", input).err().map(|error| error.code);
        assert_eq!(error.as_deref(), (!holds).then_some("ConditionalCheckFailedException"), "{condition}");
        let left = call(&aws, "GetItem", json!({"Key": key("p", "a1")})).unwrap();
        assert_eq!(left.get("Item").is_none(), holds, "{condition}");
    }
}

#[test]
fn malformed_requests_are_refused() {
    let aws = table();
    let put = |input| ("PutItem", merged(json!({"Item": key("p", "c")}), input));
    let values = json!({":v": {"S": "p"}});
    for (operation, input) in [
        put(json!({"Item": {"pk": {"S": "p"}}})),
        put(json!({"Item": key("p", "")})),
        put(json!({"Item": merged(key("p", "c"), json!({"body": {"S": "a".repeat(400 * 1024)}}))})),
        put(json!({"Item": merged(key("p", "c"), json!({"set": {"SS": []}}))})),
        put(json!({"ExpressionAttributeValues": values})),
        put(json!({"ConditionExpression": "n = :undefined"})),
        put(json!({"ConditionExpression": "attribute_exists(owner)"})),
        put(json!({"ConditionExpression": "attribute_exists(pk) AND"})),
        ("GetItem", json!({"Key": merged(key("p", "a1"), json!({"n": {"N": "9"}}))})),
        ("Query", json!({"KeyConditionExpression": "sk = :v", "ExpressionAttributeValues": values})),
        ("Query", json!({"KeyConditionExpression": "pk > :v", "ExpressionAttributeValues": values})),
    ] {
        let code = call(&aws, operation, input.clone()).err().map(|error| error.code);
        assert_eq!(code.as_deref(), Some("ValidationException"), "{operation} {:.200}", input.to_string());
    }
}

#[test]
fn a_query_pages_through_one_partition_in_order() {
    let aws = table();
    let with_prefix = json!({
        "KeyConditionExpression": "pk = :p AND begins_with(sk, :s)",
        "ExpressionAttributeValues": {":p": {"S": "p"}, ":s": {"S": "a"}},
    });
    for (options, pages) in [
        (json!({}), json!([["a1", "a2"], ["b1"]])),
        (json!({"ScanIndexForward": false}), json!([["b1", "a2"], ["a1"]])),
        (with_prefix, json!([["a1", "a2"], []])),
    ] {
        let query =
            json!({"KeyConditionExpression": "pk = :p", "ExpressionAttributeValues": {":p": {"S": "p"}}, "Limit": 2});
        let query = merged(query, options);
        let first = call(&aws, "Query", query.clone()).unwrap();
        let last = call(&aws, "Query", merged(query, json!({"ExclusiveStartKey": first["LastEvaluatedKey"]}))).unwrap();
        assert_eq!(last.get("LastEvaluatedKey"), None);
        assert_eq!(json!([first, last].map(|page| column(&column(&page["Items"], "sk"), "S"))), pages);
    }
}

#[test]
fn units_follow_the_size_of_the_items() {
    let aws = table();
    let large = merged(key("p", "a1"), json!({"body": {"S": "x".repeat(5000)}}));
    let query = json!({"KeyConditionExpression": "pk = :p", "ExpressionAttributeValues": {":p": {"S": "p"}}});
    for (operation, input, expected) in [
        ("PutItem", json!({"Item": large}), (0.0, 5.0)),
        ("GetItem", json!({"Key": key("p", "a1"), "ConsistentRead": true}), (2.0, 0.0)),
        ("GetItem", json!({"Key": key("p", "absent")}), (0.5, 0.0)),
        ("Query", query, (1.0, 0.0)),
        ("DeleteItem", json!({"Key": key("p", "a1")}), (0.0, 5.0)),
    ] {
        let before = aws.table_units();
        call(&aws, operation, input).unwrap();
        let after = aws.table_units();
        assert_eq!((after.read - before.read, after.written - before.written), expected, "{operation}");
    }
}
