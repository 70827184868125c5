//! One trial's history as it grows: written to disk, judged, and waited on.

use std::fs::File;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use crate::error::Result;
use crate::history::{Event, Header, Record, Seen, Time, World, Writer};
use crate::invariant::{Judge, Judgement};
use crate::results::Folder;
use crate::system::lock;

type Test = Box<dyn Fn(&World) -> Seen + Send>;

pub struct Recorder {
    began: Instant,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    judge: Judge,
    /// Nothing once the history has ended. The world goes on, for the tear-down to wait on.
    writer: Option<Writer<File>>,
    /// Tried after every record, so that no passing state is missed.
    waits: Vec<(Test, oneshot::Sender<()>)>,
}

impl Recorder {
    pub fn create(results: &Folder, file: &str, header: Header) -> Result<Self> {
        let file = results.start(file, |it| Writer(it).append(&header))?;
        let writer = Some(Writer(file));
        let state = Mutex::new(State {
            judge: Judge::new(header),
            writer,
            waits: Vec::new(),
        });
        Ok(Self {
            began: Instant::now(),
            state,
            changed: watch::Sender::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.began.elapsed().as_millis() as Time
    }

    pub fn record(&self, event: Event) {
        let state = &mut *lock(&self.state);
        let mut record = Record {
            t: self.now(),
            event,
        };
        if let Some(Err(error)) = state.writer.as_mut().map(|writer| writer.append(&record)) {
            record.event = Event::Broken {
                reason: format!("cannot write the history: {error}"),
            };
        }
        state.judge.see(&record);
        let world = state.judge.world();
        for (_, waiter) in state.waits.extract_if(.., |(test, waiter)| {
            waiter.is_closed() || test(world).is_ok()
        }) {
            let _ = waiter.send(());
        }
        self.changed.send_replace(());
    }

    pub fn look<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(lock(&self.state).judge.world())
    }

    /// When the time is up, it returns what was seen instead.
    pub async fn wait(
        &self,
        time: Duration,
        test: impl Fn(&World) -> Seen + Clone + Send + 'static,
    ) -> Seen {
        self.wait_until(tokio::time::sleep(time), test).await
    }

    pub async fn wait_until(
        &self,
        end: impl Future<Output = ()>,
        test: impl Fn(&World) -> Seen + Clone + Send + 'static,
    ) -> Seen {
        let (waiter, passed) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            if test(state.judge.world()).is_ok() {
                return Ok(());
            }
            state.waits.push((Box::new(test.clone()), waiter));
        }
        tokio::select! {
            biased;
            _ = passed => Ok(()),
            () = end => self.look(test),
        }
    }

    /// Waits with no limit for something that, once it is so, stays so.
    pub async fn until<T>(&self, find: impl Fn(&Judge) -> Option<T>) -> T {
        let mut changed = self.changed.subscribe();
        loop {
            if let Some(found) = find(&lock(&self.state).judge) {
                return found;
            }
            // The sender is ours, so this cannot fail.
            let _ = changed.changed().await;
        }
    }

    pub fn needs_snapshot(&self) -> bool {
        lock(&self.state).judge.needs_snapshot()
    }

    /// Ends the history.
    pub fn conclude(&self) -> Judgement {
        let mut state = lock(&self.state);
        state.writer = None;
        state.judge.judgement()
    }
}
