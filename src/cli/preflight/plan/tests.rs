use undrift_audits::stacks::Stack;
use undrift_core::failure::Failure;

use super::*;
use crate::cli::{
    checks::Status,
    preflight::{
        eks::Description,
        observe::{Contents, Controller},
        target::tests::{stack, target},
        trail::Trail,
    },
};

const ROLE: &str = "arn:aws:iam::111122223333:role/";

fn sound(name: &str) -> ObservedCluster {
    let description = Description {
        status: "ACTIVE".to_owned(),
        minor_version: Some(30),
        access_entry_mode: Some("API".to_owned()),
        is_open_to_lambda: true,
        ..Description::default()
    };
    let (namespace, roles) = ("lattice".to_owned(), vec![format!("{ROLE}{name}")]);
    let controllers = vec![Controller { namespace, name: "controller".to_owned(), roles, reads_variables: true }];
    let contents = Ok(Contents { controllers, has_accelerators: false });
    ObservedCluster { description, kubectl_flags: Some(vec!["--context".to_owned(), name.to_owned()]), contents }
}

/// With no `given`, the stack is removed. All is sound but for what `change` does.
fn plan(deployed: Option<&str>, given: Option<&str>, change: impl FnOnce(&mut Observed)) -> Plan {
    let deployed = deployed.map(|words| stack("undrift-prod", words));
    let target = target(deployed.as_ref(), given).unwrap();
    let names = target.watched.iter().map(|it| &it.name).chain(&target.leaving);
    let clusters = names.map(|name| (name.clone(), Ok(Some(sound(name))))).collect();
    let mut observed =
        Observed { clusters, stacks: Ok(Vec::from_iter(deployed)), trails: [].into(), has_forwarder: Ok(false) };
    change(&mut observed);
    Plan::new(&Template::shipped(), &target, &observed)
}

fn blue(observed: &mut Observed) -> &mut ObservedCluster {
    observed.clusters.get_mut("blue").unwrap().as_mut().unwrap().as_mut().unwrap()
}

fn in_blue(observed: &mut Observed) -> &mut Contents {
    blue(observed).contents.as_mut().unwrap()
}

/// Each check that is not `ok`.
fn problems(plan: &Plan) -> Vec<String> {
    let of_clusters = plan.clusters.iter().flat_map(|it| it.checks.iter().map(|check| (it.name.as_str(), check)));
    let all = plan.checks.iter().map(|check| ("stack", check)).chain(of_clusters);
    let not_ok = all.filter(|(_, check)| check.result.status != Status::Ok);
    not_ok.map(|(subject, check)| format!("{:?} {subject} {}", check.result.status, check.name)).collect()
}

fn files(commands: &[Vec<String>]) -> Vec<&str> {
    commands.iter().filter_map(|command| command.last()?.strip_suffix(".yaml")).collect()
}

#[test]
fn each_cluster_gets_the_rbac_of_its_mode_and_adds_its_roles() {
    let deployed = format!("AdditionalClusters=red,green ControllerRoleArns={ROLE}red");
    let plan = plan(Some(&deployed), Some("Mode=enforce AdditionalClusters=green,blue:enforce"), |_| {});
    assert!(plan.ready && problems(&plan).is_empty());
    let roles = ["blue", "green", "prod", "red"].map(|name| format!("{ROLE}{name}"));
    assert_eq!(plan.parameters["ControllerRoleArns"], roles.join(","));

    let [_, blue, green, red] = &plan.clusters[..] else { panic!() };
    assert_eq!(files(&blue.rbac.apply), ["rbac", "rbac-enforce", "rbac-controller"]);
    assert_eq!(files(&green.rbac.apply), ["rbac", "rbac-controller"]);
    let all = ["rbac", "rbac-enforce", "rbac-load-balancers", "rbac-load-balancers-enforce", "rbac-karpenter"];
    assert_eq!(files(&green.rbac.delete), all[1..]);
    assert_eq!((red.rbac.apply.len(), files(&red.rbac.delete)), (0, all.to_vec()));
    assert!(red.rbac.delete.iter().all(|command| command[..2] == ["--context", "red"]));
}

#[test]
fn what_is_wrong_with_an_added_cluster_stops_the_deployment_unless_its_mode_can_do_without() {
    type Change = fn(&mut Observed);
    let cases: [(Change, &str, Option<&str>); 10] = [
        (|it| _ = it.clusters.insert("blue".to_owned(), Ok(None)), "Broken blue cluster", None),
        (|it| blue(it).description.status = "CREATING".to_owned(), "Broken blue cluster", None),
        (|it| blue(it).description.access_entry_mode = None, "Broken blue authentication mode", None),
        (|it| blue(it).description.is_open_to_lambda = false, "Broken blue endpoint", None),
        (|it| blue(it).contents = Err(Failure::new("no answer")), "Unknown blue controllers", None),
        (|it| blue(it).kubectl_flags = None, "Note blue kubectl context", None),
        (|it| blue(it).description.minor_version = Some(29), "Broken blue version", Some("")),
        (|it| in_blue(it).controllers.clear(), "Broken blue controllers", Some("Note blue controllers")),
        (|it| in_blue(it).controllers[0].roles.clear(), "Broken blue controllers", Some("Note blue controllers")),
        (
            |it| it.stacks = Ok(vec![stack("other", "ClusterName=x AdditionalClusters=,blue:audit")]),
            "Broken blue other stack",
            None,
        ),
    ];
    for (change, if_enforcing, if_auditing) in cases {
        for (item, expected) in [("blue:enforce", if_enforcing), ("blue", if_auditing.unwrap_or(if_enforcing))] {
            let plan = plan(None, Some(&format!("Mode=enforce AdditionalClusters={item}")), change);
            assert_eq!(problems(&plan).join(", "), expected, "{item}");
            assert_eq!(plan.ready, expected.is_empty() || expected.starts_with("Note"), "{expected}");
        }
    }
}

