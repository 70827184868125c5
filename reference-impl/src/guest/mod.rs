//! The guest: an unprivileged process that writes to its disks all the time and reports what it
//! sees. It judges nothing.
#![expect(
    clippy::result_large_err,
    reason = "a copy costs nothing beside the disk I/O of each step"
)]

mod disk;
mod medium;
pub(crate) mod protocol;
mod reading;
mod results;
mod stand_in;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use plugfest_contract::block::Region;
use plugfest_contract::{IoReport, Outcome};
use tokio::signal::unix::{SignalKind, signal};

pub use self::disk::{Disk, Usage};
pub use self::medium::prepare_image;
pub use self::protocol::DiskSpec;
use self::protocol::{Domain, DomainState};
use self::results::Results;
pub use self::stand_in::stand_in;
use plugfest_contract::layout::{GUEST_RESULTS, GUEST_SOCKET, PRIVATE_PATH};

const BETWEEN_WRITES: Duration = Duration::from_millis(200);
const WRITES_PER_OPEN: u32 = 3;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The region of each disk that this guest writes
    #[arg(long, default_value = "0/1")]
    region: Region,
    /// A disk to open at once, as NAME:PATH:IDENTITY
    #[arg(long = "disk")]
    disks: Vec<DiskSpec>,
    /// The name of a disk that must turn writes down
    #[arg(long, value_name = "NAME")]
    read_only: Vec<String>,
    /// Fill each disk. A new image fits a volume of this size
    #[arg(long, value_name = "BYTES")]
    fill: Option<u64>,
    /// Print the results, rather than write them to a file
    #[arg(long)]
    print: bool,
}

pub async fn run(options: Options) -> io::Result<()> {
    let private = Path::new(PRIVATE_PATH);
    let results = match options.print {
        true => io::stdout().as_fd().try_clone_to_owned()?.into(),
        false => File::options()
            .create(true)
            .append(true)
            .open(private.join(GUEST_RESULTS))?,
    };
    let listener = UnixListener::bind(private.join(GUEST_SOCKET))?;
    let mut guest = Guest {
        region: options.region,
        read_only: options.read_only,
        fill: options.fill,
        results: Results(Arc::new(results)),
        disks: BTreeMap::new(),
    };
    thread::spawn(move || {
        guest.apply(Domain {
            open: options.disks,
            ..Default::default()
        });
        for stream in listener.incoming().flatten() {
            // The mounter also connects only to learn who listens.
            if let Ok(domain) = protocol::receive(&stream) {
                let _ = protocol::send(&stream, &guest.apply(domain));
            }
        }
    });
    pause().await
}

/// Waits for SIGTERM, which a container's first process must ask for.
pub async fn pause() -> io::Result<()> {
    signal(SignalKind::terminate())?.recv().await;
    Ok(())
}

struct Guest {
    region: Region,
    read_only: Vec<String>,
    fill: Option<u64>,
    results: Results,
    disks: BTreeMap<String, Writer>,
}

struct Writer {
    spec: DiskSpec,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Guest {
    fn apply(&mut self, domain: Domain) -> DomainState {
        self.region = domain.region.unwrap_or(self.region);
        let unwanted = |name: &String, writer: &mut Writer| {
            !domain.keep.contains(name) && !domain.open.contains(&writer.spec)
        };
        for (_, writer) in self.disks.extract_if(.., unwanted) {
            drop(writer.stop);
            let _ = writer.thread.join();
        }
        let mut errors = BTreeMap::new();
        for spec in domain.open {
            if self.disks.contains_key(&spec.name) {
                continue;
            }
            let name = spec.name.clone();
            match self.start(spec) {
                Ok(writer) => drop(self.disks.insert(name, writer)),
                Err(error) => drop(errors.insert(name, error)),
            }
        }
        let open = self.disks.keys().cloned().collect();
        DomainState { open, errors }
    }

    /// Like QEMU, it turns down only a disk that it cannot open or read.
    fn start(&self, spec: DiskSpec) -> Result<Writer, String> {
        let (results, subject) = (self.results.clone(), spec.clone());
        let report = move |step: Result<Outcome, Outcome>| {
            let worked = step.is_ok();
            results.append(&IoReport {
                disk: subject.name.clone(),
                identity: subject.identity.clone(),
                outcome: step.unwrap_or_else(|outcome| outcome),
            });
            worked
        };
        let usage = Usage {
            is_read_only: self.read_only.contains(&spec.name),
            fill: self.fill,
        };
        let mut disk = Disk::new(spec.clone(), self.region, usage);
        let opened = disk.reopen();
        let mut healthy = report(opened.clone());
        if let Err(Outcome::Failed { error, .. }) = opened {
            return Err(error);
        }
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            for round in 1.. {
                healthy = healthy && report(disk.write());
                if stopped.recv_timeout(BETWEEN_WRITES) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                if !healthy || round % WRITES_PER_OPEN == 0 {
                    healthy = report(disk.reopen());
                }
            }
            // An unmounted image leaves an empty file behind.
            let metadata = disk.spec.path.metadata();
            let present = metadata.is_ok_and(|it| !it.is_file() || it.len() > 0);
            drop(disk);
            report(Ok(Outcome::Closed { present }));
        });
        Ok(Writer { spec, stop, thread })
    }
}
