//! Tells a wait that has run out from one that a starved machine never gave its time.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::trial::Trial;
use crate::history::{Event, Seen, World};
use crate::system::lock;

const TICK: Duration = Duration::from_millis(100);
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

/// In all, how long a task on this machine has had to wait for a core, or this process stood still.
fn lost_time() -> Duration {
    static CLOCK: LazyLock<(usize, Mutex<(Instant, Duration)>)> = LazyLock::new(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(TICK);
                lost_time();
            }
        });
        // Of the whole machine, as the count of tasks is, and not of this process's share.
        let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        let cores = stat.lines().skip(1).filter(|it| it.starts_with("cpu"));
        (
            cores.count().max(1),
            Mutex::new((Instant::now(), Duration::ZERO)),
        )
    });
    let (cores, (last, lost)) = (CLOCK.0, &mut *lock(&CLOCK.1));
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let passed = std::mem::replace(last, Instant::now()).elapsed();
    *lost += lost_of(passed, cores, &load);
    *lost
}

fn lost_of(passed: Duration, cores: usize, load: &str) -> Duration {
    let runnable = load.split([' ', '/']).nth(3).and_then(|it| it.parse().ok());
    // The reader counts itself.
    let others = runnable.unwrap_or(0_usize).saturating_sub(1);
    let share = cores as f64 / others.max(cores) as f64;
    passed.saturating_sub(passed.min(2 * TICK).mul_f64(share))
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

    #[rstest]
    #[case::every_core_busy(100, "9.00 9.00 9.00 3/400 77", 0)]
    #[case::four_tasks_a_core(100, "0.00 0.00 0.00 9/400 77", 75)]
    #[case::stood_still(5000, "0.00 0.00 0.00 1/400 77", 4800)]
    #[case::unreadable(100, "", 0)]
    fn time_is_lost_to_other_tasks_and_to_pauses(
        #[case] passed: u64,
        #[case] load: &str,
        #[case] lost: u128,
    ) {
        assert_eq!(
            lost_of(Duration::from_millis(passed), 2, load).as_millis(),
            lost
        );
    }
}
