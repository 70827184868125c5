//! Whether a cluster can still be trusted. Once it cannot, no trial on it has a verdict.

use tokio::sync::watch;

use crate::error::{Error, Result};
use crate::secrets::Secrets;

#[derive(Clone)]
pub struct Health {
    pub secrets: Secrets,
    broken: watch::Sender<Option<String>>,
}

impl Health {
    pub fn new(secrets: Secrets) -> Self {
        let broken = Default::default();
        Self { secrets, broken }
    }

    pub fn why_broken(&self) -> Option<String> {
        self.broken.borrow().clone()
    }

    pub fn is_broken(&self) -> bool {
        self.broken.borrow().is_some()
    }

    /// The first reason is kept.
    pub fn mark_broken(&self, error: &Error) {
        let reason = self.secrets.blank(&error.explain());
        (self.broken).send_modify(|broken| *broken = broken.take().or(Some(reason)));
    }

    /// For work without which every later trial would fail, through no fault of the subject's.
    pub fn depends_on<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.mark_broken(error))
    }

    pub async fn breaks(&self) -> Error {
        let _ = self.broken.subscribe().wait_for(Option::is_some).await;
        Error::Reported(self.why_broken().unwrap_or_default())
    }
}
