//! A route's rules: their matches, actions and priorities.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::LazyLock,
};

use undrift_core::model::{Owner, OwnerKind};

use super::{Backend, Behavior, Built, Context, Refusal, ReleaseModel, Rule, group::Backends, rejected};
use crate::{
    controller::Controller,
    kinds,
    model::{Action, HeaderMatch, Match, Pattern, Text, Weighted, key},
    objects::{
        Objects,
        types::{GrpcMethod, Method, Route, RouteMatch, RouteRule, ValueMatch},
    },
};

const MAX_HEADERS: usize = 5;
const MAX_BACKENDS: usize = 10;
const MAX_WEIGHT: i32 = 999;
const PRIORITIES: RangeInclusive<i64> = 1..=2000;

/// One entry of a route's `rules`, in Lattice's terms.
pub struct RuleEntry {
    /// `None` where only its backends count, as under TLS passthrough.
    pub matcher: Option<Match>,
    pub priority: i64,
    /// For each backendRef. `None` for one that the controller drops.
    pub backends: Vec<Option<Backend>>,
}

pub fn rule_entries(owner: &Owner, route: &Route, objects: &Objects, controller: &Controller) -> Vec<RuleEntry> {
    let mut backends = Backends::new(Context { owner, objects, controller }, route);
    let declared = declared(route, owner.kind);
    let priorities = BTreeMap::from_iter(priorities(route, declared.len(), backends.context.model()));
    let written = |(rule, priority): (&RouteRule, i64)| RuleEntry {
        matcher: matcher(rule, owner.kind).ok(),
        priority,
        backends: rule.backend_refs.iter().map(|reference| backends.resolve(reference).ok().flatten()).collect(),
    };
    declared.iter().zip(priorities.into_values()).map(written).collect()
}

/// The CRD gives an HTTPRoute without rules one that matches everything.
fn declared(route: &Route, kind: OwnerKind) -> &[RouteRule] {
    static IMPLIED: LazyLock<[RouteRule; 1]> = LazyLock::new(Default::default);
    route.spec.rules.as_deref().unwrap_or(if kind == kinds::HTTP_ROUTE { &*IMPLIED } else { &[] })
}

pub fn build(backends: &mut Backends) -> Built<Vec<Rule>> {
    let (route, kind) = (backends.route, backends.context.owner.kind);
    let declared = declared(route, kind);
    let mut rules: Vec<Rule> = Vec::new();
    for (index, priority) in priorities(route, declared.len(), backends.context.model()) {
        if !PRIORITIES.contains(&priority) {
            return rejected(format!("rule {index} would have priority {priority}, and Lattice takes 1 to 2000"));
        }
        let matcher = matcher(&declared[index], kind).or_else(|why| rejected(format!("rule {index} {why}")))?;
        let rule = Rule { priority: priority as i32, matcher, action: action(&declared[index], backends)? };
        match rules.iter_mut().find(|earlier| earlier.matcher == rule.matcher) {
            Some(earlier) if earlier.action == rule.action => *earlier = rule,
            Some(_) => {
                let reason = format!("two rules with different backends both match {}", rule.matcher);
                return Err(Refusal::Unstable(reason));
            }
            None => rules.push(rule),
        }
    }
    let mut taken = BTreeSet::new();
    if let Some(clash) = rules.iter().find(|rule| !taken.insert(rule.priority)) {
        return Err(Refusal::Unstable(format!("two rules would have priority {}", clash.priority)));
    }
    rules.sort_by_key(|rule| rule.priority);
    Ok(rules)
}

pub fn passthrough(backends: &mut Backends) -> Built<Action<Backend>> {
    let Some([rule]) = backends.route.spec.rules.as_deref() else {
        return rejected("TLS passthrough needs exactly one rule");
    };
    match action(rule, backends)? {
        Action::FixedResponse(_) => rejected("TLS passthrough needs a backend that exists"),
        forward => Ok(forward),
    }
}

pub fn priority_key(index: usize) -> String {
    format!("{}rule-{index}-priority", key::PREFIX)
}

fn priorities(route: &Route, count: usize, model: ReleaseModel) -> Vec<(usize, i64)> {
    let annotated = |index| {
        let text = route.metadata.annotation(&priority_key(index)).filter(|_| model.has(Behavior::PriorityAnnotations));
        text.map(|text| text.parse().unwrap_or(index as i64 + 1))
    };
    assign_priorities(&Vec::from_iter((0..count).map(annotated)))
}

