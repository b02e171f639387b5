//! A route with its backends, its edits, and the facts about AWS that it declares. It shares nothing with the product.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_sandbox::console::NormalizedState;

use super::rng::Rng;
use crate::{
    support::tag_key,
    worlds::{items, text},
};

pub const NAMESPACE: &str = "soak";
pub const NETWORK: &str = "mesh";
const BACKENDS: [&str; 3] = ["a", "b", "c"];
const MOST_RULES: usize = 4;

/// Sentences such as `r0: group a has target 10.0.0.1:8080`. Each begins with its route's name.
pub type Facts = BTreeSet<String>;

#[derive(Clone)]
struct Rule {
    path: String,
    /// The weights of the first few of [`BACKENDS`].
    weights: Vec<usize>,
}

#[derive(Clone)]
pub struct Spec {
    pub name: String,
    rules: Vec<Rule>,
    team: String,
    standalone: bool,
    /// Of the first backend.
    health_path: String,
    pods: [Vec<String>; BACKENDS.len()],
}

impl Spec {
    pub fn new(index: usize) -> Self {
        let rule = |path: &str, weights: &[usize]| Rule { path: path.to_owned(), weights: weights.to_vec() };
        Self {
            name: format!("r{index}"),
            rules: vec![rule("/first", &[90, 10]), rule("/second", &[1])],
            team: "first".to_owned(),
            standalone: false,
            health_path: "/healthz".to_owned(),
            pods: std::array::from_fn(|backend| {
                vec![format!("10.{index}.{backend}.1"), format!("10.{index}.{backend}.2")]
            }),
        }
    }

    /// `serial` makes a value that no earlier spec had. Returns what was done, and the object to apply.
    pub fn edit(&mut self, rng: &mut Rng, serial: usize) -> (&'static str, Value) {
        let (rule, count) = (rng.below(self.rules.len()), self.rules.len());
        let what = match rng.below(9) {
            0 if count < MOST_RULES => {
                self.rules.insert(rule, Rule { path: format!("/added-{serial}"), weights: vec![1] });
                "add a rule"
            }
            1 if count > 1 => {
                self.rules.remove(rule);
                "remove a rule"
            }
            2 if count > 1 => {
                self.rules.rotate_left(1);
                "reorder the rules"
            }
            3 => {
                self.rules[rule].path = format!("/moved-{serial}");
                "change a match"
            }
            4 => {
                self.rules[rule].weights.resize(1 + rng.below(BACKENDS.len()), 5);
                "change the backends"
            }
            5 => {
                self.team = format!("team-{serial}");
                "change a tag"
            }
            6 => {
                self.standalone = !self.standalone;
                "switch standalone"
            }
            7 => {
                self.health_path = format!("/healthz-{serial}");
                return ("change the health check", self.policy());
            }
            _ => {
                self.rules[rule].weights[0] = 100 + serial % 800;
                "change a weight"
            }
        };
        (what, self.route())
    }

    /// A pod comes, goes or is replaced. Returns the object to apply.
    pub fn churn(&mut self, rng: &mut Rng, serial: usize) -> Value {
        let backend = rng.below(self.backends_in_use());
        let pods = &mut self.pods[backend];
        let (goes, comes) = [(true, false), (false, true), (true, true)][rng.below(3)];
        if goes && !pods.is_empty() {
            pods.remove(0);
        }
        if comes {
            pods.push(format!("10.100.{}.{}", serial / 200 % 256, 10 + serial % 200));
        }
        self.slice(backend)
    }

    pub fn objects(&self) -> Vec<Value> {
        let ports = json!([{"name": "web", "port": 80, "targetPort": 8080}]);
        let service = |backend| object("v1", "Service", &self.backend(backend), json!({"ports": ports}));
        let backends = (0..BACKENDS.len()).flat_map(|backend| [service(backend), self.slice(backend)]);
        backends.chain([self.policy(), self.route()]).collect()
    }

    /// The groups that it needs, as [`undrift_sandbox::Console::groups`] takes them.
    pub fn groups(&self) -> Vec<String> {
        (0..self.backends_in_use()).map(|backend| format!("{NAMESPACE}-{}", self.backend(backend))).collect()
    }

    pub fn facts(&self) -> Facts {
        let tagged = |part: &str| [format!("{part} exists"), format!("{part} has tag team={}", self.team)];
        let mut facts = Vec::from_iter(["service", "listener"].into_iter().flat_map(tagged));
        facts.push("listener answers 404".to_owned());
        if !self.standalone {
            facts.extend(tagged("association"));
        }
        for (index, Rule { path, weights }) in self.rules.iter().enumerate() {
            let shares = BACKENDS.iter().zip(weights).map(|(backend, weight)| format!("{backend}={weight}"));
            facts.extend(tagged(&format!("rule {path}")));
            facts.push(format!("rule {path} has priority {}", index + 1));
            facts.push(format!("rule {path} forwards {}", Vec::from_iter(shares).join(",")));
        }
        for (index, backend) in BACKENDS.iter().enumerate().take(self.backends_in_use()) {
            facts.extend(tagged(&format!("group {backend}")));
            facts.push(format!("group {backend} checks {}", if index == 0 { &self.health_path } else { "/" }));
            facts.extend(self.pods[index].iter().map(|pod| format!("group {backend} has target {pod}:8080")));
        }
        facts.into_iter().map(|fact| format!("{}: {fact}", self.name)).collect()
    }

