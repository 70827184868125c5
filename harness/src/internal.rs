//! The hidden subcommands: the programs that run inside a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use plugfest_fixtures::driver;
use plugfest_reference::{controller, guest, mounter};

use crate::cluster::{HOLDER, LAUNCHER, environment, keeper, kind_keeper, node, on_node};
use crate::error::{Doing, Result};
use crate::probe;
use crate::storage::sidecars;
use crate::subject::virt_controller::in_a_pod;

#[derive(Parser)]
#[command(name = "plugfest internal")]
enum Role {
    Keeper(keeper::Options),
    KindKeeper {
        home: PathBuf,
    },
    Node(node::Options),
    WatchDevices {
        node: String,
    },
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
    Launch {
        file: PathBuf,
    },
    InAPod(in_a_pod::Options),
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
    /// The guest, in a launcher of KubeVirt's
    Launcher,
    Pause,
}

/// Nothing unless this process was started as one of them. No thread may have been started yet.
pub fn dispatch() -> Option<ExitCode> {
    environment::hear_of_children();
    let role = match &Vec::from_iter(std::env::args_os())[..] {
        [name, ..] if name == LAUNCHER => Role::Launcher,
        [name, ..] if HOLDER.iter().any(|it| name == it) => Role::Pause,
        [_, args @ ..] if args.first()? == "internal" => Role::parse_from(args),
        _ => return None,
    };
    crate::start_logging("info");
    Some(play(role).map_or_else(crate::give_up, |()| ExitCode::SUCCESS))
}

fn play(role: Role) -> Result {
    match role {
        Role::Keeper(options) => keeper::run(options),
        Role::KindKeeper { home } => kind_keeper::run(home),
        Role::WatchDevices { node } => on_node::watch_devices(&node),
        Role::Node(options) => node::run(options),
        Role::Scrub { only } => on_node::scrub(only.as_deref()),
        Role::OnNode { command } => {
            on_node::enter_the_node().and_then(|()| on_node::exec(&command))
        }
        Role::Launch { file } => crate::storage::launch(&file),
        Role::InAPod(options) => in_a_pod::run(options),
        Role::Probe(options) => {
            environment::settle();
            block_on(probe::serve(options))?
        }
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
        Role::Launcher => block_on(guest::stand_in())?.doing("run the guest"),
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
