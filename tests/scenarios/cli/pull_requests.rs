//! `audit -f`. `tests/e2e/adopt.rs` runs it on a real API server, and behind Kustomize and Helm.

use super::*;

const NEW_OBJECTS: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: search, annotations: }
spec:
  parentRefs: [{name: mesh}]
  rules: [{backendRefs: [{name: search, port: 80}]}]
---
apiVersion: v1
kind: Service
metadata: {name: search}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {password: hunter2}
---
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: second}
spec: {listeners: [{endpointGroups: [{endpoints: [{type: Ingress, name: a}, {type: Ingress, name: b}]}]}]}
";

#[tokio::test]
async fn a_pull_request_shows_what_it_changes_and_what_the_controller_would_reject() {
    let world = example().await;
    let (shell, text) = (world.shell(), example_text());
    shell.save("same.yaml", &text);
    shell.save("canary.yaml", text.replace("weight: 90", "weight: 50").replace("path: /healthz", "path: /ready"));
    shell.save("regex.yaml", text.replace("PathPrefix, value: /orders", "RegularExpression, value: /o.*"));
    shell.save("policy.yaml", text.split("---\n").nth(3).unwrap().replace("/healthz", "/ready"));
    shell.save("class.yaml", text.split("---\n").next().unwrap().replace("amazon-vpc-lattice", "other"));
    shell.save("new.yaml", NEW_OBJECTS);

    let (mark, objects) = (world.mark(), world.cluster.objects().await.unwrap());
    let lines = [
        "undrift audit -f same.yaml",
        "undrift audit -f canary.yaml -o markdown",
        "undrift audit -f regex.yaml --fail-on reported",
        "undrift audit -f policy.yaml --fail-on reported,held",
        "undrift audit -f class.yaml",
        "undrift audit -n shop -f - <new.yaml",
    ];
    insta::assert_snapshot!(shell.transcript(&lines).await);
    assert_eq!(all_writes_since(&world, mark), [""; 0]);
    assert_eq!(world.cluster.objects().await.unwrap(), objects);
}

#[tokio::test]
async fn drift_fails_a_pull_request_only_on_the_owners_that_it_concerns() {
    let world = example().await;
    let (shell, text) = (world.shell(), example_text());
    shift_carts_weights(&world, 20);
    shell.save("orders.yaml", text.split("---\n").nth(4).unwrap());
    shell.save("canary.yaml", text.replace("weight: 90", "weight: 50"));
    shell.save("adopted.yaml", text.replace("weight: 90", "weight: 20").replace("weight: 10", "weight: 80"));
    shell.run("undrift audit -f orders.yaml").await.exits(0).says("1 owner checked");
    shell.run("undrift audit -f adopted.yaml").await.exits(0).says("4 in sync");
    shell.run("undrift audit -f canary.yaml --fail-on reported").await.exits(1).says("would overwrite that");
    for (choice, code) in [("traffic", 1), ("access,routing", 0), ("held,deferred", 0), ("none", 0), ("trafic", 2)] {
        shell.run(&format!("undrift audit --fail-on {choice}")).await.exits(code);
    }
    world.cluster.refuse();
    shell.run("undrift audit -f orders.yaml --fail-on none").await.exits(2);
}

#[tokio::test]
async fn a_misspelt_backend_fails_the_gate_and_a_missing_namespace_is_pointed_out() {
    let world = example().await;
    let shell = world.shell();
    shell.save("misspelt.yaml", example_text().replace("{name: cart-v2, port", "{name: cart-v3, port"));
    let audit = shell.run("undrift audit -f misspelt.yaml --fail-on reported").await.exits(1);
    let audit = audit.says("finds no backend Service shop/cart-v3").says("shop/cart-v2 (weight 10)");
    assert!(!audit.out.contains("tg-"), "{}", audit.out);

    let valid = NEW_OBJECTS.replace(
        "[{endpointGroups: [{endpoints: [{type: Ingress, name: a}, {type: Ingress, name: b}]}]}]",
        "[{protocol: TCP, portRanges: [{fromPort: 80, toPort: 80}]}]",
    );
    shell.save("new.yaml", valid);
    let audit = shell.run("undrift audit -f new.yaml --fail-on none").await.exits(0);
    audit.says("names no namespace, so it goes in default").says("the manifests would create this");
}

#[tokio::test]
async fn neither_the_policy_nor_a_slip_gets_an_edit_past_the_gate() {
    let world = example().await;
    world.set_policy("rules: [{action: ignore}]").await;
    let shell = world.shell();
    for (from, to, gate, code, said) in [
        ("role/storefront", "root", "access", 1, "would change this"),
        ("\"Statement\"", "Statement", "reported", 1, "not JSON"),
        ("{name: mesh, sectionName", "{name: mseh, sectionName", "access", 1, "no longer look after"),
        ("  name: cart\n", "  nmae: cart\n", "none", 2, "has no metadata.name"),
        ("networking.k8s.io/v1\nkind: HTTPRoute", "network.k8s.io/v1\nkind: HTTPRoute", "none", 2, "apiVersion"),
        ("/v1\nkind: HTTPRoute", "/v9\nkind: HTTPRoute", "none", 2, "apiVersion"),
    ] {
        shell.save("edit.yaml", example_text().replace(from, to));
        shell.run(&format!("undrift audit -f edit.yaml --fail-on {gate}")).await.exits(code).says(said);
    }
}

#[tokio::test]
async fn an_edit_that_mends_a_rejected_route_is_not_taken_for_rejected() {
    let world = example().await;
    let mut route = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
    let condition = &mut route["status"]["parents"][0]["conditions"][0];
    (condition["status"], condition["reason"]) = ("False".into(), "UnsupportedValue".into());
    world.cluster.set_status("HTTPRoute", "shop", "orders", route["status"].take()).await.unwrap();
    let shell = world.shell();
    shell.run("undrift audit httproute/shop/orders").await.exits(1).says("rejects");
    shell.save("edit.yaml", example_text().replace("value: /orders", "value: /order"));
    shell.run("undrift audit -f edit.yaml --fail-on reported").await.exits(0).says("would change");
}

#[tokio::test]
async fn files_are_read_as_kubectl_reads_them_and_a_bad_one_is_named() {
    let world = example().await;
    let (shell, text) = (world.shell(), example_text().replace("weight: 90", "weight: 50"));
    shell.save("plain.yaml", &text);
    let expected = shell.run("undrift audit -f plain.yaml").await.exits(1).out;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": crate::support::objects(&text)});
    let repeated = text.replace("kind: HTTPRoute\n", "kind: Gateway\nkind: HTTPRoute\n");
    for content in files::as_people_save(&text).into_iter().chain([format!("{list:#}").into(), repeated.into()]) {
        shell.save("other.yaml", content);
        assert_eq!(shell.run("undrift audit -f other.yaml -f plain.yaml").await.exits(1).out, expected);
    }

    shell.save("empty.yaml", "# nothing\n");
    shell.save("text.yaml", text.replace("weight: 50", "weight: half"));
    shell.save("chart.yaml", "kind: HTTPRoute\n{{- if .Values.on }}\nspec: {}\n");
    shell.save("same.yaml", example_text());
    shell.save("other.yaml", NEW_OBJECTS.split("---\n").nth(2).unwrap());
    let lines = ["empty.yaml", "absent.yaml", "text.yaml", "chart.yaml", "plain.yaml -f same.yaml", "other.yaml"];
    let lines = lines.map(|rest| format!("undrift audit -f {rest}"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
}
