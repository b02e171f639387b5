//! Listeners and rules.

use serde_json::{Value, json};

use crate::estate::{Estate, column, fixed, forward, group, merged, rule};

#[test]
fn a_rule_reads_back_with_defaults_and_bare_group_ids() {
    let estate = Estate::new();
    let sent = json!({"httpMatch": {
        "method": "",
        "pathMatch": {"match": {"prefix": "/cart"}},
        "headerMatches": [
            {"name": "Z", "match": {"exact": "1"}},
            {"name": "a", "match": {"contains": "2"}, "caseSensitive": true},
        ],
    }});
    let created =
        estate.create("CreateRule", merged(rule(1), json!({"match": sent, "action": forward(&estate.group.arn)})));
    estate.ok("UpdateRule", json!({"ruleIdentifier": created.id, "priority": 7}));

    let read = estate.ok("GetRule", json!({"ruleIdentifier": created.arn}));
    assert_eq!(read["priority"], 7);
    assert_eq!(
        read["action"]["forward"]["targetGroups"],
        json!([{"targetGroupIdentifier": estate.group.id, "weight": 100}])
    );
    assert_eq!(
        read["match"]["httpMatch"],
        json!({
            "pathMatch": {"match": {"prefix": "/cart"}, "caseSensitive": true},
            "headerMatches": [
                {"name": "Z", "match": {"exact": "1"}, "caseSensitive": false},
                {"name": "a", "match": {"contains": "2"}, "caseSensitive": true},
            ],
        })
    );
}

#[test]
fn the_default_rule_changes_only_through_its_listener() {
    let estate = Estate::new();
    let listed = &estate.ok("ListRules", json!({}))["items"];
    assert_eq!(column(listed, "isDefault"), json!([true]));
    let it = || json!({"ruleIdentifier": listed[0]["id"]});
    estate.assert_refused(400, [("DeleteRule", it()), ("UpdateRule", merged(it(), json!({"action": fixed(500)})))]);
    estate.ok("UpdateListener", json!({"defaultAction": fixed(500)}));
    assert_eq!(estate.ok("GetRule", it())["action"], fixed(500));
}

#[test]
fn a_batch_is_judged_by_where_it_leaves_the_priorities() {
    // The rules start at 1, 2 and 3. A move is a rule's index and its new priority.
    for (case, moves, failed, priorities) in [
        ("swap", vec![(0, 2), (1, 1)], vec![], [2, 1, 3]),
        ("rotation", vec![(0, 2), (1, 3), (2, 1)], vec![], [2, 3, 1]),
        ("onto a rule that stays", vec![(0, 3), (1, 9)], vec![0], [1, 9, 3]),
        ("onto a rule that is told to stay", vec![(0, 2), (1, 2)], vec![0], [1, 2, 3]),
        ("two to one place", vec![(0, 9), (1, 9)], vec![1], [9, 2, 3]),
        ("onto a rule whose move fails", vec![(0, 2), (1, 3)], vec![0, 1], [1, 2, 3]),
    ] {
        let estate = Estate::new();
        let ids = [1, 2, 3].map(|priority| estate.create("CreateRule", rule(priority)).id);
        let rules: Value = moves
            .iter()
            .map(|&(index, priority): &(usize, u16)| json!({"ruleIdentifier": ids[index], "priority": priority}))
            .collect();
        let reply = estate.ok("BatchUpdateRule", json!({"rules": rules}));

        let failed: Vec<_> = failed.into_iter().map(|index: usize| &ids[index]).collect();
        assert_eq!(column(&reply["unsuccessful"], "ruleIdentifier"), json!(failed), "{case}");
        assert_eq!(reply["successful"].as_array().unwrap().len(), moves.len() - failed.len(), "{case}");
        let read = ids.each_ref().map(|id| estate.ok("GetRule", json!({"ruleIdentifier": id}))["priority"].clone());
        assert_eq!(read, priorities, "{case}");
    }
}

#[test]
fn a_refused_update_changes_no_part_of_its_rule() {
    let estate = Estate::new();
    let [first, _] = [1, 2].map(|priority| estate.create("CreateRule", rule(priority)).id);
    let update = json!({"ruleIdentifier": first, "priority": 2, "action": forward(&estate.group.id)});
    estate.assert_refused(409, [("UpdateRule", update.clone())]);
    estate.assert_refused(400, [("BatchUpdateRule", json!({"rules": vec![json!({"ruleIdentifier": first}); 6]}))]);

    let reply = estate.ok("BatchUpdateRule", json!({"rules": [update]}));
    assert_eq!(column(&reply["unsuccessful"], "failureCode"), json!(["ConflictException"]));
    assert_eq!(estate.ok("GetRule", json!({"ruleIdentifier": first}))["action"], fixed(404));
    assert_eq!(estate.ok("GetTargetGroup", json!({}))["serviceArns"], json!([]));
}

#[test]
fn a_target_group_serves_one_service() {
    let estate = Estate::new();
    let other = estate.create("CreateService", json!({"name": "other"}));
    let action = forward(&estate.group.id);
    let listener = json!({"serviceIdentifier": other.id, "name": "http", "protocol": "HTTP", "defaultAction": action});
    let rule = estate.create("CreateRule", merged(rule(1), json!({"action": action})));
    let users = || estate.ok("ListTargetGroups", json!({}))["items"][0]["serviceArns"].clone();
    assert_eq!(users(), json!([estate.service.arn]));
    estate.assert_refused(409, [("CreateListener", listener.clone())]);

    estate.ok("DeleteRule", json!({"ruleIdentifier": rule.id}));
    estate.ok("CreateListener", listener);
    assert_eq!(users(), json!([other.arn]));
}

#[test]
fn tls_passthrough_needs_a_domain_and_a_tcp_group_and_takes_no_rules() {
    let estate = Estate::new();
    let named = estate.create("CreateService", json!({"name": "named", "customDomainName": "cart.example.com"})).id;
    let tcp = estate.create("CreateTargetGroup", group("tcp", json!({"protocol": "TCP"}))).id;
    let listener = |id: &str, action| {
        let tls = json!({"name": "tls", "protocol": "TLS_PASSTHROUGH"});
        merged(tls, json!({"serviceIdentifier": id, "defaultAction": action}))
    };
    estate.assert_refused(
        400,
        [
            ("CreateListener", listener(&estate.service.id, forward(&tcp))),
            ("CreateListener", listener(&named, fixed(404))),
            ("CreateListener", listener(&named, forward(&estate.group.id))),
        ],
    );

    let created = estate.ok("CreateListener", listener(&named, forward(&tcp)));
    assert_eq!(created["port"], 443);
    let on_it = json!({"serviceIdentifier": named, "listenerIdentifier": created["id"]});
    estate.assert_refused(400, [("CreateRule", merged(rule(1), on_it))]);
}
