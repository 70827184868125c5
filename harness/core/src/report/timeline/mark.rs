//! One state or event on a timeline.

use crate::history::{Life, Time};
use crate::scenario::Consumer;

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Steps,
    Fault,
    Vm,
    Pod,
    Claim,
    Phase,
    Attachment,
    Calls,
    Io,
    Warnings,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub topic: Topic,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Tone {
    Plain,
    Good,
    Bad,
    Fault,
}

#[derive(Clone, Debug)]
pub struct Mark {
    pub lane: Lane,
    pub from: Time,
    /// Nothing while it lasts.
    pub until: Option<Time>,
    pub tone: Tone,
    pub label: String,
    pub detail: String,
    /// None where it is about no volume in particular.
    pub volumes: Vec<String>,
    /// The VM or the plain pod that it is about, if any.
    pub consumer: Option<Consumer>,
}

impl Mark {
    pub(super) fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub(super) fn saying(self, detail: impl ToString) -> Self {
        let detail = detail.to_string();
        Self { detail, ..self }
    }

    pub(super) fn about(self, consumer: impl Into<Option<Consumer>>) -> Self {
        let consumer = consumer.into();
        Self { consumer, ..self }
    }

    pub(super) fn of_life(self, life: Life) -> Self {
        let label = match life {
            Life::Live => return self,
            Life::Terminating => "Terminating".to_owned(),
            Life::Gone => "gone".to_owned(),
        };
        let until = (life == Life::Gone).then_some(self.from);
        Self {
            label,
            until,
            ..self
        }
        .toned(Tone::Plain)
    }

    pub fn words(&self) -> String {
        match self.detail.as_str() {
            "" => self.label.clone(),
            detail => format!("{} ({detail})", self.label),
        }
    }

    pub fn sentence(&self) -> String {
        let seconds = self.from as f64 / 1000.0;
        format!("{seconds:.1}s {}: {}", self.lane.name, self.words())
    }
}
