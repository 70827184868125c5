//! Fetching logs, and keeping only a part of them.

use std::time::Duration;

pub use plugfest_agent::excerpt::*;

use crate::error::{Doing, Result};

/// Of a pod's log, or of a node's journal. Ask for one more, to learn whether there were more.
pub const MOST_LINES: usize = 5000;
/// A node that has died has no logs to give.
const LOG_TIME: Duration = Duration::from_secs(10);

/// The log, or else why there is none.
pub async fn fetched(log: impl Future<Output = Result<String>>) -> String {
    let log = tokio::time::timeout(LOG_TIME, log).await;
    let log = log.doing(format!("get it in {LOG_TIME:?}")).flatten();
    log.unwrap_or_else(|it| left_out(format_args!("this log: {}", it.explain())) + "\n")
}

/// At most [`MOST_LINES`].
pub fn end_of(log: &str) -> String {
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    match lines.len().saturating_sub(MOST_LINES) {
        0 => log.to_owned(),
        excess => {
            let mark = left_out(format_args!("all but the last {MOST_LINES} lines"));
            format!("{mark}\n{}", lines[excess..].concat())
        }
    }
}

/// For the log of a program that serves others too, whose affairs are not ours to save.
pub fn only_ours(log: &str, is_ours: impl Fn(&str) -> bool) -> String {
    let (ours, others): (Vec<_>, Vec<_>) =
        (log.split_inclusive('\n')).partition(|it| is_a_mark(it) || is_ours(it));
    match others.len() {
        0 => log.to_owned(),
        count => {
            let mark = left_out(format_args!("lines that are not about this trial: {count}"));
            format!("{mark}\n{}", ours.concat())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn a_whole_log_has_no_mark() {
        let log = "line\n".repeat(MOST_LINES);
        assert_eq!(end_of(&log), log);
        assert_eq!(after(0, log.as_bytes()), log);
        assert_eq!(only_ours(&log, |_| true), log);
    }

    #[test]
    fn a_second_cut_keeps_the_mark_of_the_first() {
        let log = end_of(&("theirs\n".repeat(MOST_LINES) + "ours\n"));
        assert_eq!(
            only_ours(&log, |it| it == "ours\n"),
            "[plugfest left out lines that are not about this trial: 4999]\n\
             [plugfest left out all but the last 5000 lines]\nours\n"
        );
    }

    #[tokio::test]
    async fn a_log_that_cannot_be_had_says_why() {
        let log = fetched(async { Err(Error::Reported("the node\nis gone".to_owned())) }).await;
        assert_eq!(log, "[plugfest left out this log: the node is gone]\n");
    }
}
