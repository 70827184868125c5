//! Says what a command is waiting for, whenever it has printed nothing for a few seconds.

use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use indicatif::MultiProgress;

use crate::system::lock;

const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// They show only on a terminal.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static LAST_OUTPUT: LazyLock<Mutex<Instant>> = LazyLock::new(|| Instant::now().into());
static ACTIVITIES: Mutex<Vec<Weak<(String, Instant)>>> = Mutex::new(Vec::new());

/// The activity ends when this is dropped.
#[must_use]
pub struct Activity {
    _living: Arc<(String, Instant)>,
}

/// `what` follows the word "still", as in "still starting a cluster". The newest one is shown.
pub fn activity(what: impl Into<String>) -> Activity {
    let _living = Arc::new((what.into(), Instant::now()));
    let mut all = lock(&ACTIVITIES);
    all.retain(|it| it.strong_count() > 0);
    all.push(Arc::downgrade(&_living));
    Activity { _living }
}

/// All output goes through this, so that it ends a silence and does not run into a bar.
pub fn print<T>(print: impl FnOnce() -> T) -> T {
    *lock(&LAST_OUTPUT) = Instant::now();
    BARS.suspend(print)
}

/// On a thread of its own, since a command may wait in a call that blocks.
pub fn report_silences(show: fn(String)) {
    std::thread::spawn(move || {
        loop {
            let silence = lock(&LAST_OUTPUT).elapsed();
            let newest = lock(&ACTIVITIES).iter().rev().find_map(Weak::upgrade);
            if let Some(it) = newest.filter(|_| silence >= LONGEST_SILENCE) {
                show(format!("still {} ({}s)", it.0, it.1.elapsed().as_secs()));
            }
            std::thread::sleep(LONGEST_SILENCE / 10);
        }
    });
}
