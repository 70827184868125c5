//! The step that is being taken: its waits, and the ways in which it can end the steps early.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::recorder::Test;
use crate::error::Error;
use crate::history::{Event, World};
use crate::scenario::{Intent, Step};

pub type Taken = Result<(), Halt>;

/// Why the steps ended early.
pub enum Halt {
    /// It is in the history already.
    Unmet,
    Broken(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

#[derive(Clone)]
pub struct CurrentStep {
    pub cx: Arc<Context>,
    pub step: Step,
}

impl std::ops::Deref for CurrentStep {
    type Target = Step;

    fn deref(&self) -> &Step {
        &self.step
    }
}

impl CurrentStep {
    /// Records what the step changes of the wanted state. `pods` are the UIDs of those that it deletes.
    pub fn intend(&self, pods: &[String]) {
        let cx = &self.cx;
        for mut intent in cx.intents(&self.action) {
            if let Intent::DeleteAttachmentPods { uids, .. } = &mut intent {
                *uids = pods.to_vec();
            }
            cx.history.intend(intent);
        }
        cx.record_what_follows();
    }

    pub fn timeout(&self) -> Duration {
        self.cx.timeout(self.within)
    }

    /// Waits for as long as the step may. `expected` completes the sentence "expected ...".
    pub async fn wait_for(&self, expected: &str, volume: Option<&str>, test: impl Test) -> Taken {
        let time = self.timeout();
        let seen = self.cx.history.wait_within_budget(time, test).await;
        seen.map_err(|seen| self.unmet(&format!("{expected} within {time:?}"), &seen, volume))
    }

    /// Until the history has what the step has done, so that no later wait is met by an older state.
    pub async fn await_the_watch(
        &self,
        has_it: impl Fn(&World) -> bool + Send + Sync + 'static,
    ) -> Taken {
        let is_seen = move |world: &World| has_it(world).then_some(()).ok_or_else(String::new);
        let seen = self.cx.history.wait_within_budget(self.timeout(), is_seen);
        (seen.await).map_err(|_| self.impossible("the watch did not show the change in time"))
    }

    pub fn unmet(&self, expected: &str, seen: &str, volume: Option<&str>) -> Halt {
        self.cx.history.record(Event::Unmet {
            line: self.line,
            expected: expected.to_owned(),
            seen: seen.to_owned(),
            volume: volume.map(str::to_owned),
        });
        Halt::Unmet
    }

    pub fn accepted<T>(&self, answer: Result<T, impl ToString>) -> Result<T, Halt> {
        answer.map_err(|why| self.unmet("the request to be accepted", &why.to_string(), None))
    }

    pub fn refused<T, E>(&self, answer: Result<T, E>) -> Taken {
        let was_accepted =
            |_| Err(self.unmet("the request to be turned down", "it was accepted", None));
        answer.map_or(Ok(()), was_accepted)
    }

    /// The step cannot be taken as it is written, which is nobody's failure and no pass.
    pub fn impossible(&self, why: &str) -> Halt {
        self.cx.history.record(Event::Doubt {
            reason: format!("line {} (`{}`): {why}", self.line, self.text),
            starved: false,
        });
        Halt::Unmet
    }
}
