//! Why one attempt failed, and what that says about the next.

use std::error::Error;

use tonic::{Code, Status};

use super::parameters::BadClass;
use crate::csi_client::{code_of, is_uncertain};
use crate::excerpt::shortened;
use crate::redaction::Redactor;

pub type Outcome<T = ()> = Result<T, Failure>;

/// The most that the API server takes in an attachment's error.
const MESSAGE_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot {doing}")]
    Api {
        doing: &'static str,
        source: Box<kube::Error>,
    },
    #[error("{call} failed")]
    Driver { call: &'static str, source: Status },
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// The objects, or the driver's answer, do not allow the work.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("claims with a selector are not supported")]
    Selector,
    #[error("claims with a data source are not supported")]
    DataSource,
    #[error("the claim requests no readable size")]
    NoSize,
    #[error("CSI has no access mode for [{}]", .0.join(", "))]
    AccessModes(Vec<String>),
    #[error(transparent)]
    Class(#[from] BadClass),
    #[error("the key {0} of the secret is not UTF-8")]
    BinarySecret(String),
    #[error("the driver is not registered on node {0}")]
    Unregistered(String),
    #[error("no topology of the driver is known for {0}")]
    NoTopology(String),
    #[error("the class's allowed topologies exclude node {0}")]
    NodeNotAllowed(String),
    #[error("the driver returned no volume id")]
    NoVolume,
    #[error("the driver made a volume of {made} bytes, less than the {requested} requested")]
    TooSmall { made: i64, requested: i64 },
    #[error("the PersistentVolume {0} is being deleted")]
    BeingDeleted(String),
    #[error("the volume does not belong to this CSI driver")]
    ForeignVolume,
}

impl Failure {
    pub fn api(doing: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |error| Self::Api {
            doing,
            source: Box::new(error),
        }
    }

    /// The driver's own answer. tonic gives a broken connection a code too, but also a cause.
    fn code(&self) -> Option<Code> {
        match self {
            Self::Driver { source, .. } if source.source().is_none() => Some(source.code()),
            _ => None,
        }
    }

    pub fn answer_to(&self, name: &str) -> Option<Code> {
        (self.code()).filter(|_| matches!(self, Self::Driver { call, .. } if *call == name))
    }

    pub fn is_uncertain(&self) -> bool {
        matches!(self, Self::Driver { source, .. } if is_uncertain(source))
    }

    /// Asking again for the same volume is unlikely to help.
    pub fn is_infeasible(&self) -> bool {
        self.answer_to("CreateVolume") == Some(Code::InvalidArgument)
    }

    /// For an object of the API, which others can read.
    pub fn message(&self, sent: &Redactor) -> String {
        shortened(sent.blank(&self.explain()), MESSAGE_BYTES)
    }

    pub fn explain(&self) -> String {
        match (self, self.code()) {
            // Scripts that match the real sidecars' wording also match this.
            (Self::Driver { source, .. }, Some(_)) => {
                let (code, message) = (code_of(source), source.message());
                format!("{self}: rpc error: code = {code} desc = {message}")
            }
            _ => plugfest_contract::explain(self),
        }
    }
}
