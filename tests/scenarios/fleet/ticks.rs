//! The schedule's invocation catches every cluster up, and the queue gives each its own sweep.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use undrift_sandbox::{
    aws::{Caller, REGION},
    faults::{Effect, Fault},
    stack::queue_url,
};

use super::*;
use crate::support::counts::is_on_a_shared_quota;

/// The replies of the queue's invocations so far, once it is empty.
async fn queued_replies(world: &World) -> Vec<Value> {
    world.ticks.idle().await;
    let mut replies = Vec::from_iter(world.ticks.take_completed().into_iter().filter_map(|(_, reply)| reply.ok()));
    replies.sort_by_key(|reply| reply["cluster"].to_string());
    replies
}

fn clusters_of(replies: &[Value]) -> Vec<&str> {
    replies.iter().map(|reply| text(&reply["cluster"])).collect()
}

fn lookups_since(world: &World, mark: usize) -> usize {
    world.calls_since(mark).iter().filter(|call| call.operation == "LookupEvents").count()
}

#[tokio::test]
async fn a_lost_event_is_made_up_for_and_each_cluster_is_swept_once() {
    let world = World::fleet(clusters(3), 2).await;
    world.misroute("c3-route-1");
    let caught_up = world.tick().await;
    assert_eq!(outcomes_by_cluster(&caught_up), ["sandbox-3 repaired"]);
    assert_eq!(caught_up.findings[0]["actor"], Caller::Operator.arn());

    let replies = queued_replies(&world).await;
    assert_eq!(clusters_of(&replies), names(3));
    assert!(replies.iter().all(|it| it["checked"] == 3 && it["findings"] == json!([])), "{replies:?}");
}

#[tokio::test]
async fn a_cluster_that_is_down_is_not_asked_about_another_ones_change_and_does_not_journal_it() {
    let world = World::fleet(clusters(2), 1).await;
    world.aws.expire_history();
    world.clusters[1].refuse();
    world.misroute("route-0");
    assert_eq!(outcomes_by_cluster(&world.tick().await), ["sandbox repaired"]);
    let history = world.shell().run("undrift history --cluster sandbox-2 -o jsonl").await.exits(0);
    assert!(!history.out.contains("UpdateRule"), "{history}");
}

#[tokio::test]
async fn the_event_history_is_read_once_however_many_clusters_there_are() {
    let mut lookups = Vec::new();
    for count in [2, 4] {
        let world = World::fleet(clusters(count), 1).await;
        world.aws.expire_history();
        let mark = world.mark();
        world.tick().await.assert_clean();
        queued_replies(&world).await;
        lookups.push(lookups_since(&world, mark));
    }
    assert_eq!(lookups, [1, 1]);
}

#[tokio::test]
async fn the_others_finish_their_ticks_while_one_cluster_hangs() {
    let world = World::fleet(clusters(3), 1).await;
    world.clusters[0].hang();
    // Only its cluster's own sweep can find this change.
    world.misroute("c3-route-0");
    world.aws.expire_history();
    world.tick().await;

    let mut ended = Vec::new();
    while ended.len() < 2 {
        tokio::time::sleep(Duration::from_millis(20)).await;
        ended.extend(world.ticks.take_completed().into_iter().map(|(_, reply)| reply.unwrap()));
    }
    ended.sort_by_key(|reply| reply["cluster"].to_string());
    assert_eq!(clusters_of(&ended), ["sandbox-2", "sandbox-3"]);
    assert!(!world.is_misrouted("c3-route-0"));
}

#[tokio::test]
async fn no_more_clusters_sweep_at_once_than_the_stack_allows() {
    let options = Options { parameters: [("ConcurrentTicks".to_owned(), "2".to_owned())].into(), ..clusters(4) };
    let world = World::fleet(options, 1).await;
    let pause = world.faults.add(Fault::new(Effect::Pause).service("kubernetes").containing("httproutes"));
    let before = world.requests_by_cluster();
    let begun = || world.requests_by_cluster().iter().zip(&before).filter(|(after, before)| after > before).count();
    world.aws.expire_history();
    world.tick().await;
    while pause.hits() < 2 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(begun(), 2);
    pause.resume();
    assert_eq!(clusters_of(&queued_replies(&world).await), names(4));
}

