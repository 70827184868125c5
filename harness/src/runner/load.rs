//! How busy the machine is, and when it has room for another trial.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::system::lock;

pub const TICK: Duration = Duration::from_millis(100);
/// About what a trial's start takes of one core. Until then, its load does not show.
const START: Duration = Duration::from_secs(2);
/// The share of its time that a task loses on a machine with no room. With less, cores are left idle.
const CROWDED: f64 = 0.6;

/// A trial costs more the longer it lasts, since its guests write all the time. So on a machine that
/// is busy already, one more makes all of them slower, until their waits run out.
pub struct Throttle {
    /// This many go in however busy the machine is.
    least: usize,
    /// Each trial that is inside has a clone.
    inside: tokio::sync::Mutex<Arc<()>>,
}

impl Throttle {
    pub fn new(least: usize) -> Self {
        let inside = Default::default();
        Self { least, inside }
    }

    /// The trial counts until it drops what this returns.
    pub async fn enter(&self) -> impl Send {
        let inside = self.inside.lock().await;
        while Arc::strong_count(&inside) > self.least {
            let (began, lost_before) = (Instant::now(), lost_time());
            tokio::time::sleep((START / self.least as u32).max(2 * TICK)).await;
            if lost_time() - lost_before < began.elapsed().mul_f64(CROWDED) {
                break;
            }
        }
        inside.clone()
    }
}

/// In all, how long a task on this machine has had to wait for a core, or this process stood still.
pub fn lost_time() -> Duration {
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
        let lost = Mutex::new((Instant::now(), Duration::ZERO));
        (cores.count().max(1), lost)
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

    #[tokio::test]
    async fn only_a_trial_beyond_the_least_has_to_wait_and_one_that_ends_makes_room() {
        let throttle = Throttle::new(2);
        let enter = || futures::FutureExt::now_or_never(throttle.enter());
        let (first, second) = (enter(), enter());
        assert!(first.is_some() && second.is_some() && enter().is_none());
        drop(first);
        assert!(enter().is_some());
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
        let passed = Duration::from_millis(passed);
        assert_eq!(lost_of(passed, 2, load).as_millis(), lost);
    }
}
