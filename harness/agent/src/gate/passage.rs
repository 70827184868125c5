//! What both kinds of gate do with a call.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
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
    pass_copies(reporter, traffic, std::iter::once(forward), refusal).await
}

/// The same, for a call that can be sent once for each order to forward it, also at the same time.
/// The caller gets the answer that came last.
pub async fn pass_copies<R: Send + 'static, F>(
    reporter: &Reporter,
    traffic: Traffic,
    mut copies: impl Iterator<Item = F> + Send + 'static,
    refusal: fn(Code) -> R,
) -> Option<R>
where
    F: Future<Output = (R, Option<Answer>)> + Send + 'static,
{
    let mut orders = reporter.announce(traffic);
    let (caller, response) = oneshot::channel::<R>();
    tokio::spawn(async move {
        let (mut caller, mut sent, mut kept) = (Some(caller), FuturesUnordered::new(), None);
        loop {
            let (harness, answer) = tokio::select! {
                biased;
                Some((order, harness)) = orders.recv() => match order {
                    Order::Forward if let Some(copy) = copies.next() => {
                        sent.push(async { (copy.await, harness) });
                        continue;
                    }
                    Order::Refuse(code) => {
                        caller.take().map(|it| it.send(refusal(code)));
                        (harness, None)
                    }
                    _ => (harness, None),
                },
                Some(((response, answer), harness)) = sent.next() => {
                    kept = Some(response);
                    (harness, answer)
                }
                else => break,
            };
            let caller_waits = caller.as_ref().is_some_and(|it| !it.is_closed());
            let _ = harness.send(CallState {
                caller_waits,
                answer,
            });
        }
        if let Some(caller) = caller.filter(|it| !it.is_closed()) {
            if let Some(copy) = copies.next().filter(|_| kept.is_none()) {
                kept = Some(copy.await.0);
            }
            kept.map(|response| caller.send(response));
        }
    });
    response.await.ok()
}
