//! The disks that a guest has. Each has a thread that writes to it, unless the guest is paused.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use plugfest_contract::block::Region;
use plugfest_contract::{IoReport, Outcome};

use super::disk::{Disk, Usage};
use super::options::Options;
use super::protocol::{DiskSpec, Domain, DomainState, Memory, Run};
use super::reading::Step;
use super::results::Results;

const BETWEEN_WRITES: Duration = Duration::from_millis(200);
const WRITES_PER_OPEN: u32 = 3;

pub(super) struct Disks {
    region: Region,
    read_only: Vec<String>,
    fill: Option<u64>,
    results: Results,
    is_paused: bool,
    /// It is for the disks that the guest goes on with, and for no later ones.
    memory: Memory,
    writers: BTreeMap<String, Writer>,
    idle: BTreeMap<String, Disk>,
}

struct Writer {
    spec: DiskSpec,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Disk>,
}

impl Disks {
    pub fn new(options: &Options, results: Results) -> Self {
        Self {
            region: options.region,
            read_only: options.read_only.clone(),
            fill: options.fill,
            results,
            is_paused: false,
            memory: Memory::new(),
            writers: BTreeMap::new(),
            idle: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, domain: Domain) -> DomainState {
        self.region = domain.region.unwrap_or(self.region);
        self.is_paused =
            domain.run == Run::Pause || (domain.run == Run::AsBefore && self.is_paused);
        self.memory.extend(domain.memory);
        let is_unwanted =
            |it: &DiskSpec| !domain.keep.contains(&it.name) && !domain.open.contains(it);
        let is_to_stop = |_: &String, it: &mut Writer| self.is_paused || is_unwanted(&it.spec);
        for (name, writer) in self.writers.extract_if(.., is_to_stop) {
            drop(writer.stop);
            self.idle
                .extend(writer.thread.join().map(|disk| (name, disk)));
        }
        for (_, disk) in self.idle.extract_if(.., |_, it| is_unwanted(&it.spec)) {
            close(&self.results, disk);
        }
        for spec in domain.open {
            let usage = Usage {
                is_read_only: self.read_only.contains(&spec.name),
                fill: self.fill,
            };
            if !self.writers.contains_key(&spec.name) {
                let disk = self.idle.entry(spec.name.clone());
                disk.or_insert_with(|| Disk::new(spec, self.region, usage));
            }
        }
        let errors = match self.is_paused {
            true => BTreeMap::new(),
            false => self.start_all(),
        };
        let rings =
            (self.idle.values()).filter_map(|it| Some((it.spec.identity.clone(), it.ring()?)));
        DomainState {
            open: self
                .writers
                .keys()
                .chain(self.idle.keys())
                .cloned()
                .collect(),
            errors,
            memory: self.is_paused.then(|| rings.collect()),
        }
    }

    /// Returns why some could not be opened.
    fn start_all(&mut self) -> BTreeMap<String, String> {
        let (memory, mut errors) = (std::mem::take(&mut self.memory), BTreeMap::new());
        for (name, disk) in std::mem::take(&mut self.idle) {
            match start(self.results.clone(), disk, &memory) {
                Ok(writer) => drop(self.writers.insert(name, writer)),
                Err(error) => drop(errors.insert(name, error)),
            }
        }
        errors
    }
}

/// Returns whether the step worked.
fn report(results: &Results, spec: &DiskSpec, step: Step) -> bool {
    let worked = step.is_ok();
    results.append(&IoReport {
        disk: spec.name.clone(),
        identity: spec.identity.clone(),
        outcome: step.unwrap_or_else(|outcome| outcome),
    });
    worked
}

/// Like QEMU, it turns down only a disk that it cannot open or read.
fn start(results: Results, mut disk: Disk, memory: &Memory) -> Result<Writer, String> {
    let (spec, subject) = (disk.spec.clone(), disk.spec.clone());
    let report = move |step| report(&results, &subject, step);
    let opened = disk.reopen();
    let mut healthy = report(opened.clone());
    if let Err(Outcome::Failed { error, .. }) = opened {
        return Err(error);
    }
    if let Some(Err(changed)) = memory.get(&spec.identity).map(|it| disk.go_on_from(*it)) {
        healthy = report(Err(changed));
    }
    let (stop, stopped) = mpsc::channel();
    let thread = thread::spawn(move || {
        for round in 1.. {
            healthy = healthy && report(disk.write()) && disk.extend().is_none_or(&report);
            if stopped.recv_timeout(BETWEEN_WRITES) != Err(RecvTimeoutError::Timeout) {
                break;
            }
            if !healthy || round % WRITES_PER_OPEN == 0 {
                healthy = report(disk.reopen());
            }
        }
        disk
    });
    Ok(Writer { spec, stop, thread })
}

fn close(results: &Results, mut disk: Disk) {
    // An unmounted image leaves an empty file behind.
    let metadata = disk.spec.path.metadata();
    let present = metadata.is_ok_and(|it| !it.is_file() || it.len() > 0);
    disk.close();
    report(results, &disk.spec, Ok(Outcome::Closed { present }));
}
