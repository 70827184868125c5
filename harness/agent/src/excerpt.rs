//! Parts of logs. Whatever keeps less than the whole says so, in a line from [`left_out`].
//!
//! Cuts fall between lines, since each line of a secret is blanked by itself, and half a line is not.

use std::fmt::Display;

const MARK: &str = "[plugfest left out ";
const LOG_LINES: usize = 15;

/// A line, without its end.
pub fn left_out(what: impl Display) -> String {
    format!("{MARK}{}]", what.to_string().replace('\n', " "))
}

pub fn is_a_mark(line: &str) -> bool {
    line.starts_with(MARK)
}

/// The whole lines among the last bytes of a log, which has `skipped` more before them.
pub fn after(skipped: u64, bytes: &[u8]) -> String {
    if skipped == 0 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let start = (bytes.iter().position(|it| *it == b'\n')).map_or(bytes.len(), |it| it + 1);
    let mark = left_out(format_args!("the first {} bytes", skipped + start as u64));
    format!("{mark}\n{}", String::from_utf8_lossy(&bytes[start..]))
}

/// At most so many bytes of a message, which must have been blanked.
pub fn shortened(mut message: String, most: usize) -> String {
    if message.len() > most {
        message.truncate(message.floor_char_boundary(most - '…'.len_utf8()));
        message.push('…');
    }
    message
}

/// What an error shows of a log: its end, or why a Go program crashed. It says what it leaves out.
pub fn last_lines(log: &str) -> String {
    let lines = log.lines().filter(|line| !line.is_empty());
    let (marks, lines): (Vec<_>, Vec<_>) = lines.partition(|line| is_a_mark(line));
    let mut shown: Vec<_> = marks.into_iter().map(str::to_owned).collect();
    let mark = |what, count| (count > 0).then(|| left_out(format_args!("{what}: {count}")));
    if let Some(start) = go_crash(&lines) {
        let end = lines.len().min(start + LOG_LINES);
        shown.extend(mark("earlier lines", start));
        shown.extend(lines[start..end].iter().map(|it| it.to_string()));
        shown.extend(mark("later lines", lines.len() - end));
    } else {
        // The frames of Go's stack traces would push the cause out.
        let words = (0..lines.len()).rev().filter(|it| !is_a_frame(lines[*it]));
        let kept: Vec<_> = words.take(LOG_LINES).collect();
        let start = kept.last().copied().unwrap_or(0);
        shown.extend(mark("earlier lines", start));
        shown.extend(mark("stack frames", lines.len() - start - kept.len()));
        shown.extend(kept.iter().rev().map(|it| lines[*it].to_owned()));
    }
    shown.join("\n")
}

fn is_a_frame(line: &str) -> bool {
    let signs = [
        ".go:",
        ".s:",
        "k8s.io/",
        "github.com/",
        "runtime.",
        "main.main",
    ];
    !line.trim().contains(' ') && signs.iter().any(|it| line.contains(it))
}

/// A Go program that crashes says why first, and may then print the stack of every goroutine.
fn go_crash(lines: &[&str]) -> Option<usize> {
    let is_cause = |line: &&str| line.starts_with("panic: ") || line.starts_with("fatal error: ");
    let ends_in_a_frame = lines.last()?.starts_with('\t');
    lines.iter().rposition(is_cause).filter(|_| ends_in_a_frame)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn a_cut_in_bytes_keeps_no_half_of_a_line() {
        let kept = after(100, b"sesame\nnext\n");
        assert_eq!(kept, "[plugfest left out the first 107 bytes]\nnext\n");
        assert_eq!(after(1, b"abc"), "[plugfest left out the first 4 bytes]\n");
    }

    fn crash(cause: &str) -> String {
        let stack =
            |name| format!("\ngoroutine 7 [running]:\nmain.{name}(0x1, 0x2)\n\tmain.go:9 +0x71\n");
        let stacks = stack("culprit") + &stack("bystander").repeat(50);
        format!("started\n{cause}\n{stacks}")
    }

    #[test]
    fn a_go_crash_is_told_by_its_cause_and_first_stack() {
        for cause in ["fatal error: concurrent map writes", "panic: no driver"] {
            let told = last_lines(&crash(cause));
            let start = format!(
                "[plugfest left out earlier lines: 1]\n{cause}\ngoroutine 7 [running]:\nmain.culprit(0x1, 0x2)\n"
            );
            assert!(told.starts_with(&start), "{told}");
            let end = "\n[plugfest left out later lines: 139]";
            assert!(told.ends_with(end), "{told}");
            assert_eq!(told.lines().count(), LOG_LINES + 2);
            let error = Error::program("it", "ended", told).to_string();
            assert!(error.starts_with("it ended; its log has:\n"), "{error}");
        }
    }

    #[test]
    fn the_end_of_a_log_says_what_is_missing() {
        assert_eq!(last_lines("one\ntwo\n"), "one\ntwo");
        let told = last_lines(&("a line\n".repeat(20) + "\tmain.go:9\nthe end\n"));
        let marks = "[plugfest left out earlier lines: 6]\n[plugfest left out stack frames: 1]\n";
        assert_eq!(told, format!("{marks}{}the end", "a line\n".repeat(14)));
    }

    #[test]
    fn an_earlier_crash_does_not_hide_the_last_words() {
        let told = last_lines(&(crash("panic: no driver") + "started\nthe port is taken\n"));
        assert!(told.ends_with("started\nthe port is taken"), "{told}");
    }
}
