//! One trial's history as it grows: written to disk, judged, and waited on.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use super::wait_budget::WaitBudget;
use crate::error::Result;
use crate::history::{Change, Event, Header, Intent, Record, Seen, Time, World, Writer};
use crate::invariant::{Judge, Judgement};
use crate::results::Folder;
use crate::secrets::Secrets;
use crate::storage::inventory::BETWEEN_LOOKS;
use crate::system::lock;

/// What a wait is for.
pub trait Test: Fn(&World) -> Seen + Send + Sync + 'static {}

impl<T: Fn(&World) -> Seen + Send + Sync + 'static> Test for T {}

pub struct Recorder {
    began: Instant,
    secrets: Secrets,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    judge: Judge,
    /// Nothing once the history has ended. The world goes on, for the tear-down to wait on.
    writer: Option<Writer<File>>,
    /// Tried after every record, so that no passing state is missed.
    waits: Vec<(Arc<dyn Test>, oneshot::Sender<()>)>,
}

impl Recorder {
    pub fn create(results: &Folder, file: &str, header: Header, secrets: &Secrets) -> Result<Self> {
        let file = results.start(file, |it| Writer(it).append(&header))?;
        let state = Mutex::new(State {
            judge: Judge::new(header),
            writer: Some(Writer(file)),
            waits: Vec::new(),
        });
        Ok(Self {
            began: Instant::now(),
            secrets: secrets.clone(),
            state,
            changed: watch::Sender::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.began.elapsed().as_millis() as Time
    }

    pub fn record(&self, mut event: Event) {
        self.secrets.blank_event(&mut event);
        let state = &mut *lock(&self.state);
        let t = self.now();
        let mut record = Record { t, event };
        if let Some(Err(error)) = state.writer.as_mut().map(|writer| writer.append(&record)) {
            let reason = format!("cannot write the history: {error}");
            record.event = Event::Broken { reason };
        }
        state.judge.see(&record);
        let (waits, world) = (&mut state.waits, state.judge.world());
        let ended = waits.extract_if(.., |(test, it)| it.is_closed() || test(world).is_ok());
        for (_, waiter) in ended {
            let _ = waiter.send(());
        }
        self.changed.send_replace(());
    }

    /// Every intent is recorded here, before it is acted on.
    pub fn intend(&self, intent: Intent) {
        self.record(Event::Intent(intent));
    }

    /// Leaves out a change to fields that the history does not keep.
    pub fn record_change(&self, mut event: Event) {
        // What is known is blanked, and the same error again is no change.
        self.secrets.blank_event(&mut event);
        if !self.look(|world| is_known(world, &event)) {
            self.record(event);
        }
    }

    pub fn mark_broken(&self, reason: impl Into<String>) {
        let reason = reason.into();
        self.record(Event::Broken { reason });
    }

    pub fn break_on_error(&self, outcome: Result) {
        outcome.unwrap_or_else(|error| self.mark_broken(error.explain()))
    }

    pub fn look<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(lock(&self.state).judge.world())
    }

    /// When the time is up, it returns what was seen instead.
    pub async fn wait(&self, time: Duration, test: impl Test) -> Seen {
        (self.wait_until(tokio::time::sleep(time), Arc::new(test))).await
    }

    /// For a wait that breaks an invariant if it runs out.
    pub async fn wait_within_budget(&self, time: Duration, test: impl Test) -> Seen {
        let budget = WaitBudget::new(time);
        let seen = self.wait_until(budget.end(), Arc::new(test)).await;
        self.account_for(&budget, seen.is_ok());
        seen
    }

    /// Looks again until `look` says that all is well or the time is up, and returns what it last found.
    pub async fn poll<T, F: Future<Output = Result<(bool, T)>>>(
        &self,
        time: Duration,
        look: impl Fn() -> F,
    ) -> Result<(bool, T)> {
        let budget = WaitBudget::new(time);
        loop {
            let is_late = budget.is_over();
            let (is_well, found) = look().await?;
            if is_well || is_late {
                self.account_for(&budget, is_well);
                return Ok((is_well, found));
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }

    pub fn account_for(&self, budget: &WaitBudget, has_come_about: bool) {
        if let Some(event) = budget.starvation(has_come_about) {
            self.record(event);
        }
    }

    async fn wait_until(&self, end: impl Future<Output = ()>, test: Arc<dyn Test>) -> Seen {
        let (waiter, passed) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            if test(state.judge.world()).is_ok() {
                return Ok(());
            }
            state.waits.push((test.clone(), waiter));
        }
        tokio::select! {
            biased;
            _ = passed => Ok(()),
            () = end => self.look(&*test),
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

fn is_known(world: &World, event: &Event) -> bool {
    fn is_same<T: PartialEq>(known: Option<&Change<T>>, new: &Change<T>) -> bool {
        known.is_some_and(|it| (&it.uid, it.life, &it.object) == (&new.uid, new.life, &new.object))
    }
    match event {
        Event::Vm(it) => is_same(world.vms.get(&it.uid), it),
        Event::VirtualMachine(it) => is_same(world.virtual_machines.get(&it.name), it),
        Event::Migration(it) => is_same(
            world.migrations.iter().rfind(|known| known.uid == it.uid),
            it,
        ),
        Event::Pod(it) => is_same(world.pods.get(&it.uid), it),
        Event::Claim(it) => is_same(world.claims.get(&it.name), it),
        Event::Pv(it) => is_same(world.pvs.get(&it.name), it),
        Event::Attachment(it) => is_same(world.attachments.get(&it.name), it),
        Event::NodeVolumes(it) => match world.nodes.get(&it.node) {
            Some(known) => known == it,
            None => it.attached.is_empty() && it.in_use.is_empty(),
        },
        _ => false,
    }
}
