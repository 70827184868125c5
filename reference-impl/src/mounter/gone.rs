//! Pods, their processes and their cgroups go at any moment. That is no failure.

use std::io;

pub(super) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    let is_gone = |error: &io::Error| {
        let kind = error.kind();
        matches!(
            kind,
            NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
        ) || matches!(error.raw_os_error(), Some(libc::ENODEV | libc::ESRCH))
    };
    match result {
        Err(error) if is_gone(&error) => Ok(None),
        result => result.map(Some),
    }
}