#[test]
fn a_role_that_a_person_gave_stands_in_only_for_a_cluster_that_it_can_have_been_meant_for() {
    let (given, no_role) = (format!("ControllerRoleArns={ROLE}node,{ROLE}prod"), |it: &mut Observed| {
        in_blue(it).controllers[0].roles.clear();
    });
    let wanted = "Mode=enforce AdditionalClusters=blue:enforce";
    assert!(plan(None, Some(&format!("{wanted} {given}")), no_role).ready);
    assert!(plan(Some(&format!("{wanted} {given}")), Some(wanted), no_role).ready);
    assert!(!plan(Some(&format!("AdditionalClusters=blue {given}")), Some(wanted), no_role).ready);
    assert!(!plan(Some(&given), Some(wanted), no_role).ready);
}

#[test]
fn given_roles_are_passed_as_they_are_and_one_that_is_missing_is_named() {
    let plan = plan(None, Some(&format!("AdditionalClusters=blue ControllerRoleArns={ROLE}eks/prod")), |_| {});
    assert_eq!(problems(&plan), ["Note blue controllers"]);
    assert_eq!(plan.parameters["ControllerRoleArns"], format!("{ROLE}eks/prod"));
}

#[test]
fn roles_or_settings_that_do_not_fit_are_refused() {
    // Each takes 50 characters, with its comma.
    let roles = |count| Vec::from_iter((0..count).map(|number: usize| format!("{ROLE}{number:018}")));
    let refusal = |in_clusters: usize, break_glass: usize| {
        let given = format!("AdditionalClusters=blue BreakGlassRoleArns={}", roles(break_glass).join(","));
        let plan = plan(None, Some(&given), |it| in_blue(it).controllers[0].roles = roles(in_clusters));
        if plan.ready { String::new() } else { plan.checks[0].result.text.clone() }
    };
    assert_eq!([refusal(27, 0), refusal(1, 45)], ["", ""]);
    assert!(refusal(28, 0).contains("1435 characters, and the event rules have room for 1400"));
    assert!(refusal(1, 70).contains("4096") && refusal(27, 45).contains("4096"));
}

#[test]
fn another_stack_keeps_a_clusters_rbac_and_does_not_stop_an_upgrade() {
    let shared = |it: &mut Observed| it.stacks = Ok(vec![stack("undrift-blue", "ClusterName=blue")]);
    assert_eq!(problems(&plan(Some("AdditionalClusters=blue"), Some(""), shared)), ["Note blue other stack"]);
    let removal = plan(Some("AdditionalClusters=blue"), None, shared);
    assert_eq!(Vec::from_iter(removal.clusters.iter().map(|it| it.rbac.delete.is_empty())), [false, true]);

    let failed = Stack { status: "ROLLBACK_COMPLETE".to_owned(), ..stack("undrift-blue", "ClusterName=blue") };
    assert!(plan(None, Some("AdditionalClusters=blue"), |it| it.stacks = Ok(vec![failed])).ready);
}

#[test]
fn what_cannot_be_read_outside_the_watched_clusters_is_only_a_note() {
    let plan = plan(Some("AdditionalClusters=blue"), Some("AdditionalClusters="), |it| {
        it.stacks = Err(Failure::new("denied"));
        it.clusters.insert("blue".to_owned(), Err(Failure::new("denied")));
        it.trails = [("a".to_owned(), Err(Failure::new("denied"))), ("b".to_owned(), Ok(Trail::Absent))].into();
    });
    assert!(plan.ready && problems(&plan).len() == 4, "{:?}", problems(&plan));
}

#[test]
fn a_removal_that_finds_no_stack_keeps_the_rbac_unless_it_knows_that_no_other_needs_it() {
    let keeps_rbac = |stacks| plan(None, None, |it| it.stacks = stacks).clusters[0].rbac.delete.is_empty();
    assert_eq!([keeps_rbac(Err(Failure::new("throttled"))), keeps_rbac(Ok(Vec::new()))], [true, false]);
}

#[test]
fn an_accelerator_in_any_cluster_brings_the_forwarder() {
    for (has_accelerators, expected) in [(true, Some(ForwarderAction::Deploy)), (false, None)] {
        let plan = plan(None, Some("AdditionalClusters=blue"), |it| in_blue(it).has_accelerators = has_accelerators);
        assert_eq!(plan.forwarder.map(|it| it.action), expected);
    }
}
