//! The probe's end of the protocol: it takes connections, and passes their requests on.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};

use super::daemon::{Daemon, Options};
use super::session::Session;
use crate::error::{Doing, Error, Result};
use crate::protocol::{Hello, ProbeEvent, RECONNECT_TIME, SentRequest, receive, send};
use crate::system::{self, lock};

const BETWEEN_GUEST_READS: Duration = Duration::from_millis(25);

/// Prints one line once it listens. The socket is for whoever owns its directory.
pub async fn serve(options: Options) -> Result {
    if UnixStream::connect(&options.socket).await.is_ok() {
        return Err(Error::failed("start a probe", "this node has one already"));
    }
    plugfest_fixtures::loops::make_nodes_ahead().doing("make device nodes for loop devices")?;
    let listen = || {
        let listener = plugfest_fixtures::csi::listen(&options.socket)?;
        system::give_to_owner_of_directory(&options.socket).map(|()| listener)
    };
    let listener = listen().doing(format!("listen on {}", options.socket.display()))?;
    let mut terminate = signal(SignalKind::terminate()).doing("wait for signals")?;
    let daemon = Arc::new(Daemon::new(options)?);
    // Only a local cluster's keeper reads it.
    let _ = writeln!(io::stdout(), "listening");
    let mut tick = tokio::time::interval(BETWEEN_GUEST_READS);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::spawn(serve_connection(daemon.clone(), accepted.doing("accept a connection")?.0))),
            _ = tick.tick() => drop(daemon.session().inspect(|it| it.report_guests())),
            _ = terminate.recv() => break,
        }
    }
    match daemon.session() {
        Some(session) => daemon.end(&session).await,
        None => Ok(()),
    }
}

/// Joins standard input and output to a probe's socket, for a harness that is not on the node.
pub async fn relay(socket: &Path) -> Result {
    // The probe may have been started only just now.
    let connect = || async { (UnixStream::connect(socket).await).doing("connect to the probe") };
    let (mut from_probe, mut to_probe) = system::until(RECONNECT_TIME, connect).await?.into_split();
    let (mut input, mut output) = (tokio::io::stdin(), tokio::io::stdout());
    let copied = tokio::select! {
        copied = tokio::io::copy(&mut input, &mut to_probe) => copied,
        copied = tokio::io::copy(&mut from_probe, &mut output) => copied,
    };
    copied.map(drop).doing("relay to the probe")
}

async fn serve_connection(daemon: Arc<Daemon>, stream: UnixStream) -> io::Result<()> {
    let relay = (stream.peer_cred()?.pid()).and_then(rustix::process::Pid::from_raw);
    let (reader, mut writer) = stream.into_split();
    let mut reader = BufReader::new(reader);
    let hello: Hello = receive(&mut reader).await?;
    let session = daemon.admit(&hello).await;
    let greeted = send(&mut writer, &session.as_ref().map(drop)).await;
    let Ok(session) = session else {
        return greeted;
    };
    let connection = {
        let mut state = lock(&session.state);
        state.connection += 1;
        state.relay = relay;
        state.connection
    };
    let telling = async {
        let mut sent = hello.seen;
        loop {
            for told in session.outbox.events_after(sent).await {
                sent = told.number;
                send(&mut writer, &told).await?;
            }
        }
    };
    let hearing = async {
        loop {
            take(&daemon, &session, receive(&mut reader).await?);
        }
    };
    let ended: io::Result<()> =
        tokio::select! { ended = telling => ended, ended = hearing => ended };
    tokio::time::sleep(RECONNECT_TIME).await;
    if lock(&session.state).connection == connection {
        let _ = daemon.end(&session).await;
    }
    ended
}

fn take(daemon: &Arc<Daemon>, session: &Arc<Session>, asked: SentRequest) {
    session.outbox.acknowledge(asked.seen);
    let mut state = lock(&session.state);
    if asked.number <= state.last_request {
        return;
    }
    state.last_request = asked.number;
    drop(state);
    let (session, to) = (session.clone(), asked.number);
    let done = daemon.clone().carry_out(session.clone(), asked.request);
    let mut replied = done.map(move |it| {
        let result = it.map_err(|it| it.explain());
        session.outbox.tell(ProbeEvent::Reply { to, result })
    });
    // Begun here, so that requests begin in order.
    if (&mut replied).now_or_never().is_none() {
        tokio::spawn(replied);
    }
}
