//! Takes a plan's steps.

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use kube::api::Patch;
use serde_json::Value;

use super::trial::Trial;
use crate::error::Error;
use crate::history::{Event, Seen, World};
use crate::objects::status_of;
use crate::scenario::{Action, DeleteTarget, Object, Step};

pub(super) type Taken = Result<(), Halt>;

/// Why the steps ended early.
pub(super) enum Halt {
    /// It is in the history already.
    Unmet,
    Broken(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl Trial {
    pub(super) fn take_steps<'a>(self: &'a Arc<Self>, steps: &'a [Step]) -> BoxFuture<'a, Taken> {
        Box::pin(async move {
            for (index, step) in steps.iter().enumerate() {
                // Gates that a scenario begins with are armed before any claim can be provisioned.
                if !matches!(step.action, Action::Arm(_)) {
                    self.create_first_claims().await?;
                }
                self.record(Event::Step {
                    line: step.line,
                    text: step.text.clone(),
                });
                let skip = |next: &Step| self.record(Event::Skipped { line: next.line });
                self.take(step)
                    .await
                    .inspect_err(|_| steps[index + 1..].iter().take(1).for_each(skip))?;
            }
            Ok(())
        })
    }

    async fn take(self: &Arc<Self>, step: &Step) -> Taken {
        match &step.action {
            Action::Plug { vm, disks, refused } => self.plug(step, vm, disks, *refused).await?,
            Action::Unplug { vm, names, refused } => self.unplug(step, vm, names, *refused).await?,
            Action::Start(vm) => self.start_vm(step, vm).await?,
            Action::Stop(vm) => self.stop_vm(step, vm).await?,
            Action::Pod {
                name,
                volumes,
                twice,
                node,
            } => self.start_pod(step, name, volumes, twice, *node).await?,
            Action::Delete {
                what: DeleteTarget::Claim(volume),
                ..
            } => {
                self.delete_object(step, &Object::Claim(volume.clone()))
                    .await?
            }
            Action::Delete {
                what: DeleteTarget::Pv(volume),
                ..
            } => {
                self.delete_object(step, &Object::Pv(volume.clone()))
                    .await?
            }
            Action::Delete { what, force } => self.delete_pods(step, what, *force).await?,
            Action::CreateClaim(volume) => self.create_claim_again(step, volume).await?,
            Action::Patch { object, merge } => self.patch(step, object, merge).await?,
            Action::Crash(process) => self.crash(*process).await?,
            Action::Restart(process) => self.restart(*process).await?,
            Action::Arm(gate) => self.arm(gate).await?,
            Action::Damage {
                gate,
                vm,
                disk,
                harm,
            } => self.damage(step, gate, vm, disk, *harm).await?,
            Action::Release { gate, answer } => self.release(gate, *answer).await?,
            Action::Await(condition) => {
                self.demand(step, condition, self.timeout(step.within))
                    .await?
            }
            Action::Expect(condition) => self.demand(step, condition, Default::default()).await?,
            Action::Observe(time) => tokio::time::sleep(*time).await,
            Action::Parallel(branches) => {
                let taken = join_all(branches.iter().map(|branch| self.take_steps(branch))).await;
                let halts = taken.into_iter().filter_map(Result::err);
                return halts
                    .max_by_key(|halt| matches!(halt, Halt::Broken(_)))
                    .map_or(Ok(()), Err);
            }
        }
        Ok(())
    }

    /// Waits for as long as the step may. `expected` completes the sentence "expected ...".
    pub(super) async fn wait_for(
        &self,
        step: &Step,
        expected: String,
        volume: Option<&str>,
        test: impl Fn(&World) -> Seen + Clone + Send + 'static,
    ) -> Taken {
        let time = self.timeout(step.within);
        let seen = self.wait_within_budget(time, test).await;
        seen.map_err(|seen| self.unmet(step, format!("{expected} within {time:?}"), seen, volume))
    }

    pub(super) fn unmet(
        &self,
        step: &Step,
        expected: String,
        seen: String,
        volume: Option<&str>,
    ) -> Halt {
        self.record(Event::Unmet {
            line: step.line,
            expected,
            seen,
            volume: volume.map(str::to_owned),
        });
        Halt::Unmet
    }

    /// The step cannot be taken as it is written, which is nobody's failure and no pass.
    pub(super) fn impossible(&self, step: &Step, why: &str) -> Halt {
        self.record(Event::Doubt {
            reason: format!("line {} (`{}`): {why}", step.line, step.text),
            starved: false,
        });
        Halt::Unmet
    }

    async fn delete_object(&self, step: &Step, object: &Object) -> Taken {
        let (objects, name) = self
            .locate(object)
            .map_err(|why| self.impossible(step, &why))?;
        objects
            .get(&name)
            .await?
            .ok_or_else(|| self.impossible(step, "there is no such object"))?;
        Ok(objects.delete(&name, false).await?)
    }

    async fn patch(&self, step: &Step, object: &Object, merge: &Value) -> Taken {
        let (objects, name) = self
            .locate(object)
            .map_err(|why| self.impossible(step, &why))?;
        if let Object::Node(_) = object {
            self.remember_node(&name, merge).await?;
        }
        match objects.patch(&name, Patch::Merge(merge)).await {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(self.impossible(step, "there is no such object")),
            Err(error) if matches!(status_of(&error), Some(400 | 422)) => {
                Err(self.impossible(step, &error.explain()))
            }
            Err(error) => Err(error.into()),
        }
    }
}
