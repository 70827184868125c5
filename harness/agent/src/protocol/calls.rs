//! The calls that pass a gate, and the orders for them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::history::{Answer, ApiCall, Call};
use crate::scenario::{Code, GrpcCode};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Traffic {
    Csi(Call),
    Api {
        /// The name of the gate, which says whose call it is.
        gate: String,
        call: ApiCall,
        /// It is the next piece of a watch's answer, not a request.
        is_watch_event: bool,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Carry the call out, and keep its answer.
    Forward,
    /// Begin a CSI call, and stop the driver's process after this long, unless it has answered.
    /// With no time at all, the driver is stopped before it can read the call.
    Pause(Duration),
    /// Let a stopped driver go on, if it is still there, and keep the call's answer.
    Resume,
    /// Cancel the call, and let the stopped driver go on.
    Cancel,
    /// Give the caller this error now.
    Refuse(Code),
    /// Do nothing but say whether the caller still waits.
    Look,
    /// The last order. A caller that still waits gets the real answer.
    Release,
}

/// Where a call stands after an order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallState {
    pub caller_waits: bool,
    /// Of a CSI call that was just forwarded.
    pub answer: Option<Answer>,
    /// How long that took.
    pub took: Duration,
    /// Why the callee could not be paused.
    pub unpaused: Option<String>,
}

impl CallState {
    pub fn unanswered(code: GrpcCode) -> Self {
        let answer = Some(Answer {
            cut_off: true,
            ..Answer::new(code)
        });
        Self {
            answer,
            ..Default::default()
        }
    }
}

/// Shows a component that reads the whole cluster only one namespace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub namespace: String,
    /// The resources that are in no namespace.
    pub except: Vec<String>,
}
