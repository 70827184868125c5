//! Lines for the user. Unlike `println!`, these survive a reader that has gone, such as `head`.

use std::fmt::Display;
use std::io::{self, Write, stderr, stdout};
use std::sync::Mutex;

use crate::error::{Doing, Error, Exit, Result};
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

/// `PLUGFEST_LOG` overrides the level.
pub fn start_logging(level: &str) {
    let filter = std::env::var("PLUGFEST_LOG").unwrap_or(format!("plugfest={level}"));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(std::io::stderr);
    // It fails only if the program around us has a logger of its own.
    let _ = logger.try_init();
    crate::system::cryptography();
}

pub fn give_up<T: From<Exit>>(error: Error) -> T {
    complain(error.explain());
    error.exit().into()
}
