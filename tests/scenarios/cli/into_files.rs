//! `adopt --into`, where the files are not simply the cluster's objects. `tests/e2e/adopt.rs` has every kind of drift.

use std::os::unix::fs::PermissionsExt;

use super::*;

const INTO: &str = "undrift adopt httproute/shop/cart --into shop.yaml";

fn read(shell: &Shell, name: &str) -> String {
    std::fs::read_to_string(shell.home.path().join(name)).unwrap()
}

fn adopted(text: &str) -> String {
    text.replace("weight: 90", "weight: 20").replace("weight: 10", "weight: 80")
}

#[tokio::test]
async fn an_edit_that_waits_in_the_files_stays_and_a_second_run_changes_nothing() {
    let world = example().await;
    let new_rule = "  rules:\n    - matches: [{path: {value: /new}}]\n      backendRefs: [{name: cart-v1, port: 80}]\n";
    let text = example_text().replacen("  rules:\n", new_rule, 1).replace("/healthz", "/ready");
    let shell = world.shell();
    shell.save("shop.yaml", &text);
    shift_carts_weights(&world, 20);
    shell.run(&format!("{INTO} --dry-run")).await.exits(0).says("weight: 20");
    assert_eq!(read(&shell, "shop.yaml"), text);
    for said in ["Edited 1 file", "need no edit"] {
        shell.run(INTO).await.exits(0).says(said);
        assert_eq!(read(&shell, "shop.yaml"), adopted(&text));
    }
}

#[tokio::test]
async fn an_edit_that_waits_on_the_drifted_rule_itself_is_pointed_out() {
    let world = example().await;
    let (shell, renamed) = (world.shell(), example_text().replace("value: /checkout", "value: /pay"));
    shift_carts_weights(&world, 20);
    shell.save("shop.yaml", &renamed);
    shell.run(INTO).await.exits(1).says("not deployed; set the value in them by hand");
    assert_eq!(read(&shell, "shop.yaml"), renamed);
    shell.save("shop.yaml", example_text().replace("weight: 90", "weight: 50"));
    shell.run(INTO).await.exits(0).says("This overwrites it");
    assert_eq!(read(&shell, "shop.yaml"), adopted(&example_text()));
}

#[tokio::test]
async fn a_kustomization_tells_whose_file_it_is_and_whether_an_edit_would_count() {
    let world = example().await;
    let (shell, text) = (world.shell(), example_text().replace("  namespace: shop\n", ""));
    let into = async |folder| shell.run(&format!("undrift adopt httproute/shop/cart --into {folder}")).await;
    shift_carts_weights(&world, 20);
    shell.run("mkdir -p all/staging all/shop patched").await.exits(0);
    let patch = "patches: [{target: {kind: HTTPRoute, name: cart}, path: weights.json}]";
    for (folder, settings) in
        [("all/staging", "namespace: staging"), ("all/shop", "namespace: shop"), ("patched", patch)]
    {
        shell.save(&format!("{folder}/shop.yaml"), &text);
        shell.save(&format!("{folder}/kustomization.yaml"), settings);
    }
    into("all/staging/shop.yaml").await.exits(1).says("has the HTTPRoute cart of shop");
    into("patched").await.exits(1).says("may override the edit");
    into("all").await.exits(0);
    let files = ["all/staging", "patched", "all/shop"].map(|folder| read(&shell, &format!("{folder}/shop.yaml")));
    assert_eq!(files, [text.clone(), text.clone(), adopted(&text)]);
}

#[tokio::test]
async fn a_file_keeps_its_encoding_its_mode_and_its_link() {
    let world = example().await;
    let (shell, text) = (world.shell(), example_text().replace("  namespace: shop\n", ""));
    shift_carts_weights(&world, 20);
    let path = shell.home.path().join("target.yaml");
    std::os::unix::fs::symlink(&path, shell.home.path().join("shop.yaml")).unwrap();
    for (before, after) in files::as_people_save(&text).into_iter().zip(files::as_people_save(&adopted(&text))) {
        shell.save("target.yaml", before);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        shell.run(INTO).await.exits(0);
        assert_eq!(
            (std::fs::read(&path).unwrap(), path.metadata().unwrap().permissions().mode() & 0o777),
            (after, 0o640)
        );
    }
    let list = |text: &str| {
        format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": crate::support::objects(text)}))
    };
    shell.save("list.json", list(&text));
    shell.run("undrift adopt httproute/shop/cart --into list.json").await.exits(0);
    assert_eq!(read(&shell, "list.json"), list(&adopted(&text)));
}

#[tokio::test]
async fn what_cannot_be_edited_is_left_whole_with_the_field_and_the_value() {
    let world = example().await;
    let (shell, text) = (world.shell(), example_text());
    let release = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "shop"}}});
    world.cluster.patch("HTTPRoute", "shop", "cart", release).await.unwrap();
    shift_carts_weights(&world, 20);
    shell.run("mkdir twice chart empty").await.exits(0);
    let files = [
        ("twice/a.yaml", text.clone()),
        ("twice/b.yaml", text.clone()),
        ("chart/route.yaml", text.replace("weight: 90", "weight: {{ .Values.weight }}")),
        (
            "anchor.yaml",
            text.replace("- {name: cart-v1, port: 80, w", "- &v1 {name: cart-v1, port: 80, w")
                .replace("- {name: cart-v1, port: 80}", "- *v1"),
        ),
    ];
    files.iter().for_each(|(name, content)| shell.save(name, content));
    let lines = [
        "--into twice",
        "--into chart",
        "--into empty",
        "--into anchor.yaml",
        "--into absent",
        "-o kubectl >/dev/null",
        "-o kustomize",
    ];
    let lines = lines.map(|rest| format!("undrift adopt httproute/shop/cart {rest}"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
    files.iter().for_each(|(name, content)| assert_eq!(read(&shell, name), *content));
}

#[tokio::test]
async fn with_no_owner_only_what_is_held_is_adopted() {
    let world = example().await;
    let (shell, aws) = (world.shell(), &world.operator);
    shell.save("shop.yaml", example_text());
    shell.run("undrift adopt").await.exits(0).says("No drift is held");
    shell.run("undrift hold ns/shop --class traffic --for 1h --reason failover").await.exits(0);
    shift_carts_weights(&world, 20);
    aws.edit(
        "UpdateTargetGroup",
        &aws.group("shop-cart-v1"),
        json!({"healthCheck": {"enabled": true, "path": "/other"}}),
    );
    aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 1), json!({"priority": 7}));
    shell.run("undrift adopt --into .").await.exits(0);
    assert_eq!(read(&shell, "shop.yaml"), adopted(&example_text()));
}

#[tokio::test]
async fn after_a_revert_it_points_to_the_change_and_that_goes_into_the_files() {
    let world = example().await;
    let shell = world.shell();
    shell.save("shop.yaml", example_text());
    shift_carts_weights(&world, 20);
    let report = world.deliver().await;
    let flag = format!("--change {}", report.only("httproute/shop/cart", "repaired")["change"].as_str().unwrap());
    shell.run("undrift adopt httproute/shop/cart").await.exits(0).says(&flag);
    shell.run(INTO).await.exits(0).says(&flag);
    shell.run(&format!("{INTO} {flag}")).await.exits(0);
    assert_eq!(read(&shell, "shop.yaml"), adopted(&example_text()));
}
