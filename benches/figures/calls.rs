//! Counts the function's calls to every service, Kubernetes included.

use std::{collections::BTreeMap, fmt};

use undrift_sandbox::aws::TableUnits;

use crate::support::World;

pub const KUBERNETES: &str = "kubernetes";
pub const TABLE: &str = "dynamodb";
/// undrift's calls to the last four are data events, which a trail leaves out unless it is told otherwise.
const NOT_IN_CLOUDTRAIL: [&str; 5] = [KUBERNETES, TABLE, "sns", "sqs", "events"];

pub struct Calls {
    /// By service, then by operation. Retries and refused calls count.
    counts: BTreeMap<String, BTreeMap<String, usize>>,
    table_writes: usize,
    table_units: TableUnits,
    pub kubernetes_bytes: usize,
}

impl Calls {
    pub async fn during<T>(world: &World, work: impl Future<Output = T>) -> (Self, T) {
        let (mark, before) = (world.mark(), world.aws.table_units());
        let earlier_requests = Vec::from_iter(world.clusters.iter().map(|cluster| cluster.requests().len()));
        let result = work.await;
        let (calls, after) = (world.calls_since(mark), world.aws.table_units());
        let of_clusters = world.clusters.iter().zip(earlier_requests);
        let requests = Vec::from_iter(of_clusters.flat_map(|(cluster, earlier)| cluster.requests().split_off(earlier)));

        let mut counts = BTreeMap::<String, BTreeMap<String, usize>>::new();
        let mut count = |service: &str, operation| {
            *counts.entry(service.to_owned()).or_default().entry(operation).or_default() += 1;
        };
        calls.iter().for_each(|call| count(&call.service, call.operation.clone()));
        for request in &requests {
            let resource = if request.resource.is_empty() { "discovery" } else { &request.resource };
            count(KUBERNETES, format!("{} {resource}", request.verb));
        }
        let calls = Self {
            counts,
            table_writes: calls.iter().filter(|call| call.service == TABLE && call.write).count(),
            table_units: TableUnits { read: after.read - before.read, written: after.written - before.written },
            kubernetes_bytes: requests.iter().map(|request| request.bytes).sum(),
        };
        (calls, result)
    }

    pub fn total(&self) -> usize {
        self.services().map(|service| self.to(service)).sum()
    }

    pub fn to(&self, service: &str) -> usize {
        self.counts.get(service).map_or(0, |operations| operations.values().sum())
    }

    pub fn recorded_by_cloudtrail(&self) -> usize {
        self.services().filter(|service| !NOT_IN_CLOUDTRAIL.contains(service)).map(|service| self.to(service)).sum()
    }

    pub fn by_operation(&self) -> String {
        let services = self.counts.iter().map(|(service, operations)| {
            let operations = Vec::from_iter(operations.iter().map(|(name, count)| format!("{name} {count}")));
            format!("{service}: {}", operations.join(", "))
        });
        Vec::from_iter(services).join("; ")
    }

    pub fn use_of_the_table(&self) -> String {
        let (reads, TableUnits { read, written }) = (self.to(TABLE) - self.table_writes, self.table_units);
        format!("{reads} reads of {read} units, {} writes of {written} units", self.table_writes)
    }

    fn services(&self) -> impl Iterator<Item = &str> {
        self.counts.keys().map(String::as_str)
    }
}

/// The total, and each service's share.
impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let services = Vec::from_iter(self.services().map(|service| format!("{service} {}", self.to(service))));
        if services.is_empty() { write!(f, "0") } else { write!(f, "{} ({})", self.total(), services.join(", ")) }
    }
}
