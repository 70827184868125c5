//! Tells a wait that has run out from one that a starved machine never gave its time.

use std::time::{Duration, Instant};

use crate::history::Event;
use crate::runner::load::{TICK, lost_time};

/// A time-out has room for this much slowness.
const SLACK: u32 = 3;
/// No wait lasts longer than this many time-outs.
const LONGEST: u32 = 4;

pub struct WaitBudget {
    time: Duration,
    began: Instant,
    lost_before: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum WaitState {
    InTime,
    /// It may only be slow, or it may be stuck.
    Overtime,
    RunOut,
    Starved,
}

fn wait_state(time: Duration, passed: Duration, lost: Duration) -> WaitState {
    if passed < time {
        WaitState::InTime
    } else if passed.saturating_sub(lost) * SLACK >= time {
        WaitState::RunOut
    } else if passed < time * LONGEST {
        WaitState::Overtime
    } else {
        WaitState::Starved
    }
}

impl WaitBudget {
    pub fn new(time: Duration) -> Self {
        Self {
            time,
            lost_before: lost_time(),
            began: Instant::now(),
        }
    }

    fn wait_state(&self) -> WaitState {
        let passed = self.began.elapsed();
        wait_state(self.time, passed, lost_time() - self.lost_before)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.wait_state(), WaitState::RunOut | WaitState::Starved)
    }

    pub async fn end(&self) {
        tokio::time::sleep(self.time).await;
        while !self.is_over() {
            tokio::time::sleep(TICK).await;
        }
    }

    /// What to record of a wait that went into overtime. It can fail, but never pass.
    pub fn starvation(&self, has_come_about: bool) -> Option<Event> {
        if let WaitState::InTime | WaitState::RunOut = self.wait_state() {
            return None;
        }
        let (time, passed) = (self.time, self.began.elapsed());
        let reason = |end| {
            format!(
                "the machine was starved, and a wait of {time:?} {end} after {passed:.1?}: use fewer --jobs, or --timeout-scale"
            )
        };
        Some(match has_come_about {
            true => Event::Doubt {
                reason: reason("ended"),
                starved: true,
            },
            false => Event::Broken {
                reason: reason("was given up"),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(29, 29, WaitState::InTime)]
    #[case(30, 0, WaitState::RunOut)]
    #[case(30, 20, WaitState::RunOut)]
    #[case(30, 21, WaitState::Overtime)]
    #[case(119, 109, WaitState::RunOut)]
    #[case(120, 111, WaitState::Starved)]
    fn a_wait_runs_out_only_once_it_has_had_a_third_of_its_time(
        #[case] passed: u64,
        #[case] lost: u64,
        #[case] expected: WaitState,
    ) {
        let [time, passed, lost] = [30, passed, lost].map(Duration::from_secs);
        assert_eq!(wait_state(time, passed, lost), expected);
    }
}
