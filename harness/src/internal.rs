//! The hidden subcommands: the programs that run inside a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use plugfest_fixtures::driver;
use plugfest_reference::{controller, guest, mounter};

use crate::cluster::{keeper, node, on_node};
use crate::error::{Doing, Result};
use crate::probe;
use crate::storage::sidecars;

#[derive(Parser)]
#[command(name = "plugfest internal")]
enum Role {
    Keeper(keeper::Options),
    Node(node::Options),
    Probe(probe::Options),
    Relay {
        socket: PathBuf,
    },
    Scrub {
        only: Option<String>,
    },
    OnNode {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    Driver(driver::Options),
    Sidecars(sidecars::Options),
    /// For a loop driver in a pod
    Registrar {
        driver: String,
        endpoint: PathBuf,
    },
    Controller(controller::Options),
    Mounter(mounter::Options),
    Guest(guest::Options),
    Pause,
}

/// Nothing unless this process was started as one of them. No thread may have been started yet.
pub fn dispatch() -> Option<ExitCode> {
    std::env::args_os()
        .nth(1)
        .filter(|first| first == "internal")?;
    let role = Role::parse_from(std::env::args_os().skip(1));
    crate::start_logging("info");
    Some(play(role).map_or_else(crate::complain, |()| ExitCode::SUCCESS))
}

fn play(role: Role) -> Result {
    match role {
        Role::Keeper(options) => keeper::run(options),
        Role::Node(options) => node::run(options),
        Role::Scrub { only } => on_node::scrub(only.as_deref()),
        Role::OnNode { command } => on_node::run_on_node(&command),
        Role::Probe(options) => block_on(probe::serve(options))?,
        Role::Relay { socket } => block_on(probe::relay(&socket))?,
        Role::Driver(options) => block_on(driver::run(options))?.doing("run the driver"),
        Role::Sidecars(options) => block_on(sidecars::run(options))?,
        Role::Registrar { driver, endpoint } => block_on(async {
            let kubelet = std::path::Path::new(crate::cluster::KUBELET_DIR);
            let serving =
                crate::storage::registrar(kubelet, driver, &endpoint, Default::default())?;
            tokio::select! {
                () = serving => Ok(()),
                ended = guest::pause() => ended.doing("wait for a signal"),
            }
        })?,
        Role::Controller(options) => {
            block_on(controller::run(options))?.doing("run the controller")
        }
        Role::Mounter(options) => block_on(mounter::run(options))?.doing("run the mounter"),
        Role::Guest(options) => block_on(guest::run(options))?.doing("run the guest"),
        Role::Pause => block_on(guest::pause())?.doing("wait for a signal"),
    }
}

/// There are many of these processes, so each has one thread.
fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .doing("start a runtime")?;
    let done = runtime.block_on(work);
    // A read of standard input would keep it waiting.
    runtime.shutdown_background();
    Ok(done)
}
