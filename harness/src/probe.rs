//! The harness's end of a session with one probe.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
pub use plugfest_agent::probe::{BLANK_DISK, digest_of, on_the_node, serial_of};
use plugfest_agent::protocol::{
    Hello, RECONNECT_TIME, SentEvent, SentRequest, VERSION, receive, send,
};
pub use plugfest_agent::protocol::{PodGate, ProbeEvent, Program, QemuTaskSpec, Request};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Doing, Error, Result};
use crate::system::{ADMIN_PATH, lock, random_hex};

const RECONNECT: Duration = Duration::from_millis(200);
const ANSWER_TIME: Duration = Duration::from_secs(600);
/// The probe keeps what it told until it hears that this arrived.
const ACKNOWLEDGE_EVERY: u64 = 256;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Pipe = Box<dyn Duplex>;
/// Opens a connection to a probe. An [`Error::Unmet`] says that no later try can succeed.
pub type Connect = Arc<dyn Fn() -> BoxFuture<'static, Result<Pipe>> + Send + Sync>;

type Reply = Result<serde_json::Value, String>;

/// From the standard output and input of a relay.
pub fn pipe_of(
    output: Option<impl AsyncRead + Send + Unpin + 'static>,
    input: Option<impl AsyncWrite + Send + Unpin + 'static>,
) -> Result<Pipe> {
    let (output, input) = (output.zip(input).ok_or("it has no pipes")).doing("reach the probe")?;
    Ok(Box::new(tokio::io::join(output, input)))
}

/// It stays the same when its node is rebooted, and then leads to the new probe.
#[derive(Clone)]
pub struct Probe {
    pub node: String,
    session: Arc<Mutex<Arc<Session>>>,
}

struct Session {
    shared: Arc<Shared>,
    connection: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    asked: Notify,
}

#[derive(Default)]
struct State {
    last_request: u64,
    seen: u64,
    unanswered: BTreeMap<u64, (Request, oneshot::Sender<Reply>)>,
    lost: Option<Loss>,
}

#[derive(Clone)]
enum Loss {
    Power,
    Other(String),
}

impl Probe {
    /// `hear` gets the events in order, each before any reply that the probe gave later.
    pub async fn open(
        node: &str,
        connect: Connect,
        hear: impl Fn(ProbeEvent) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (shared, session) = (Arc::<Shared>::default(), random_hex(8)?);
        let first = greet(&connect, &session, None).await?;
        let (inner, name) = (shared.clone(), node.to_owned());
        let connection = tokio::spawn(async move {
            let error = inner.stay_connected(first, &connect, &session, &hear).await;
            let why = error.explain();
            let lost = format!("lost the probe on {name}: {why}");
            hear(ProbeEvent::Broken(lost));
            inner.give_up(Loss::Other(why));
        });
        let connection = AbortOnDropHandle::new(connection);
        let session = Arc::new(Session { shared, connection });
        Ok(Self {
            node: node.to_owned(),
            session: Arc::new(Mutex::new(session)),
        })
    }

    fn session(&self) -> Arc<Session> {
        lock(&self.session).clone()
    }

    /// One that stays with the session of this moment.
    pub fn of_this_boot(&self) -> Self {
        Self {
            node: self.node.clone(),
            session: Arc::new(Mutex::new(self.session())),
        }
    }

    /// Every request fails from now on, until [`replace`](Self::replace).
    pub fn lose_power(&self) {
        self.end(Loss::Power)
    }

    pub fn has_power(&self) -> bool {
        !matches!(lock(&self.session().shared.state).lost, Some(Loss::Power))
    }

    pub fn replace(&self, new: &Self) {
        *lock(&self.session) = new.session();
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        // A forwarded call takes as long as the driver does, which the trial's own waits limit.
        let limit = match request {
            Request::Order { .. } => Duration::MAX,
            _ => ANSWER_TIME,
        };
        let shared = self.session().shared.clone();
        let answer = tokio::time::timeout(limit, shared.enqueue(request)).await;
        match answer.doing(format!("get an answer from the probe on {}", self.node))? {
            Ok(Ok(value)) => serde_json::from_value(value).doing("understand a probe's answer"),
            Ok(Err(error)) => Err(Error::Reported(format!("on {}: {error}", self.node))),
            Err(closed) => match lock(&shared.state).lost.clone() {
                Some(Loss::Power) => Err(Error::PoweredOff(self.node.clone())),
                Some(Loss::Other(why)) => Err(why).doing(format!("ask the probe on {}", self.node)),
                None => Err(closed).doing(format!("ask the probe on {}", self.node)),
            },
        }
    }

    pub async fn run(&self, requests: impl IntoIterator<Item = Request>) -> Result {
        for request in requests {
            self.ask::<IgnoredAny>(request).await?;
        }
        Ok(())
    }

