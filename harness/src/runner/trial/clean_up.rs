//! The end of a trial: rest, the check for orphans, deleting everything, and the check again.

use std::time::Duration;

use super::backend;
use super::context::Context;
use super::parts::Trial;
use super::snapshots::take_snapshots;
use super::volumes;
use super::wait_budget::WaitBudget;
use super::workloads;
use crate::error::Result;
use crate::history::{Event, Seen, Session, Time, World};

/// How long nothing may have changed, at rest.
const QUIET: Time = 1000;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const BETWEEN_SNAPSHOTS: Duration = Duration::from_millis(200);

pub async fn come_to_rest(cx: &Context) -> Result {
    let mut busy = settle(cx, is_at_rest).await?.err();
    // `data-intact` holds a guest to the others' writes from its first fresh read after that snapshot.
    let reads = cx.history.look(|world| {
        Vec::from_iter(
            (world.shared_sessions()).map(|(key, it)| (key.clone(), it.first_fresh_read())),
        )
    });
    if busy.is_none() && !reads.is_empty() {
        let have_read = move |world: &World| {
            let open = reads
                .iter()
                .filter_map(|it| Some((it, world.sessions.get(&it.0)?)));
            let late = open.filter(|((_, due), it)| it.reads < *due);
            none_of(late.map(|((key, _), it)| stalled(&key.1, it)))
        };
        busy = (cx
            .history
            .wait_within_budget(cx.timeout(None), have_read)
            .await)
            .err();
    }
    cx.history.record(Event::Rest { busy });
    Ok(())
}

/// Waits until `is_calm` holds and a fresh look at the nodes finds no orphan. It ends with such a
/// look in any case, and returns what `is_calm` last said.
async fn settle(cx: &Context, is_calm: fn(&World, Time) -> Seen) -> Result<Seen> {
    let history = &cx.history;
    let budget = WaitBudget::new(cx.timeout(None) + Duration::from_millis(QUIET));
    let calm = || history.look(|world| is_calm(world, history.now()));
    loop {
        let is_late = budget.is_over();
        if calm().is_err() && !is_late {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            continue;
        }
        take_snapshots(cx).await?;
        let is_tidy = history.look(|world| world.orphans().is_empty()) && !history.needs_snapshot();
        let seen = calm();
        let is_settled = seen.is_ok() && is_tidy;
        if is_settled || is_late {
            history.account_for(&budget, is_settled);
            return Ok(seen);
        }
        tokio::time::sleep(BETWEEN_SNAPSHOTS).await;
    }
}

pub async fn clean_up(trial: &Trial) -> Result {
    let (cx, history) = (&trial.cx, &trial.cx.history);
    history.record(Event::CleanUp {});
    workloads::delete_all(cx).await?;
    let gone = settle(cx, |world, _| has_wound_down(world)).await?;
    let (orphans, has_no_pods) = history.look(|world| (world.orphans(), world.pods.is_empty()));
    history.record(Event::Cleaned {});
    // An orphan explains why its own volume cannot go, and an orphaned pod why nothing can. It may
    // be waived, so it must hide no more than that.
    let stuck: Option<Vec<_>> = orphans.iter().map(|it| it.volume.clone()).collect();
    let had_loops = history.look(|world| {
        let mut pvs = world.volumes.all_pvs.values();
        pvs.any(|pv| world.may_keep_a_loop(&pv.handle))
    });
    volumes::delete_all(cx).await?;
    let deleted = match stuck {
        Some(stuck) if has_no_pods => {
            let are_gone = move |world: &World| has_no_volumes_but(world, &stuck);
            history.wait_within_budget(cx.timeout(None), are_gone).await
        }
        _ => Ok(()),
    };
    if had_loops && orphans.is_empty() && deleted.is_ok() {
        // They were to go with their volumes.
        let _ = settle(cx, |world, _| has_wound_down(world)).await?;
        history.record(Event::Cleaned {});
    }
    if let (Err(seen), true) = (gone.and(deleted), has_no_pods) {
        history.record(Event::Unmet {
            line: 0,
            expected: "the clean-up to remove everything".to_owned(),
            seen,
            volume: None,
        });
    }
    backend::inspect(cx).await?;
    trial.observer.catch_up_on_events().await
}

/// `Err` has the first.
fn none_of(mut complaints: impl Iterator<Item = String>) -> Seen {
    complaints.next().map_or(Ok(()), Err)
}

fn no_call_in_flight(world: &World) -> Seen {
    none_of((world.in_flight.values()).map(|it| format!("{} has not been answered", it.method)))
}

fn is_at_rest(world: &World, now: Time) -> Seen {
    let (changed, what) = &world.last_change;
    if now < changed + QUIET {
        return Err(format!("things still change; last, {what}"));
    }
    no_call_in_flight(world)?;
    none_of(world.shortfalls().into_iter().map(|it| it.lack.into()))?;
    // A disk's access is checked only when it is opened, so each must have been opened since.
    for ((_, disk), it) in &world.sessions {
        if it.last_read < *changed || it.last_write < Some(*changed) {
            return Err(stalled(disk, it));
        }
    }
    Ok(())
}

fn stalled(disk: &str, session: &Session) -> String {
    format!("I/O on disk {disk} of {} has stalled", session.consumer)
}

pub fn has_wound_down(world: &World) -> Seen {
    no_call_in_flight(world)?;
    none_of(
        (world.virtual_machines.keys()).map(|it| format!("VirtualMachine {it} is still there")),
    )?;
    none_of((world.vms.values()).map(|vm| format!("VM {} is still there", vm.name)))?;
    none_of((world.pods.values()).map(|pod| format!("pod {} is still there", pod.name)))
}

pub fn has_no_volumes_but(world: &World, stuck: &[String]) -> Seen {
    let volumes = &world.volumes;
    let counts = |claim: &str| {
        let handle = volumes.of_claim(claim).and_then(|it| volumes.handle_of(it));
        !stuck.iter().any(|it| {
            volumes.claim_of(it) == claim || (handle.is_some() && volumes.handle_of(it) == handle)
        })
    };
    let claims = world.claims.keys().filter(|claim| counts(claim));
    let pvs = world.pvs.values().filter(|pv| counts(&pv.claim));
    let pvs = pvs.map(|pv| format!("PV {} ({})", pv.name, pv.handle));
    match Vec::from_iter(claims.map(|it| format!("claim {it}")).chain(pvs)) {
        left if !left.is_empty() => Err(format!("these are still there: {}", left.join(", "))),
        _ if stuck.is_empty() => no_call_in_flight(world),
        _ => Ok(()),
    }
}
