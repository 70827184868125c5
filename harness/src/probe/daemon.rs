//! The probe's own end: it takes connections, and begins and ends sessions.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};

use super::protocol::{Asked, Hello, ProbeEvent, VERSION, receive, send};
use super::session::{CurrentSession, RECONNECT_TIME, Session};
use super::supervisor::Supervisor;
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::gate::ApiGate;
use crate::system::{self, lock};

const BETWEEN_GUEST_READS: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    #[arg(long)]
    pub socket: PathBuf,
    /// Where the output of its processes goes
    #[arg(long)]
    pub logs: PathBuf,
    #[arg(long, default_value = crate::cluster::KUBELET_DIR)]
    pub kubelet_dir: PathBuf,
}

pub(super) struct Daemon {
    pub kubelet_dir: PathBuf,
    pub current_session: CurrentSession,
    pub supervisor: Supervisor,
    pub api_gates: Mutex<BTreeMap<String, ApiGate>>,
    /// Held while a session begins or ends.
    handover: tokio::sync::Mutex<()>,
}

/// Prints one line once it listens. The socket is for whoever owns its directory.
pub async fn serve(options: Options) -> Result {
    if UnixStream::connect(&options.socket).await.is_ok() {
        return Err(Error::Reported("this node has a probe already".to_owned()));
    }
    plugfest_fixtures::loops::make_nodes_ahead().doing("make device nodes for loop devices")?;
    let listen = || {
        let listener = plugfest_fixtures::csi::listen(&options.socket)?;
        system::give_to_owner_of_directory(&options.socket).map(|()| listener)
    };
    let listener = listen().doing(format!("listen on {}", options.socket.display()))?;
    let mut terminate = signal(SignalKind::terminate()).doing("wait for signals")?;
    let current_session = CurrentSession::default();
    let daemon = Arc::new(Daemon {
        kubelet_dir: options.kubelet_dir,
        supervisor: Supervisor::new(options.logs, current_session.clone())
            .doing("make the folder for logs")?,
        current_session,
        api_gates: Mutex::default(),
        handover: Default::default(),
    });
    say("listening");
    let mut tick = tokio::time::interval(BETWEEN_GUEST_READS);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::spawn(daemon.clone().attend(accepted.doing("accept a connection")?.0))),
            _ = tick.tick() => drop(daemon.current_session.session().inspect(|it| it.report_guests())),
            _ = terminate.recv() => break,
        }
    }
    match daemon.current_session.session() {
        Some(session) => daemon.end(&session).await,
        None => Ok(()),
    }
}

/// Joins standard input and output to a probe's socket, for a harness that is not on the node.
pub async fn relay(socket: &Path) -> Result {
    // The probe may have been started only just now.
    let stream = system::until(RECONNECT_TIME, || async {
        UnixStream::connect(socket)
            .await
            .doing("connect to the probe")
    })
    .await?;
    let (mut from_probe, mut to_probe) = stream.into_split();
    let (mut input, mut output) = (tokio::io::stdin(), tokio::io::stdout());
    let copied = tokio::select! {
        copied = tokio::io::copy(&mut input, &mut to_probe) => copied,
        copied = tokio::io::copy(&mut from_probe, &mut output) => copied,
    };
    copied.map(drop).doing("relay to the probe")
}

impl Daemon {
    async fn attend(self: Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let (reader, mut writer) = stream.into_split();
        let mut reader = BufReader::new(reader);
        let hello: Hello = receive(&mut reader).await?;
        let session = self.admit(&hello).await;
        let greeted = send(&mut writer, &session.as_ref().map(drop)).await;
        let Ok(session) = session else {
            return greeted;
        };
        let connection = {
            let mut state = lock(&session.state);
            state.connection += 1;
            state.connection
        };
        let telling = async {
            let mut sent = hello.seen;
            loop {
                for told in session.told_after(sent).await {
                    sent = told.number;
                    send(&mut writer, &told).await?;
                }
            }
        };
        let hearing = async {
            loop {
                self.take(&session, receive(&mut reader).await?);
            }
        };
        let ended: io::Result<()> =
            tokio::select! { ended = telling => ended, ended = hearing => ended };
        tokio::time::sleep(RECONNECT_TIME).await;
        if lock(&session.state).connection == connection {
            let _ = self.end(&session).await;
        }
        ended
    }

    async fn admit(self: &Arc<Self>, hello: &Hello) -> Result<Arc<Session>, String> {
        if hello.version != VERSION {
            return Err("the cluster was started by another version of plugfest".to_owned());
        }
        match self.current_session.session() {
            Some(session) if session.id == hello.session => return Ok(session),
            _ if hello.resumes => return Err("the probe has given this run up".to_owned()),
            Some(earlier) => drop(self.end(&earlier).await),
            None => {}
        }
        let _handover = self.handover.lock().await;
        let session = Arc::new(Session::new(hello.session.clone()));
        *lock(&self.current_session.0) = Some(session.clone());
        self.supervisor
            .deaths()
            .into_iter()
            .for_each(|probe_event| session.tell(probe_event));
        Ok(session)
    }

    /// Tries every undo, and returns the first error.
    pub(super) async fn end(self: &Arc<Self>, session: &Arc<Session>) -> Result {
        let _handover = self.handover.lock().await;
        if lock(&self.current_session.0)
            .take_if(|open| Arc::ptr_eq(open, session))
            .is_none()
        {
            return Ok(());
        }
        let (undo, mut servers) = {
            let mut state = lock(&session.state);
            state.calls.clear();
            state.obstacles.clear();
            (
                std::mem::take(&mut state.undo),
                std::mem::take(&mut state.servers),
            )
        };
        *lock(&session.pod_tasks) = Default::default();
        servers.shutdown().await;
        self.supervisor.forget_all_but_the_lasting();
        let mut outcome = Ok(());
        for request in undo.into_iter().rev().flat_map(|(_, requests)| requests) {
            outcome = outcome.and(
                self.clone()
                    .carry_out(session.clone(), request)
                    .await
                    .map(drop),
            );
        }
        outcome
    }

    fn take(self: &Arc<Self>, session: &Arc<Session>, asked: Asked) {
        session.acknowledge(asked.seen);
        let mut state = lock(&session.state);
        if asked.number <= state.last_asked {
            return;
        }
        state.last_asked = asked.number;
        drop(state);
        let (session, to) = (session.clone(), asked.number);
        let done = self.clone().carry_out(session.clone(), asked.request);
        let mut replied = done.map(move |it| {
            session.tell(ProbeEvent::Reply {
                to,
                result: it.map_err(|it| it.explain()),
            })
        });
        // Begun here, so that requests begin in order.
        if (&mut replied).now_or_never().is_none() {
            tokio::spawn(replied);
        }
    }
}
