//! The calls that pass a gate, and the orders for them.

use serde::{Deserialize, Serialize};

use crate::history::{Answer, ApiCall, Call};
use crate::scenario::Code;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Traffic {
    Csi(Call),
    Api {
        /// The name of the gate, which says whose call it is.
        gate: String,
        call: ApiCall,
        /// It is the next piece of a watch's answer, not a request.
        #[serde(rename = "is_news")]
        is_watch_event: bool,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Carry the call out, and keep its answer.
    Forward,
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
}

/// Shows a component that reads the whole cluster only one namespace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub namespace: String,
    /// The resources that are in no namespace.
    pub except: Vec<String>,
}
