//! Which ACM certificate the controller picks for a host name.

#[derive(Clone, Debug)]
pub struct Certificate {
    pub arn: String,
    pub names: Vec<String>,
    /// Nanoseconds since the epoch.
    pub issued_at: Option<i128>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Wildcard,
    Exact,
}

impl Certificate {
    pub fn covers(&self, host: &str) -> bool {
        self.fit(host).is_some()
    }

    /// The first name that matches decides, even if a later one is exact.
    fn fit(&self, host: &str) -> Option<Fit> {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        self.names.iter().find_map(|name| match name.strip_prefix("*.").zip(parent) {
            _ if name.eq_ignore_ascii_case(host) => Some(Fit::Exact),
            Some((domain, parent)) if domain.eq_ignore_ascii_case(parent) => Some(Fit::Wildcard),
            _ => None,
        })
    }
}

/// Exact beats wildcard, then newer beats older, then the listing's order decides.
pub fn discover<'c>(certificates: &'c [Certificate], host: &str) -> Option<&'c Certificate> {
    let fitting = certificates.iter().rev().filter(|certificate| certificate.covers(host));
    fitting.max_by_key(|certificate| (certificate.fit(host), certificate.issued_at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_certificate_is_exact_then_newest_then_first() {
        let certificates = [
            ("old-wildcard", &["*.example.com"][..], 1),
            ("new-wildcard", &["*.example.com", "late.example.com"], 5),
            ("twin", &["*.example.com"], 5),
            ("exact", &["API.example.com"], 2),
            ("late", &["late.example.com"], 0),
        ]
        .map(|(arn, names, issued_at)| Certificate {
            arn: arn.to_owned(),
            names: names.iter().map(ToString::to_string).collect(),
            issued_at: Some(issued_at),
        });
        for (host, expected) in [
            ("api.example.com", Some("exact")),
            ("web.example.com", Some("new-wildcard")),
            ("late.example.com", Some("late")),
            ("a.b.example.com", None),
            ("example.com", None),
        ] {
            assert_eq!(discover(&certificates, host).map(|found| found.arn.as_str()), expected, "{host}");
        }
    }
}
