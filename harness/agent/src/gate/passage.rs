//! What both kinds of gate do with a call.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::pin::Pin;
use std::time::Instant;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::oneshot;

use super::pause::{Callee, IN_TRANSIT};
use crate::history::Answer;
use crate::protocol::{CallState, Order, ProbeEvent, Traffic};
use crate::reporter::Reporter;
use crate::scenario::Code;

/// What a call has done. It may look at a filesystem, so it must wait until the driver runs again.
pub type Inspection = BoxFuture<'static, Option<Answer>>;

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
    let forward = forward.map(|(response, answer)| (response, async { answer }.boxed()));
    pass_copies(reporter, traffic, std::iter::once(forward), refusal, None).await
}

/// The same, for a call that can be sent once for each order to forward it, also at the same time.
/// The caller gets the answer that came last. `upstream` is the socket of a callee that can be paused.
pub async fn pass_copies<R: Send + 'static, F>(
    reporter: &Reporter,
    traffic: Traffic,
    mut copies: impl Iterator<Item = F> + Send + 'static,
    refusal: fn(Code) -> R,
    upstream: Option<PathBuf>,
) -> Option<R>
where
    F: Future<Output = (R, Inspection)> + Send + 'static,
{
    let mut orders = reporter.announce(traffic);
    let (caller, response) = oneshot::channel::<R>();
    tokio::spawn(async move {
        let (mut caller, mut sent, mut kept) = (Some(caller), FuturesUnordered::new(), None);
        let mut paused = None;
        let answer_to = async |copy: Pin<Box<F>>, harness| {
            let began = Instant::now();
            let (response, inspection) = copy.await;
            (response, began.elapsed(), inspection.await, harness)
        };
        loop {
            let mut state = CallState::default();
            let harness = tokio::select! {
                biased;
                Some((order, harness)) = orders.recv() => match order {
                    Order::Forward if let Some(copy) = copies.next() => {
                        sent.push(answer_to(Box::pin(copy), harness));
                        continue;
                    }
                    Order::Pause(after) if let Some((copy, socket)) = copies.next().zip(upstream.as_ref()) => {
                        let (mut copy, callee) = (Box::pin(copy), Callee::of(socket).await);
                        let (callee, began) = match callee {
                            Ok(callee) => (callee, Instant::now()),
                            Err(error) if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind()) => {
                                sent.push(answer_to(copy, harness));
                                continue;
                            }
                            Err(error) => {
                                let _ = harness.send(CallState { unpaused: Some(error.to_string()), ..state });
                                continue;
                            }
                        };
                        match callee.stop_during(&mut copy, after).await {
                            Some((response, inspection)) => {
                                drop(callee);
                                (kept, state.took) = (Some(response), began.elapsed());
                                state.answer = inspection.await;
                            }
                            None => paused = Some((copy, callee)),
                        }
                        harness
                    }
                    Order::Resume if let Some((copy, _callee)) = paused.take() => {
                        sent.push(answer_to(copy, harness));
                        continue;
                    }
                    Order::Cancel if let Some((copy, _callee)) = paused.take() => {
                        drop(copy);
                        tokio::time::sleep(IN_TRANSIT).await;
                        harness
                    }
                    Order::Refuse(code) => {
                        caller.take().map(|it| it.send(refusal(code)));
                        harness
                    }
                    _ => harness,
                },
                Some((response, took, answer, harness)) = sent.next() => {
                    (kept, state.took, state.answer) = (Some(response), took, answer);
                    harness
                }
                else => break,
            };
            state.caller_waits = caller.as_ref().is_some_and(|it| !it.is_closed());
            let _ = harness.send(state);
        }
        drop(paused);
        if let Some(caller) = caller.filter(|it| !it.is_closed()) {
            if let Some(copy) = copies.next().filter(|_| kept.is_none()) {
                kept = Some(copy.await.0);
            }
            kept.map(|response| caller.send(response));
        }
    });
    response.await.ok()
}
