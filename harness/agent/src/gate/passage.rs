//! What both kinds of gate do with a call.

use tokio::sync::oneshot;

use crate::history::Answer;
use crate::protocol::{CallState, Order, ProbeEvent, Traffic};
use crate::reporter::Reporter;
use crate::scenario::Code;

/// The calls that no longer arrive would be blamed on their callers.
pub fn give_up(reporter: &Reporter, error: &std::io::Error) {
    let why = format!("a gate cannot take connections: {error}");
    reporter.tell(ProbeEvent::Broken(why));
}

/// Takes one call through its gate. A call that has been forwarded runs to its end even if the
/// caller hangs up, so that the history knows what came of it.
pub async fn pass<R: Send + 'static>(
    reporter: &Reporter,
    traffic: Traffic,
    forward: impl Future<Output = (R, Option<Answer>)> + Send + 'static,
    refusal: fn(Code) -> R,
) -> Option<R> {
    let mut orders = reporter.announce(traffic);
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
