//! Tells a wait that has run out from one that a starved machine never gave its time.

use std::time::{Duration, Instant};

use super::load::{TICK, lost_time};
use super::trial::Trial;
use crate::history::{Event, Seen, World};

/// A time-out has room for this much slowness.
const SLACK: u32 = 3;
/// No wait lasts longer than this many time-outs.
const LONGEST: u32 = 4;

pub struct Patience {
    time: Duration,
    began: Instant,
    lost_before: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    InTime,
    /// It may only be slow, or it may be stuck.
    Overtime,
    RunOut,
    Starved,
}

fn standing(time: Duration, passed: Duration, lost: Duration) -> Standing {
    if passed < time {
        Standing::InTime
    } else if passed.saturating_sub(lost) * SLACK >= time {
        Standing::RunOut
    } else if passed < time * LONGEST {
        Standing::Overtime
    } else {
        Standing::Starved
    }
}

impl Patience {
    pub fn new(time: Duration) -> Self {
        Self {
            time,
            lost_before: lost_time(),
            began: Instant::now(),
        }
    }

    fn standing(&self) -> Standing {
        let passed = self.began.elapsed();
        standing(self.time, passed, lost_time() - self.lost_before)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.standing(), Standing::RunOut | Standing::Starved)
    }

    async fn end(&self) {
        tokio::time::sleep(self.time).await;
        while !self.is_over() {
            tokio::time::sleep(TICK).await;
        }
    }
}

impl Trial {
    /// For a wait that breaks an invariant if it runs out.
    pub(super) async fn wait_patiently(
        &self,
        time: Duration,
        test: impl Fn(&World) -> Seen + Clone + Send + 'static,
    ) -> Seen {
        let patience = Patience::new(time);
        let seen = self.recorder.wait_until(patience.end(), test).await;
        self.account_for(&patience, seen.is_ok());
        seen
    }

    /// A wait that went into overtime can fail, but never pass.
    pub(super) fn account_for(&self, patience: &Patience, has_come_about: bool) {
        if let Standing::Overtime | Standing::Starved = patience.standing() {
            let (time, passed) = (patience.time, patience.began.elapsed());
            let end = if has_come_about {
                "ended"
            } else {
                "was given up"
            };
            let reason = format!(
                "the machine was starved, and a wait of {time:?} {end} after {passed:.1?}: use fewer --jobs, or --timeout-scale"
            );
            self.record(match has_come_about {
                true => Event::Doubt {
                    reason,
                    starved: true,
                },
                false => Event::Broken { reason },
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(29, 29, Standing::InTime)]
    #[case(30, 0, Standing::RunOut)]
    #[case(30, 20, Standing::RunOut)]
    #[case(30, 21, Standing::Overtime)]
    #[case(119, 109, Standing::RunOut)]
    #[case(120, 111, Standing::Starved)]
    fn a_wait_runs_out_only_once_it_has_had_a_third_of_its_time(
        #[case] passed: u64,
        #[case] lost: u64,
        #[case] expected: Standing,
    ) {
        let [time, passed, lost] = [30, passed, lost].map(Duration::from_secs);
        assert_eq!(standing(time, passed, lost), expected);
    }
}
