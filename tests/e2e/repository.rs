//! A Git repository with the fixtures in several styles, and real Kustomize and Helm to render them.

use serde_json::{Value, json};
use undrift_sandbox::manifests;

use crate::support::{World, in_repository, shell::Shell};

/// Each folder, and what turns it into the input of `audit -f`.
const STYLES: [(&str, &str); 4] = [
    ("plain", "undrift audit -f plain"),
    ("crlf", "undrift audit -f crlf $OWNER"),
    ("base", "kustomize build base >built && undrift audit -f - $OWNER <built"),
    ("chart/templates", "helm template shop chart >built && undrift audit -f - $OWNER <built"),
];

pub struct Repository {
    shell: Shell,
    /// What Git shows of each adoption.
    pub diffs: String,
}

pub fn shell_with_tools(world: &World) -> Shell {
    let mut shell = world.shell();
    shell
        .variables
        .entry("PATH".to_owned())
        .and_modify(|path| *path += &format!(":{}", std::env::var("PATH").unwrap()));
    shell
}

impl Repository {
    pub async fn new(world: &World) -> Self {
        let shell = shell_with_tools(world);
        shell.run("mkdir -p plain crlf base overlay chart/templates").await.exits(0);
        for name in ["shop.yaml", "edge.yaml"] {
            let text = std::fs::read_to_string(in_repository("tests/fixtures").join(name)).unwrap();
            let objects = manifests::parse(&text).unwrap();
            let written = |write: fn(&Value) -> String| Vec::from_iter(objects.iter().map(write)).join("---\n");
            shell.save(&format!("plain/{name}"), &text);
            shell.save(&format!("crlf/{name}"), text.replace('\n', "\r\n"));
            shell.save(&format!("base/{name}"), written(|it| serde_saphyr::to_string(it).unwrap()));
            shell.save(&format!("chart/templates/{name}"), written(|it| format!("# In flow style.\n{it:#}\n")));
        }
        shell.save("base/kustomization.yaml", "resources: [shop.yaml, edge.yaml]\n");
        shell.save("overlay/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]\n");
        shell.save("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}\n");
        shell.run("git init -q . && git add plain crlf base chart").await.exits(0);
        for (_, audit) in STYLES {
            shell.run(audit).await.exits(0).says("11 in sync");
        }
        Self { shell, diffs: String::new() }
    }

    /// For drift that stands.
    pub async fn round_trip(&mut self, owner: &str, name: &str) {
        self.shell.variables.insert("OWNER".to_owned(), owner.to_owned());
        let run = async |line: &str, code: i32| {
            let ran = self.shell.run(line).await;
            assert_eq!(ran.code, code, "{name}\n{ran}");
            ran.out
        };
        run(STYLES[1].1, 1).await;
        let patch = self.shell.run("undrift adopt $OWNER -o kustomize >overlay/patch.yaml").await;
        if patch.code == 0 {
            run("kustomize build overlay >built && undrift audit -f - $OWNER <built", 0).await;
        } else {
            self.diffs += &format!("# {name}: {}", patch.err);
        }
        for (folder, audit) in STYLES {
            run(&format!("undrift adopt $OWNER --into {folder} && {audit}"), 0).await;
        }

        let changed_lines = |folder| format!("git diff -U0 {folder} | grep '^[-+]' | grep -v -e '^--- ' -e '^+++ '");
        let plain = run(&changed_lines("plain"), 0).await;
        assert_eq!(run(&changed_lines("crlf"), 0).await, plain.replace('\n', "\r\n"), "{name}");
        let others = run("git diff --numstat base chart && git add plain crlf base chart", 0).await;
        self.diffs += &format!("# {name}\n{plain}{}\n", others.replace('\t', " "));
    }
}

#[tokio::test]
async fn for_a_value_from_a_helm_chart_it_gives_the_field_and_the_value_that_make_the_audit_clean() {
    let text = std::fs::read_to_string(in_repository("examples/shop.yaml")).unwrap();
    let world = World::converged(manifests::parse(&text).unwrap()).await;
    let (shell, aws) = (shell_with_tools(&world), &world.operator);
    let release = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}});
    world.cluster.patch("TargetGroupPolicy", "shop", "cart-v1", release).await.unwrap();
    shell.run("mkdir -p chart/templates").await.exits(0);
    shell.save("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}\n");
    shell.save("chart/values.yaml", "interval: 10\n");
    let template = text
        .replace("  namespace: shop\n", "")
        .replace("intervalSeconds: 10", "intervalSeconds: {{ .Values.interval }} ");
    shell.save("chart/templates/shop.yaml", template);
    let audit = |flags: &str| format!("helm template shop chart {flags} | undrift audit -n shop -f -");
    shell.run(&audit("")).await.exits(0).says("4 in sync");

    let mut check = aws.group("shop-cart-v1")["config"]["healthCheck"].take();
    check["healthCheckIntervalSeconds"] = 25.into();
    aws.edit("UpdateTargetGroup", &aws.group("shop-cart-v1"), json!({"healthCheck": check}));
    shell.run(&audit("")).await.exits(1);
    let refused = shell.run("undrift adopt httproute/shop/cart --into chart").await.exits(1);
    refused.says("Helm manages it").says("synced away").says("spec.healthCheck.intervalSeconds: 25");
    shell.run(&audit("--set interval=25")).await.exits(0).says("4 in sync");
}
