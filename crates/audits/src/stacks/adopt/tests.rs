use undrift_core::model::Difference;

use super::*;

const TABLE: &str = "AWS::DynamoDB::Table";

fn adopt(template: &str, kind: &str, actual: Value, differences: &[(&str, Value, Value)]) -> Result<Vec<String>> {
    let differences =
        differences.iter().map(|(path, expected, live)| Difference::new(*path, expected.clone(), live.clone()));
    let verdict = Verdict::Modified(differences.collect());
    let resource =
        CheckedResource { logical_id: "It".into(), physical_id: "physical".into(), kind: kind.into(), verdict };
    let drifted = DriftedResource { resource, actual, identifier_keys: vec!["Id".into()], context: BTreeMap::new() };
    let stack = Stack { outputs: [("Arn".into(), "its-arn".into())].into(), ..Stack::default() };
    let adoption = Template::read(template.to_owned(), &stack, "It")?.adopt(&stack, &drifted, "eu-west-1")?.unwrap();
    Ok(adoption.files.into_iter().map(|(_, text)| text).collect())
}

fn properties_after(declared: &str, kind: &str, actual: Value, differences: &[(&str, Value, Value)]) -> Result<Value> {
    let template = format!("Resources:\n  Other: {{Type: T}}\n  It:\n    Type: {kind}\n    Properties: {declared}\n");
    let import = adopt(&template, kind, actual, differences)?.remove(2);
    Ok(Document::parse(import)?.get(&["Resources", "It", "Properties"]).clone())
}

fn with_rest(rest: &str) -> Result<Vec<String>> {
    let template = format!("Resources:\n  It:\n    Type: T\n    Properties: {{A: 1}}\n{rest}");
    adopt(&template, "T", json!({"A": 2}), &[("/A", json!("1"), json!("2"))])
}

#[test]
fn a_table_loses_its_throughput_however_cloudformation_words_the_switch() {
    let throughput = "ProvisionedThroughput: {ReadCapacityUnits: 5, WriteCapacityUnits: 5}";
    let (zero, on_demand) = (json!({"ReadCapacityUnits": 0, "WriteCapacityUnits": 0}), json!("PAY_PER_REQUEST"));
    let mode = ("/BillingMode", json!("PROVISIONED"), on_demand.clone());
    let reads = ("/ProvisionedThroughput/ReadCapacityUnits", json!("5"), json!("0"));
    for (declared, actual, differences) in [
        (
            "BillingMode: PROVISIONED,",
            json!({"BillingMode": on_demand, "ProvisionedThroughput": zero}),
            vec![mode.clone(), reads.clone()],
        ),
        ("BillingMode: PROVISIONED,", json!({"BillingMode": on_demand}), vec![mode]),
        ("", json!({"ProvisionedThroughput": zero}), vec![reads]),
    ] {
        let after = properties_after(
            &format!("{{TableName: !Ref Name, {declared} {throughput}}}"),
            TABLE,
            actual,
            &differences,
        );
        assert_eq!(after.unwrap(), json!({"TableName": {"Ref": "Name"}, "BillingMode": on_demand}));
    }
}

#[test]
fn a_list_is_taken_whole_unless_it_has_a_function_and_then_only_where_that_is_certain() {
    let tags = json!([{"Key": "a", "Value": "new"}, {"Key": "b", "Value": "2"}]);
    let actual = json!({"Tags": [tags[0], tags[1], {"Key": "aws:cloudformation:stack-name", "Value": "s"}]});
    let after =
        |declared| properties_after(declared, "T", actual.clone(), &[("/Tags/0/Value", json!("old"), json!("new"))]);
    assert_eq!(after("{Tags: [{Key: b, Value: 2}, {Key: a, Value: old}]}").unwrap()["Tags"], tags);
    let kept = after("{Tags: [{Key: a, Value: old}, {Key: b, Value: !Ref B}]}").unwrap();
    assert_eq!(kept["Tags"], json!([tags[0], {"Key": "b", "Value": {"Ref": "B"}}]));
    for reordered in [
        "{Tags: [{Key: c, Value: other}, {Key: b, Value: !Ref B}, {Key: a, Value: old}]}",
        "{Tags: [{Key: c, Value: old}, {Key: b, Value: !Ref B}, {Key: a, Value: old}]}",
    ] {
        assert!(after(reordered).unwrap_err().to_string().contains("by hand"), "{reordered}");
    }
    let plain =
        properties_after("{A: [x, !Ref B]}", "T", json!({"A": ["y", "b"]}), &[("/A/0", json!("x"), json!("y"))]);
    assert!(plain.unwrap_err().to_string().contains("by hand"));
}

