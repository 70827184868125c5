//! Lines for the user. Unlike `println!`, these survive a reader that has gone, such as `head`.

use std::fmt::Display;
use std::io::{self, Write, stderr, stdout};
use std::sync::Mutex;

use crate::error::{Doing, Result};
use crate::progress;
use crate::report::harmless;
use crate::system::lock;

/// The first, so that a command can finish its work and its clean-up before it fails.
static FAILED_WRITE: Mutex<Option<io::Error>> = Mutex::new(None);

pub fn say(text: impl Display) {
    print(|| writeln!(stdout(), "{text}"));
}

/// What is going on, apart from the results.
pub fn mention(text: impl Display) {
    print(|| writeln!(stderr(), "{}", harmless(&text.to_string())));
}

pub fn print(write: impl FnOnce() -> io::Result<()>) {
    if let Err(error) = progress::print(write)
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        lock(&FAILED_WRITE).get_or_insert(error);
    }
}

/// Fails if anything that was printed has been lost.
pub fn finish() -> Result {
    let failed = lock(&FAILED_WRITE).take();
    failed.map_or(Ok(()), Err).doing("write the output")
}

pub fn warn(text: impl Display) {
    mention(format_args!("warning: {text}"));
}

pub fn complain(text: impl Display) {
    mention(format_args!("error: {text}"));
}
