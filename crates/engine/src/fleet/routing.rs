//! Takes a change to the clusters that it concerns. None waits for another, since any of them may be down.

use futures::future::join_all;
use undrift_core::{
    failure::Result,
    model::Change,
    report::{Measure, Report},
    time::elapsed,
};
use undrift_platform::clock::Clock;

use super::{Fleet, Handled};
use crate::{domain::Ownership, reconciler::Reconciler, runtime::ClusterRuntime};

/// One cluster's engine for the domain in hand.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    runtime: &'a ClusterRuntime,
    domain: &'a dyn Reconciler,
}

impl<'a> Candidate<'a> {
    /// `None` if the resource is not this cluster's.
    async fn handle(self, change: &Change, ownership: Result<Result<Ownership>>, clock: Clock) -> Option<Handled<'a>> {
        let Self { runtime, domain } = self;
        match ownership {
            Ok(Ok(Ownership::Foreign)) => None,
            Ok(ownership) => Some((runtime, Box::pin(runtime.on_change(domain, change, ownership, clock)).await)),
            Err(failure) => Some((runtime, Err(failure))),
        }
    }

    async fn look_up_and_handle(self, change: &Change, clock: Clock) -> Option<Handled<'a>> {
        self.handle(change, self.domain.look_up_owners_of(change, clock).await, clock).await
    }
}

impl Fleet {
    /// Each domain's messages go out before the next starts, which may take minutes.
    pub(super) async fn on_change<'a>(
        clusters: &'a [ClusterRuntime],
        service: &str,
        change: &Change,
        clock: Clock,
    ) -> Vec<Handled<'a>> {
        let (first, mut all, lag) = (&clusters[0], Vec::<Handled>::new(), elapsed(change.at, clock.now()));
        for info in first.domains().map(|domain| domain.info()) {
            let is_its_own = info.watches(service);
            if !is_its_own && !(info.is_concerned_by)(change) {
                continue;
            }
            let candidates = clusters.iter().filter_map(|runtime| {
                Some(Candidate { runtime, domain: runtime.active_domains().find(|it| it.info().name == info.name)? })
            });
            for (runtime, mut result) in route(candidates.collect(), change, clock).await {
                result.iter_mut().for_each(|report| report.is_worth_retrying &= is_its_own);
                if let Some(position) = all.iter().position(|(earlier, _)| earlier.origin == runtime.origin) {
                    result = all.remove(position).1.and_then(|earlier| Ok(joined(earlier, result?)));
                }
                all.push((runtime, result));
            }
        }
        if all.is_empty() {
            first.log(&Report::default());
            all.push((first, Ok(Report::default())));
        }
        for report in all.iter_mut().flat_map(|(_, result)| result) {
            report.measures.push(Measure::Time("EventLag", lag));
        }
        all
    }
}

fn joined(mut earlier: Report, later: Report) -> Report {
    earlier.is_worth_retrying |= later.is_worth_retrying;
    earlier.and(later)
}

async fn route<'a>(candidates: Vec<Candidate<'a>>, change: &Change, clock: Clock) -> Vec<Handled<'a>> {
    let (mut bound, mut unsure, mut foreign) = (Vec::new(), Vec::new(), Vec::new());
    let known = join_all(candidates.iter().map(|it| it.domain.known_owners_of(change, clock))).await;
    for (candidate, known) in candidates.iter().copied().zip(known) {
        match known.transpose() {
            None => unsure.push(candidate),
            Some(Ok(Ownership::Foreign)) => foreign.push(candidate),
            Some(ownership) => bound.push(candidate.handle(change, ownership.map(Ok), clock)),
        }
    }

    // The tag is read even for a resource that the table knows, since another cluster may have taken it over.
    let (is_bound, reads_tag) = (!bound.is_empty(), candidates.len() > 1 && foreign.len() < candidates.len());
    let in_others = async {
        if reads_tag
            && let Ok(Some(name)) = clock.in_time(candidates[0].domain.tagged_cluster(change)).await
            && let Some(tagged) = unsure.iter().chain(&foreign).copied().find(|it| it.runtime.origin.cluster == name)
        {
            if let Some(handled) = tagged.look_up_and_handle(change, clock).await {
                return vec![Some(handled)];
            }
            unsure.retain(|it| it.runtime.origin.cluster != name);
        }
        // A controller may call its cluster by a name that EKS does not.
        let asked = unsure.iter().filter(|_| !is_bound);
        join_all(asked.map(|it| it.look_up_and_handle(change, clock))).await
    };
    let (in_bound, in_others) = futures::join!(join_all(bound), in_others);
    in_bound.into_iter().chain(in_others).flatten().collect()
}
