//! One worker for each object that needs work, with a back-off that mere news cannot cut short.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;

use super::failure::{Failure, Outcome};
use crate::system::lock;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct Workers(Arc<Mutex<HashMap<String, watch::Sender<String>>>>);

impl Workers {
    /// Runs `work` until it succeeds, at least once after this call and never twice at a time.
    ///
    /// `goal` says what is now wanted of `object`. Only another goal ends a back-off early, so
    /// the event that follows from recording an error does not.
    pub fn wake<W, F>(&self, object: String, goal: String, work: W)
    where
        W: Fn() -> F + Send + 'static,
        F: Future<Output = Outcome> + Send + 'static,
    {
        let mut active = lock(&self.0);
        if let Some(worker) = active.get(&object) {
            worker.send_replace(goal);
            return;
        }
        let (sender, goals) = watch::channel(goal);
        active.insert(object.clone(), sender);
        tokio::spawn(self.clone().persist(object, goals, work));
    }

    async fn persist<F: Future<Output = Outcome>>(
        self,
        object: String,
        mut goals: watch::Receiver<String>,
        work: impl Fn() -> F,
    ) {
        let mut failures = 0;
        loop {
            let goal = goals.borrow_and_update().clone();
            let attempt = work();
            match attempt.await {
                Ok(()) if self.retire(&object, &goals) => return,
                Ok(()) => failures = 0,
                Err(failure) => {
                    let delay = delay(failures, &failure);
                    tracing::warn!(object, ?delay, "{}", failure.explain());
                    let new_goal = goals.wait_for(|it| *it != goal);
                    let is_new = tokio::time::timeout(delay, new_goal).await.is_ok();
                    failures = if is_new { 0 } else { failures + 1 };
                }
            }
        }
    }

    /// Decided under the lock, so that no wake-up is lost.
    fn retire(&self, object: &str, goals: &watch::Receiver<String>) -> bool {
        let mut active = lock(&self.0);
        let is_done = !goals.has_changed().unwrap_or(false);
        if is_done {
            active.remove(object);
        }
        is_done
    }
}

pub fn delay(earlier_failures: u32, failure: &Failure) -> Duration {
    match failure.is_infeasible() {
        true => LONGEST_DELAY,
        false => LONGEST_DELAY.min(FIRST_DELAY * 2_u32.saturating_pow(earlier_failures)),
    }
}
