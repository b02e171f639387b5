//! Compares auth policies as policies, since Lattice does not return the text that it was given.

use serde_json::Value;

/// The policy on one line, as Lattice wants it. `None` if it is not JSON.
pub fn compact(policy: &str) -> Option<String> {
    serde_json::from_str::<Value>(policy).ok().map(|policy| policy.to_string())
}

pub fn is_same(a: &str, b: &str) -> bool {
    parse(a) == parse(b)
}

/// Whether `new` provably lets in everyone that `old` does, and someone else too.
pub fn is_looser(new: &str, old: &str) -> bool {
    let (new, old) = (grants(&parse(new)), grants(&parse(old)));
    admits_all_of(&new, &old) && !admits_all_of(&old, &new)
}

pub fn parse(policy: &str) -> Value {
    serde_json::from_str(policy).map_or_else(|_| policy.into(), canonical)
}

/// A list's order means nothing in a policy, and a list of one is the same as its item.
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
            Value::Object(members.into_iter().map(|(key, member)| (key, canonical(member))).collect())
        }
        scalar => scalar,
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
            && self.scope.iter().zip(&other.scope).all(|(own, other)| own == "*" || own == other)
            && (is_unqualified || self.qualifiers == other.qualifiers)
    }
}

fn grants(policy: &Value) -> Vec<Grant> {
    let mut grants = Vec::new();
    for statement in each(&policy["Statement"]) {
        let principals = match &statement["Principal"] {
            Value::Object(kinds) => kinds.values().flat_map(each).collect(),
            anyone => vec![anyone],
        };
        let qualifiers = ["Condition", "NotPrincipal", "NotAction", "NotResource"].map(|key| statement[key].clone());
        for principal in principals {
            for action in each(&statement["Action"]) {
                grants.extend(each(&statement["Resource"]).iter().map(|resource| Grant {
                    allows: statement["Effect"] == "Allow",
                    scope: [principal, action, resource].map(Value::clone),
                    qualifiers: qualifiers.to_vec(),
                }));
            }
        }
    }
    grants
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
        let statement = |(effect, principal): &(&str, Value)| json!({"Effect": effect, "Principal": principal, "Action": "vpc-lattice-svcs:Invoke", "Resource": "*"});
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
    fn a_policy_is_looser_only_if_it_admits_strictly_more() {
        let allow = |principals: Value| ("Allow", json!({"AWS": principals}));
        let one = policy(&[allow(json!("a"))]);
        let two = policy(&[allow(json!(["a", "b"]))]);
        let anyone = policy(&[("Allow", json!("*"))]);
        let anyone_but_one = policy(&[("Allow", json!("*")), ("Deny", json!({"AWS": "b"}))]);
        for (wide, narrow) in [(&two, &one), (&anyone, &two), (&anyone, &anyone_but_one)] {
            assert!(is_looser(wide, narrow) && !is_looser(narrow, wide), "{wide} {narrow}");
        }
        assert!(!is_looser(&one, &one));
        assert!(!is_looser(&one, &policy(&[allow(json!("b"))])));
    }
}
