//! Why a command could not do its work, and the exit status that goes with each reason.

use std::time::Duration;

use crate::document::{Diagnostic, Unreadable};
pub use crate::report::Exit;
use crate::report::Unmergeable;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\nerror: "))]
    Scenarios(Vec<Diagnostic>),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Unmergeable(#[from] Unmergeable),
    /// The machine or the cluster lacks something.
    #[error("{problem}\n  remedy: {remedy}")]
    Unmet { problem: String, remedy: String },
    #[error("{program} {what}; its log {}:\n{}", shows(.log), indent(.log))]
    Program {
        program: String,
        what: String,
        log: String,
    },
    #[error("cannot {doing}")]
    Failed { doing: String, source: Cause },
    /// `earlier` is what made the failed attempt necessary.
    #[error("{earlier}\n  {}", .source.explain())]
    After { earlier: String, source: Box<Error> },
    /// An error that was already put into words: by another process, for another trial, or to blank it.
    #[error("{0}")]
    Reported(String),
    #[error("the run was stopped, and no answer came within {0:?}")]
    Overdue(Duration),
    #[error("node {0} has no power")]
    PoweredOff(String),
    #[error("the run was stopped")]
    Stopped,
    #[error("interrupted")]
    Interrupted,
}

impl From<Diagnostic> for Error {
    fn from(mistake: Diagnostic) -> Self {
        Self::Scenarios(vec![mistake])
    }
}

impl Error {
    pub fn unmet(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (problem, remedy) = (problem.into(), remedy.into());
        Self::Unmet { problem, remedy }
    }

    pub fn failed(doing: impl Into<String>, cause: impl Into<Cause>) -> Self {
        let (doing, source) = (doing.into(), cause.into());
        Self::Failed { doing, source }
    }

    pub fn after(self, earlier: String) -> Self {
        let source = self.into();
        Self::After { earlier, source }
    }

    /// `log` is what the error shows of the program's log.
    pub fn program(program: impl Into<String>, what: impl Into<String>, log: String) -> Self {
        let (program, what) = (program.into(), what.into());
        Self::Program { program, what, log }
    }

    /// `self` is the last answer to the question whether the program was ready.
    pub fn not_ready(self, program: impl Into<String>, time: Duration, log: String) -> Self {
        let what = format!("was not ready after {time:?} ({})", self.explain());
        Self::program(program, what, log)
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) | Self::Scenarios(_) | Self::Unreadable(_) | Self::Unmergeable(_) => {
                Exit::Usage
            }
            Self::Interrupted => Exit::Interrupted,
            _ => Exit::Inconclusive,
        }
    }

    /// The message with all of its causes.
    pub fn explain(&self) -> String {
        plugfest_contract::explain(self)
    }
}

/// A Go program's crash is told by its start.
fn shows(log: &str) -> &str {
    match log.lines().last().is_some_and(crate::excerpt::is_a_mark) {
        true => "has",
        false => "ends",
    }
}

fn indent(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("    {line}")).collect();
    match lines.is_empty() {
        true => "    (it is empty)".to_owned(),
        false => lines.join("\n"),
    }
}

/// Names the operation that failed, and keeps the cause.
pub trait Doing<T> {
    fn doing(self, doing: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Cause>> Doing<T> for Result<T, E> {
    fn doing(self, doing: impl Into<String>) -> Result<T> {
        self.map_err(|cause| Error::failed(doing, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_the_api_server_s_is_shown_without_rust_s_debug_form() {
        let status = kube::core::Status::failure("it is gone", "NotFound");
        let error = Error::failed("get pod p", kube::Error::Api(status.boxed())).explain();
        assert_eq!(error, "cannot get pod p: ApiError: it is gone: NotFound");
    }
}
