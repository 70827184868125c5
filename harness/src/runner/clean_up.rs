//! The end of a trial: rest, the check for orphans, deleting everything, and the check again.

use std::time::Duration;

use super::trial::Trial;
use super::wait_budget::WaitBudget;
use crate::error::Result;
use crate::history::{Event, Intent, Role, Seen, Time, World};
use crate::objects::{CLAIMS, PODS, PVS, name_of, text};

/// How long nothing may have changed, at rest.
const QUIET: Time = 1000;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const BETWEEN_SNAPSHOTS: Duration = Duration::from_millis(200);

impl Trial {
    pub(super) async fn come_to_rest(&self) -> Result {
        let busy = self.settle(is_at_rest).await?.err();
        self.record(Event::Rest { busy });
        Ok(())
    }

    /// Waits until `is_calm` holds and a fresh look at the nodes finds no orphan. It ends with such a
    /// look in any case, and returns what `is_calm` last said.
    async fn settle(&self, is_calm: fn(&World, Time) -> Seen) -> Result<Seen> {
        let wait_budget = WaitBudget::new(self.timeout(None) + Duration::from_millis(QUIET));
        let calm = || {
            self.recorder
                .look(|world| is_calm(world, self.recorder.now()))
        };
        loop {
            let is_late = wait_budget.is_over();
            if calm().is_err() && !is_late {
                tokio::time::sleep(BETWEEN_LOOKS).await;
                continue;
            }
            self.take_snapshots().await?;
            let is_tidy = self.recorder.look(|world| world.orphans().is_empty())
                && !self.recorder.needs_snapshot();
            let seen = calm();
            let is_settled = seen.is_ok() && is_tidy;
            if is_settled || is_late {
                self.account_for(&wait_budget, is_settled);
                return Ok(seen);
            }
            tokio::time::sleep(BETWEEN_SNAPSHOTS).await;
        }
    }

    pub(super) async fn clean_up(&self) -> Result {
        self.record(Event::CleanUp {});
        self.delete_consumers().await?;
        let gone = self.settle(has_wound_down).await?;
        let (orphans, has_no_pods) = self
            .recorder
            .look(|world| (world.orphans(), world.pods.is_empty()));
        self.record(Event::Cleaned {});
        // An orphan explains why its own volume cannot go, and an orphaned pod why nothing can. It may
        // be waived, so it must hide no more than that.
        let stuck: Option<Vec<_>> = orphans.iter().map(|it| it.volume.clone()).collect();
        let had_loops = self.recorder.look(|world| {
            world
                .all_pvs
                .values()
                .any(|pv| world.may_keep_a_loop(&pv.handle))
        });
        self.delete_volumes().await?;
        let deleted = match stuck {
            Some(stuck) if has_no_pods => {
                self.wait_within_budget(self.timeout(None), move |it| {
                    has_no_volumes_but(it, &stuck)
                })
                .await
            }
            _ => Ok(()),
        };
        if had_loops && orphans.is_empty() && deleted.is_ok() {
            // They were to go with their volumes.
            let _ = self.settle(has_wound_down).await?;
            self.record(Event::Cleaned {});
        }
        if let Err(seen) = gone.and(deleted)
            && has_no_pods
        {
            self.record(Event::Unmet {
                line: 0,
                expected: "the clean-up to remove everything".to_owned(),
                seen,
                volume: None,
            });
        }
        self.catch_up_on_events().await
    }

    pub(super) async fn delete_consumers(&self) -> Result {
        let (consumers, pods): (Vec<_>, Vec<_>) = self.recorder.look(|world| {
            let plain = world.pods.values().filter(|pod| pod.role == Role::Plain);
            (
                world.consumers.keys().cloned().collect(),
                plain.map(|pod| pod.name.clone()).collect(),
            )
        });
        consumers
            .into_iter()
            .for_each(|consumer| self.record(Event::Intent(Intent::Stop(consumer))));
        for pod in pods {
            self.objects(PODS).delete(&pod, false).await?;
        }
        if self.plan.uses_subject() {
            self.subject.vms.delete_all("").await
        } else {
            Ok(())
        }
    }

    pub(super) async fn delete_volumes(&self) -> Result {
        let run = &self.env.probed.run;
        self.objects(CLAIMS).delete_all("").await?;
        // Those that we made ourselves are retained.
        for pv in PVS.all(&run.client).list(&run.selector()).await?.0 {
            if text(&pv, "/spec/claimRef/namespace") == self.namespace {
                PVS.all(&run.client).delete(name_of(&pv), false).await?;
            }
        }
        Ok(())
    }
}

fn no_call_in_flight(world: &World) -> Seen {
    world.in_flight.values().next().map_or(Ok(()), |call| {
        Err(format!("{} has not been answered", call.method))
    })
}

fn is_at_rest(world: &World, now: Time) -> Seen {
    let (changed, what) = &world.last_change;
    if now < changed + QUIET {
        return Err(format!("things still change; last, {what}"));
    }
    no_call_in_flight(world)?;
    world
        .shortfalls()
        .into_iter()
        .next()
        .map_or(Ok(()), |it| Err(it.lack))?;
    // A disk's access is checked only when it is opened, so each must have been opened since.
    let mut stale = world
        .sessions
        .iter()
        .filter(|(_, it)| it.last_read < *changed || it.last_write < Some(*changed));
    stale.next().map_or(Ok(()), |((_, disk), it)| {
        Err(format!("I/O on disk {disk} of {} has stalled", it.consumer))
    })
}

pub(super) fn has_wound_down(world: &World, _: Time) -> Seen {
    no_call_in_flight(world)?;
    world
        .vms
        .values()
        .next()
        .map_or(Ok(()), |vm| Err(format!("VM {} is still there", vm.name)))?;
    world.pods.values().next().map_or(Ok(()), |pod| {
        Err(format!("pod {} is still there", pod.name))
    })
}

pub(super) fn has_no_volumes_but(world: &World, stuck: &[String]) -> Seen {
    let counts = |claim: &str| {
        let handle = world
            .volume_of_claim(claim)
            .and_then(|volume| world.handle_of(volume));
        !stuck.iter().any(|volume| {
            world.claim_of(volume) == claim
                || (handle.is_some() && world.handle_of(volume) == handle)
        })
    };
    let claims = world
        .claims
        .keys()
        .filter(|claim| counts(claim))
        .map(|claim| format!("claim {claim}"));
    let pvs = world
        .pvs
        .values()
        .filter(|pv| counts(&pv.claim))
        .map(|pv| format!("PV {} ({})", pv.name, pv.handle));
    match claims.chain(pvs).collect::<Vec<_>>() {
        left if !left.is_empty() => Err(format!("these are still there: {}", left.join(", "))),
        _ if stuck.is_empty() => no_call_in_flight(world),
        _ => Ok(()),
    }
}