#[test]
fn a_tables_billing_stays_as_written_when_something_else_has_drifted() {
    let declared = "{BillingMode: !Ref Mode, ProvisionedThroughput: !If [C, {}, !Ref AWS::NoValue], TableClass: A}";
    let actual = json!({"BillingMode": "PAY_PER_REQUEST", "TableClass": "B"});
    let after = properties_after(declared, TABLE, actual, &[("/TableClass", json!("A"), json!("B"))]).unwrap();
    assert_eq!((&after["TableClass"], &after["BillingMode"]), (&json!("B"), &json!({"Ref": "Mode"})));
}

#[test]
fn an_import_gets_an_identifier_only_if_every_key_is_known() {
    for (ways, physical_id, expected) in [
        (&["ApiId,Stage"][..], "live", json!({"ApiId": "api", "Stage": "live"})),
        (&["Arn"], "arn:it", json!({"Arn": "arn:it"})),
        (&["Arn", "Name"], "it", json!({"Name": "it"})),
        (&["Arn"], "it", json!(null)),
        (&["ApiId,Stage"], "api|live", json!(null)),
        (&["Parent,Stage"], "live", json!(null)),
    ] {
        let (logical_id, kind, context) = Default::default();
        let resource = CheckedResource { logical_id, physical_id: physical_id.into(), kind, verdict: Verdict::InSync };
        let identifier_keys = ways.iter().map(ToString::to_string).collect();
        let drifted = DriftedResource { resource, actual: json!({"ApiId": "api"}), identifier_keys, context };
        assert_eq!(json!(identifier(&drifted).ok()), expected, "{ways:?}");
    }
}

#[test]
fn a_value_that_the_template_does_not_state_itself_is_refused() {
    for (declared, reason) in [
        ("{A: {B: !Ref Size}}", "a reference to Size"),
        (r#"{A: {B: {"Fn::FindInMap": [M, K, V]}}}"#, "the function Fn::FindInMap"),
        ("{A: !If [C, {B: 1}, {B: 3}]}", "the function Fn::If"),
        ("{A: {B: '{{resolve:ssm:size}}'}}", "a dynamic reference"),
    ] {
        let after = properties_after(declared, "T", json!({"A": {"B": 2}}), &[("/A/B", json!("1"), json!("2"))]);
        assert!(after.unwrap_err().to_string().starts_with(&format!("/A/B comes from {reason}")), "{declared}");
    }
}

#[test]
fn references_give_way_to_their_values_until_the_last_template() {
    let rest = "  User:\n    Type: T\n    DependsOn: [It]\n    Properties: {One: !Ref It, Many: [x, !Ref It]}\n\
                Outputs:\n  Arn: {Value: !GetAtt It.Arn}\n";
    let files = with_rest(rest).unwrap();
    let detached = "  User:\n    Type: T\n    Properties: {One: \"physical\", Many: [\"x\",\"physical\"]}\n\
                    Outputs:\n  Arn: {Value: \"its-arn\"}\n";
    assert_eq!(files[1], format!("Resources:\n{detached}"));
    assert!(files[2].ends_with(&format!("{{A: 2}}\n{detached}")) && files[3].ends_with(&format!("{{A: 2}}\n{rest}")));
}

#[test]
fn other_references_and_transforms_are_refused() {
    for (rest, reason) in [
        ("  User: {Type: T, Properties: {A: !GetAtt It.Arn}}", "Resources.User refers to It"),
        ("  User: {Type: T, Properties: {A: {'Fn::GetAtt': [It, Arn]}}}", "Resources.User refers to It"),
        ("  User: {Type: T, Properties: {A: !Sub 'x${It}'}}", "Resources.User refers to It"),
        ("  User: {Type: T, Properties: {A: !Sub ['${It.Arn}', {}]}}", "Resources.User refers to It"),
        ("  User: {Type: T, Properties: {A: !Join [',', [!Ref It]]}}", "Resources.User refers to It"),
        ("Outputs: {Arn: {Value: x, Export: {Name: !Ref It}}}", "Outputs.Arn refers to It"),
        ("Outputs: {Unset: {Value: !Ref It}}", "has no value now"),
        ("Transform: AWS::Serverless-2016-10-31", "uses a transform"),
        ("  User: {Type: T, Properties: !Transform {Name: Macro}}", "uses a transform"),
    ] {
        assert!(with_rest(rest).unwrap_err().to_string().contains(reason), "{rest}");
    }
    assert_eq!(with_rest("  User: {Type: T, Properties: {A: !Sub '${Item} ${!It}'}}").unwrap().len(), 5);
}

#[test]
fn a_stack_of_one_resource_keeps_a_placeholder() {
    let files = with_rest("").unwrap();
    assert_eq!(files[1], "Resources:\n  UndriftPlaceholder: {\"Type\":\"AWS::CloudFormation::WaitConditionHandle\"}\n");
}