    pub fn hang_up(&self) {
        self.end(Loss::Other("its session is over".to_owned()))
    }

    fn end(&self, loss: Loss) {
        let session = self.session();
        session.connection.abort();
        session.shared.give_up(loss);
    }

    /// For requests that cannot fail. They take effect in the order in which they were made.
    pub fn tell(&self, request: Request) {
        drop(self.session().shared.enqueue(request));
    }
}

impl Shared {
    fn give_up(&self, why: Loss) {
        let mut state = lock(&self.state);
        state.lost = Some(why);
        state.unanswered.clear();
    }

    fn enqueue(&self, request: Request) -> oneshot::Receiver<Reply> {
        let (sender, receiver) = oneshot::channel();
        let mut state = lock(&self.state);
        if state.lost.is_none() {
            state.last_request += 1;
            let number = state.last_request;
            state.unanswered.insert(number, (request, sender));
            self.asked.notify_one();
        }
        receiver
    }

    async fn stay_connected(
        &self,
        mut pipe: BufReader<Pipe>,
        connect: &Connect,
        session: &str,
        hear: &(impl Fn(ProbeEvent) + Sync),
    ) -> Error {
        loop {
            let (reader, writer) = tokio::io::split(pipe);
            let ended = tokio::select! {
                ended = self.read(BufReader::new(reader), hear) => ended,
                ended = self.write(writer) => ended,
            };
            let Err(error) = ended;
            tracing::debug!(%error, "a probe's connection ended");
            let (deadline, seen) = (Instant::now() + RECONNECT_TIME, lock(&self.state).seen);
            pipe = loop {
                match greet(connect, session, Some(seen)).await {
                    Ok(pipe) => break pipe,
                    Err(error @ Error::Unmet { .. }) => return error,
                    Err(error) if Instant::now() > deadline => return error,
                    Err(_) => tokio::time::sleep(RECONNECT).await,
                }
            };
        }
    }

    async fn read(
        &self,
        mut pipe: impl tokio::io::AsyncBufRead + Unpin,
        hear: &impl Fn(ProbeEvent),
    ) -> io::Result<Infallible> {
        loop {
            let SentEvent { number, event } = receive(&mut pipe).await?;
            lock(&self.state).seen = number;
            match event {
                ProbeEvent::Reply { to, result } => {
                    if let Some((_, asker)) = lock(&self.state).unanswered.remove(&to) {
                        let _ = asker.send(result);
                    }
                }
                event => hear(event),
            }
            if number % ACKNOWLEDGE_EVERY == 0 {
                drop(self.enqueue(Request::Nothing));
            }
        }
    }

    async fn write(&self, mut pipe: impl AsyncWrite + Unpin) -> io::Result<Infallible> {
        let mut sent = 0;
        loop {
            let next = {
                let state = lock(&self.state);
                let next = state.unanswered.range(sent + 1..).next();
                next.map(|(number, (request, _))| SentRequest {
                    number: *number,
                    seen: state.seen,
                    request: request.clone(),
                })
            };
            match next {
                Some(asked) => {
                    sent = asked.number;
                    send(&mut pipe, &asked).await?;
                }
                None => self.asked.notified().await,
            }
        }
    }
}

async fn greet(connect: &Connect, session: &str, seen: Option<u64>) -> Result<BufReader<Pipe>> {
    let hello = Hello {
        version: VERSION,
        session: session.to_owned(),
        resumes: seen.is_some(),
        seen: seen.unwrap_or(0),
    };
    let greeting = async {
        let mut pipe = BufReader::new(connect().await?);
        send(&mut pipe, &hello).await.doing("greet a probe")?;
        let admitted: Result<(), String> = receive(&mut pipe).await.doing("greet a probe")?;
        let remedy = "run again, on a new cluster if this one has a name";
        (admitted.map(|()| pipe)).map_err(|problem| Error::unmet(problem, remedy))
    };
    let greeted = tokio::time::timeout(RECONNECT_TIME, greeting).await;
    greeted.doing("greet a probe")?
}

/// For work that a node with no power has no need of.
pub fn unless_powered_off<T>(done: Result<T>) -> Result<Option<T>> {
    match done {
        Err(Error::PoweredOff(_)) => Ok(None),
        done => done.map(Some),
    }
}

/// Runs a program that is, or that calls, one of the node's administration tools.
pub fn admin_command<S: ToString>(argv: impl IntoIterator<Item = S>) -> Request {
    let start = ["env".to_owned(), format!("PATH={ADMIN_PATH}")];
    Request::Run(
        start
            .into_iter()
            .chain(argv.into_iter().map(|it| it.to_string()))
            .collect(),
    )
}

/// Runs iproute2's program on a node.
pub fn ip(args: &str) -> Request {
    admin_command(format!("ip {args}").split(' '))
}
