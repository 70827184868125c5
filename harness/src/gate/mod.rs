//! Gates: proxies on a CSI socket, or between one component and the API server.
//!
//! A gate runs in a node's probe and decides nothing. It announces each call, and waits for the
//! harness's orders. So a call is in the history before it has any effect, and one set of
//! [`Rules`] counts the calls of all nodes.

mod address;
mod api;
mod authority;
mod csi;
mod rules;
mod splice;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

pub use self::address::Address;
pub use self::api::{ApiGate, Confinement};
pub use self::authority::mend_authority;
pub use self::csi::csi_gate;
pub use self::rules::{Match, Rules};
pub use self::splice::{behind_the_gate, splice};
use crate::history::{Answer, ApiCall, Call};
use crate::probe::{CurrentSession, ProbeEvent};
use crate::scenario::Code;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Traffic {
    Csi(Call),
    Api {
        /// The name of the gate, which says whose call it is.
        gate: String,
        call: ApiCall,
        /// It is the next piece of a watch's answer, not a request.
        is_news: bool,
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

pub type Instruction = (Order, oneshot::Sender<CallState>);

/// The calls that no longer arrive would be blamed on their callers.
fn give_up(current_session: &CurrentSession, error: &std::io::Error) {
    let why = format!("a gate cannot take connections: {error}");
    current_session.tell(ProbeEvent::Broken(why));
}

/// Takes one call through its gate. A call that has been forwarded runs to its end even if the
/// caller hangs up, so that the history knows what came of it.
async fn pass<R: Send + 'static>(
    current_session: &CurrentSession,
    traffic: Traffic,
    forward: impl Future<Output = (R, Option<Answer>)> + Send + 'static,
    refusal: fn(Code) -> R,
) -> Option<R> {
    let mut orders = current_session.announce(traffic);
    let (caller, response) = oneshot::channel();
    tokio::spawn(async move {
        let (mut caller, mut forward, mut kept) = (Some(caller), Some(forward), None);
        while let Some((order, harness)) = orders.recv().await {
            let mut answer = None;
            match order {
                Order::Forward if let Some(forward) = forward.take() => {
                    let forwarded = forward.await;
                    (kept, answer) = (Some(forwarded.0), forwarded.1);
                }
                Order::Refuse(code) => drop(caller.take().map(|it| it.send(refusal(code)))),
                _ => {}
            }
            let caller_waits = caller.as_ref().is_some_and(|it| !it.is_closed());
            let _ = harness.send(CallState {
                caller_waits,
                answer,
            });
        }
        if let Some(caller) = caller.filter(|it| !it.is_closed()) {
            if let Some(forward) = forward {
                kept = Some(forward.await.0);
            }
            kept.map(|response| caller.send(response));
        }
    });
    response.await.ok()
}
