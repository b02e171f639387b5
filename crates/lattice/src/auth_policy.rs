//! Compares auth policies as policies, since Lattice does not return the text that it was given.

use serde_json::Value;

/// Comparing takes the square of this. A policy that multiplies out to more proves nothing.
const MAX_GRANTS: usize = 1000;

/// The policy on one line, as Lattice wants it. `None` if it is not JSON.
pub fn compact(policy: &str) -> Option<String> {
    serde_json::from_str::<Value>(policy).ok().map(|policy| policy.to_string())
}

pub fn is_same(a: &str, b: &str) -> bool {
    parse(a) == parse(b)
}

/// Whether `new` provably lets in nobody that `old` keeps out.
pub fn is_as_tight(new: &str, old: &str) -> bool {
    let (new, old) = (parse(new), parse(old));
    new == old || grants(&old).zip(grants(&new)).is_some_and(|(old, new)| admits_all_of(&old, &new))
}

pub fn parse(policy: &str) -> Value {
    serde_json::from_str(policy).map_or_else(|_| policy.into(), canonical)
}

/// A list's order means nothing, a list of one is its item, and a flag or a number is its text.
fn canonical(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<Value> = items.into_iter().map(canonical).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            if items.len() == 1 { items.remove(0) } else { Value::Array(items) }
        }
        Value::Object(mut members) => {
            members.sort_keys();
            if let Some(principals) = members.get_mut("AWS") {
                by_account(principals);
            }
            members.into_iter().map(|(key, member)| (key, canonical(member))).collect()
        }
        Value::String(text) => text.into(),
        Value::Null => Value::Null,
        scalar => scalar.to_string().into(),
    }
}

/// As a principal, and only there, an account's id and its root's ARN are the same.
fn by_account(principals: &mut Value) {
    match principals {
        Value::Array(principals) => principals.iter_mut().for_each(by_account),
        Value::String(principal) => {
            let root = principal.strip_suffix(":root").and_then(|arn| arn.split_once(":iam::"));
            if let Some((_, account)) = root.filter(|(_, account)| account.bytes().all(|byte| byte.is_ascii_digit())) {
                *principal = account.to_owned();
            }
        }
        _ => {}
    }
}

/// One principal, action and resource of a statement.
struct Grant {
    allows: bool,
    scope: [Value; 3],
    /// The conditions and the negated elements, which we compare and do not interpret.
    qualifiers: Vec<Value>,
}

impl Grant {
    fn covers(&self, other: &Self) -> bool {
        let is_unqualified = self.qualifiers.iter().all(Value::is_null);
        self.allows == other.allows
            && self.scope.iter().zip(&other.scope).all(|(own, other)| own == other || is_under_wildcard(own, other))
            && (is_unqualified || self.qualifiers == other.qualifiers)
    }
}

fn is_under_wildcard(pattern: &Value, value: &Value) -> bool {
    let stem = pattern.as_str().and_then(|pattern| pattern.strip_suffix('*'));
    stem.is_some_and(|stem| value.as_str().unwrap_or_default().starts_with(stem))
}

fn grants(policy: &Value) -> Option<Vec<Grant>> {
    let mut grants = Vec::new();
    for statement in each(&policy["Statement"]) {
        let principals = match &statement["Principal"] {
            Value::Object(kinds) => kinds.values().flat_map(each).collect(),
            anyone => vec![anyone],
        };
        let qualifiers = ["Condition", "NotPrincipal", "NotAction", "NotResource"].map(|key| statement[key].clone());
        let (actions, resources) = (each(&statement["Action"]), each(&statement["Resource"]));
        if grants.len() + principals.len() * actions.len() * resources.len() > MAX_GRANTS {
            return None;
        }
        for principal in principals {
            for action in actions {
                grants.extend(resources.iter().map(|resource| Grant {
                    allows: statement["Effect"] == "Allow",
                    scope: [principal, action, resource].map(Value::clone),
                    qualifiers: qualifiers.to_vec(),
                }));
            }
        }
    }
    Some(grants)
}

fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn admits_all_of(wide: &[Grant], narrow: &[Grant]) -> bool {
    let is_covered = |grant: &Grant, by: &[Grant]| by.iter().any(|other| other.covers(grant));
    narrow.iter().filter(|grant| grant.allows).all(|allow| is_covered(allow, wide))
        && wide.iter().filter(|grant| !grant.allows).all(|deny| is_covered(deny, narrow))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(statements: &[(&str, Value)]) -> String {
        let statement = |(effect, principal): &(&str, Value)| {
            json!({
                "Effect": effect,
                "Principal": principal,
                "Action": "vpc-lattice-svcs:Invoke",
                "Resource": "*",
            })
        };
        json!({"Statement": Vec::from_iter(statements.iter().map(statement))}).to_string()
    }

    #[test]
    fn spacing_order_and_lists_of_one_do_not_count() {
        let spaced =
            "{\n  \"Version\": \"1\",\n  \"Statement\": [{\"Action\": [\"b\", \"a\"], \"Resource\": [\"*\"]}]\n}";
        assert!(is_same(spaced, r#"{"Statement":{"Resource":"*","Action":["a","b"]},"Version":"1"}"#));
        assert!(!is_same(spaced, r#"{"Statement":{"Resource":"*","Action":["a"]},"Version":"1"}"#));
    }

    #[test]
    fn a_policy_is_as_tight_only_if_it_provably_admits_nobody_new() {
        let allow = |principals: Value| ("Allow", json!({"AWS": principals}));
        let one = policy(&[allow(json!("a"))]);
        let two = policy(&[allow(json!(["a", "b"]))]);
        let anyone = policy(&[("Allow", json!("*"))]);
        let anyone_but_one = policy(&[("Allow", json!("*")), ("Deny", json!({"AWS": "b"}))]);
        let any_action = one.replace("Invoke", "*");
        for (wide, narrow) in [(&two, &one), (&anyone, &two), (&anyone, &anyone_but_one), (&any_action, &one)] {
            assert!(is_as_tight(narrow, wide) && !is_as_tight(wide, narrow), "{wide} {narrow}");
        }
        assert!(is_as_tight(&one, &one));
        assert!(!is_as_tight(&one, &policy(&[allow(json!("b"))])));
    }

    #[test]
    fn an_account_is_its_root_and_a_flag_is_its_text() {
        let with = |principal: &str, flag: Value| {
            json!({"Principal": {"AWS": principal}, "Condition": {"Bool": {"a": flag}}}).to_string()
        };
        assert!(is_same(&with("111122223333", true.into()), &with("arn:aws:iam::111122223333:root", "true".into())));
        assert!(!is_same(&with("a", "111122223333".into()), &with("a", "arn:aws:iam::111122223333:root".into())));
        assert!(!is_same(&with("*", true.into()), &with("arn:aws:iam::*:root", true.into())));
    }

    #[test]
    fn a_policy_that_multiplies_out_to_millions_is_not_compared() {
        let many: Vec<String> = (0..200).map(|index| index.to_string()).collect();
        let huge =
            json!({"Statement": {"Effect": "Allow", "Principal": {"AWS": many}, "Action": many, "Resource": many}})
                .to_string();
        assert!(
            is_as_tight(&huge, &huge)
                && !is_as_tight(&huge, &policy(&[("Allow", json!("*"))]).replace("vpc-lattice-svcs:Invoke", "*"))
        );
    }
}