/// Annotated rules go first. The others follow the last of them, which need not be the highest.
pub fn assign_priorities(annotated: &[Option<i64>]) -> Vec<(usize, i64)> {
    let mut assigned: Vec<(usize, i64)> =
        annotated.iter().enumerate().filter_map(|(index, priority)| Some((index, (*priority)?))).collect();
    for index in (0..annotated.len()).filter(|index| annotated[*index].is_none()) {
        assigned.push((index, assigned.last().map_or(1, |(_, priority)| priority.saturating_add(1))));
    }
    assigned
}

fn action(rule: &RouteRule, backends: &mut Backends) -> Built<Action<Backend>> {
    let mut shares = Vec::new();
    for reference in &rule.backend_refs {
        let weight = reference.weight.unwrap_or(1);
        shares.extend(backends.resolve(reference)?.map(|target_group| Weighted { target_group, weight }));
    }
    if shares.len() > MAX_BACKENDS || shares.iter().any(|share| share.weight > MAX_WEIGHT) {
        return rejected(format!(
            "Lattice takes at most {MAX_BACKENDS} backends in a rule, with weights up to {MAX_WEIGHT}"
        ));
    }
    let status = status_without_backend(backends.context.model());
    Ok(if shares.is_empty() { Action::FixedResponse(status) } else { Action::Forward(shares) })
}

pub fn status_without_backend(model: ReleaseModel) -> i32 {
    if model.has(Behavior::Answers500WithoutBackend) { 500 } else { 404 }
}

type Unsupported = Cow<'static, str>;

fn matcher(rule: &RouteRule, kind: OwnerKind) -> Result<Match, Unsupported> {
    let is_grpc = kind == kinds::GRPC_ROUTE;
    let everything = || Text::Prefix("/".to_owned());
    let (method, path, headers) = match &rule.matches[..] {
        [] => (None, everything(), &[][..]),
        [RouteMatch { query_params: Some(_), .. }] => return Err("matches on query parameters".into()),
        [RouteMatch { method: Some(Method::Grpc(method)), headers, .. }] => (None, grpc_path(method)?, &headers[..]),
        [_] if is_grpc => return Err("has a match without a method, on which the controller panics".into()),
        [RouteMatch { path, method, headers, .. }] => {
            let method = if let Some(Method::Http(method)) = method { Some(method.clone()) } else { None };
            (method, path.as_ref().map_or_else(|| Ok(everything()), http_path)?, &headers[..])
        }
        _ => return Err("has more than one match".into()),
    };
    if headers.len() > MAX_HEADERS {
        return Err(format!("matches on more than {MAX_HEADERS} headers").into());
    }
    Ok(Match {
        method: if is_grpc { Some("POST".to_owned()) } else { method },
        path: Some(Pattern { text: path, case_sensitive: true }),
        headers: headers.iter().map(header).collect::<Result<_, _>>()?,
    })
}

fn http_path(path: &ValueMatch) -> Result<Text, Unsupported> {
    let value = path.value.clone().unwrap_or_else(|| "/".to_owned());
    match path.r#type.as_deref() {
        None | Some("PathPrefix") => Ok(Text::Prefix(value)),
        Some("Exact") => Ok(Text::Exact(value)),
        Some(other) => Err(format!("matches its path by {other}").into()),
    }
}

fn grpc_path(method: &GrpcMethod) -> Result<Text, Unsupported> {
    match (method.r#type.as_deref().unwrap_or("Exact"), &method.service, &method.method) {
        ("Exact", Some(service), Some(method)) => Ok(Text::Exact(format!("/{service}/{method}"))),
        ("Exact", Some(service), None) => Ok(Text::Prefix(format!("/{service}/"))),
        ("Exact", None, None) => Ok(Text::Prefix("/".to_owned())),
        ("Exact", None, Some(_)) => Err("names a method without its service".into()),
        (other, ..) => Err(format!("matches its method by {other}").into()),
    }
}

fn header(header: &ValueMatch) -> Result<HeaderMatch, Unsupported> {
    match header.r#type.as_deref() {
        None | Some("Exact") => {
            let text = Text::Exact(header.value.clone().unwrap_or_default());
            Ok(HeaderMatch { name: header.name.clone(), pattern: Pattern { text, case_sensitive: false } })
        }
        Some(other) => Err(format!("matches the header {} by {other}", header.name).into()),
    }
}