#[tokio::test]
async fn a_tick_that_fails_three_times_is_a_dead_letter_and_the_others_are_not() {
    let world = World::fleet(clusters(2), 1).await;
    world.faults.add(Fault::new(Effect::Error(403)).service("dynamodb").containing("cluster#sandbox-2#"));
    world.tick().await;
    world.ticks.idle().await;
    let (handled, failed): (Vec<_>, Vec<_>) = world.ticks.take_completed().into_iter().partition(|it| it.1.is_ok());
    assert_eq!((handled.len(), failed.len()), (1, 3));

    let input = json!({"QueueUrl": queue_url(REGION, "DeadLetters"), "MaxNumberOfMessages": 10});
    let letters = world.aws.call(Caller::Operator, "sqs", "ReceiveMessage", input).unwrap()["Messages"].take();
    let letter: Value = serde_json::from_str(text(&letters[0]["Body"])).unwrap();
    assert_eq!((text(&letter["cluster"]), letters.get(1)), ("sandbox-2", None));
}

#[tokio::test]
async fn a_tick_that_has_waited_is_dropped_only_if_its_cluster_has_had_one_since() {
    let world = World::fleet(clusters(2), 1).await;
    let checked_by_late_tick = async |cluster: &str| {
        let queued_at = Timestamp::now() - Duration::from_hours(1);
        let body = json!({"action": "tick", "cluster": cluster, "queued_at": queued_at, "read_all": []});
        let event = json!({"Records": [{"eventSource": "aws:sqs", "body": body.to_string()}]});
        world.function.invoke(event).await.unwrap()["checked"].take()
    };
    assert_eq!(checked_by_late_tick("sandbox-2").await, 2);
    assert_eq!(checked_by_late_tick("sandbox-2").await, 0);
    assert_eq!(checked_by_late_tick("sandbox").await, 2);
    assert_eq!(checked_by_late_tick("removed").await, 0);
}

#[tokio::test]
async fn invocations_that_sweep_at_the_same_time_share_one_cap() {
    const CALLS_A_SECOND: usize = 40;
    /// What the last invocation to reserve may call before its turn is over.
    const TURN: usize = 40;
    let world = World::fleet(clusters(4), 6).await;
    world.function.set("UNDRIFT_CALL_RATE", CALLS_A_SECOND.to_string());
    let (mark, began) = (world.mark(), Instant::now());
    world.tick().await;
    assert_eq!(clusters_of(&queued_replies(&world).await), names(4));

    // A slow machine only lowers the rate.
    let calls = world.calls_since(mark).into_iter().filter(is_on_a_shared_quota).count();
    let allowed = began.elapsed().as_secs_f64() * CALLS_A_SECOND as f64 + TURN as f64;
    assert!(calls > 6 * TURN && calls as f64 <= allowed, "{calls} calls, and {allowed} were allowed");
}

#[tokio::test]
async fn a_long_wait_for_the_shared_cap_fails_no_call_and_loses_no_turn() {
    let world = World::fleet(clusters(2), 1).await;
    // The SDK gives up on an upload that has sent nothing for 5 seconds.
    let until = json!(Timestamp::now() + Duration::from_secs(10));
    world.edit_stored("stack", |item| item.get_mut("until").into_iter().for_each(|it| *it = until.clone()));
    world.function.kill();
    let (mark, began) = (world.mark(), Instant::now());
    let reply = world.function.invoke(json!({"action": "sweep", "cluster": "sandbox-2"})).await.unwrap();
    assert!(reply["complete"] == true && began.elapsed() > Duration::from_secs(8), "{reply}");

    let calls = world.calls_since(mark);
    let turns = calls.iter().filter(|call| call.write && call.input.to_string().contains("call-rate"));
    assert_eq!(turns.count(), 1);
}