    /// Whether `fact` is about a group that the route no longer uses, which is the collector's to remove.
    pub fn has_dropped(&self, fact: &str) -> bool {
        let mut dropped = BACKENDS[self.backends_in_use()..].iter();
        dropped.any(|backend| fact.starts_with(&format!("{}: group {backend} ", self.name)))
    }

    fn backends_in_use(&self) -> usize {
        self.rules.iter().map(|rule| rule.weights.len()).max().unwrap_or_default()
    }

    fn backend(&self, index: usize) -> String {
        format!("{}-{}", self.name, BACKENDS[index])
    }

    fn route(&self) -> Value {
        let rule = |rule: &Rule| {
            let share = |(index, weight)| json!({"name": self.backend(index), "port": 80, "weight": weight});
            let shares: Vec<Value> = rule.weights.iter().enumerate().map(share).collect();
            json!({"matches": [{"path": {"value": rule.path}}], "backendRefs": shares})
        };
        let spec = json!({"parentRefs": [{"name": NETWORK}], "rules": Vec::from_iter(self.rules.iter().map(rule))});
        let mut route = object("gateway.networking.k8s.io/v1", "HTTPRoute", &self.name, spec);
        route["metadata"]["annotations"] =
            json!({tag_key("tags"): format!("team={}", self.team), tag_key("standalone"): self.standalone.to_string()});
        route
    }

    fn policy(&self) -> Value {
        let target = json!({"group": "", "kind": "Service", "name": self.backend(0)});
        let spec = json!({"targetRef": target, "healthCheck": {"path": self.health_path}});
        object("application-networking.k8s.aws/v1alpha1", "TargetGroupPolicy", &self.name, spec)
    }

    fn slice(&self, backend: usize) -> Value {
        let name = self.backend(backend);
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"namespace": NAMESPACE, "name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": [{"name": "web", "port": 8080}],
            "endpoints": Vec::from_iter(self.pods[backend].iter().map(|pod| json!({"addresses": [pod]}))),
        })
    }
}

pub fn gateway() -> Value {
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80});
    let spec = json!({"gatewayClassName": "amazon-vpc-lattice", "listeners": [listener]});
    object("gateway.networking.k8s.io/v1", "Gateway", NETWORK, spec)
}

fn object(api: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec})
}

/// What holds in AWS, in the words of [`Spec::facts`].
pub fn facts_in(normalized_state: &NormalizedState) -> Facts {
    let mut all = Facts::new();
    for (place, content) in normalized_state {
        let words: Vec<&str> =
            place.trim_end_matches(" (again)").split(' ').map(|word| word.trim_matches('"')).collect();
        let (part, mut facts) = match words[..] {
            ["network", ..] => continue,
            ["group", label, ..] => {
                let target = |target: &Value| format!("has target {}:{}", text(&target["id"]), target["port"]);
                let check = format!("checks {}", text(&content["config"]["healthCheck"]["path"]));
                (
                    format!("group {}", backend_in(label)),
                    items(&content["targets"]).iter().map(target).chain([check]).collect(),
                )
            }
            ["service", _] => ("service".to_owned(), Vec::new()),
            ["service", _, "in", NETWORK] => ("association".to_owned(), Vec::new()),
            ["service", _, "listener", "HTTP", "80"] => {
                ("listener".to_owned(), vec![action(&content["defaultAction"])])
            }
            ["service", _, "listener", "HTTP", "80", "rule", priority] => {
                let path = text(&content["match"]["httpMatch"]["pathMatch"]["match"]["prefix"]);
                (format!("rule {path}"), vec![format!("has priority {priority}"), action(&content["action"])])
            }
            _ => (place.clone(), Vec::new()),
        };
        let tags = content["tags"].as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with(&tag_key("")));
        facts.extend(tags.map(|(key, value)| format!("has tag {key}={}", text(value))).chain(["exists".to_owned()]));
        let route = words[1].split('-').find(|word| *word != NAMESPACE).unwrap();
        all.extend(facts.into_iter().map(|fact| format!("{route}: {part} {fact}")));
    }
    all
}

/// `a` for the label `soak-r0-a:80`.
fn backend_in(label: &str) -> &str {
    label.split(['-', ':']).nth(2).unwrap()
}

fn action(drawn: &Value) -> String {
    let share = |share: &Value| format!("{}={}", backend_in(text(&share[0])), share[1]);
    match &drawn[0]["statusCode"] {
        Value::Null => format!("forwards {}", Vec::from_iter(items(&drawn[1]).iter().map(share)).join(",")),
        status => format!("answers {status}"),
    }
}
