//! The guest: an unprivileged process that writes to its disks all the time and reports what it
//! sees. It judges nothing.
#![expect(
    clippy::result_large_err,
    reason = "a copy costs nothing beside the disk I/O of each step"
)]

mod disk;
mod disks;
mod medium;
mod options;
pub(crate) mod protocol;
mod reading;
mod results;
mod stand_in;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use tokio::signal::unix::{SignalKind, signal};

pub use self::disk::{Disk, Usage};
use self::disks::Disks;
pub use self::medium::prepare_image;
pub use self::options::Options;
pub use self::protocol::DiskSpec;
use self::protocol::{Domain, Run};
use self::results::Results;
pub use self::stand_in::stand_in;
use plugfest_contract::layout::{GUEST_RESULTS, GUEST_SOCKET, PRIVATE_PATH};

/// Gives each disk its label and its marks, as an importer gives it an image.
pub fn import(options: Options) -> io::Result<()> {
    let (is_read_only, fill) = (false, options.fill);
    options.disks.into_iter().try_for_each(|spec| {
        let mut disk = Disk::new(spec, options.region, Usage { is_read_only, fill });
        let imported = disk.reopen().and_then(|_| disk.mark());
        imported.map_err(|it| io::Error::other(format!("{it:?}")))
    })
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
    let mut disks = Disks::new(&options, Results(Arc::new(results)));
    thread::spawn(move || {
        disks.apply(Domain {
            open: options.disks,
            ..Default::default()
        });
        for stream in listener.incoming().flatten() {
            // The mounter also connects only to learn who listens.
            if let Ok(domain) = protocol::receive::<Domain>(&stream) {
                let run = domain.run;
                let _ = protocol::send(&stream, &disks.apply(domain));
                if run == Run::Exit {
                    std::process::exit(0);
                }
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
