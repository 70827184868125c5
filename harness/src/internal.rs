//! The hidden subcommands: the programs that run inside a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use plugfest_agent::{image_server, on_node, probe, registrar, sidecars};
use plugfest_fixtures::driver;
use plugfest_reference::{controller, guest, mounter};

use crate::cluster::{HOLDER, LAUNCHER, environment, keeper, kind_keeper, node};
use crate::console;
use crate::error::{Doing, Result};
use crate::subject::virt_controller::in_a_pod;

#[derive(Parser)]
#[command(name = "plugfest internal")]
enum Program {
    Keeper(keeper::Options),
    KindKeeper {
        folder: PathBuf,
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
    KubeletDir {
        pod: String,
    },
    AllowPrograms {
        folder: PathBuf,
    },
    InAPod(in_a_pod::Options),
    Driver(driver::Options),
    /// What the loop driver holds
    Inventory {
        state: PathBuf,
    },
    Sidecars(sidecars::Options),
    /// For a loop driver in a pod
    Registrar {
        driver: String,
        endpoint: PathBuf,
    },
    Controller(controller::Options),
    Mounter(mounter::Options),
    Guest(guest::Options),
    /// For a DataVolume
    Import(guest::Options),
    /// For a DataVolume that CDI imports
    ServeImage(guest::Options),
    /// The guest, in a launcher of KubeVirt's
    Launcher,
    Pause,
}

/// Nothing unless this process was started as one of them. No thread may have been started yet.
pub fn dispatch() -> Option<ExitCode> {
    environment::stop_ignoring_sigchld();
    let program = match &Vec::from_iter(std::env::args_os())[..] {
        [name, ..] if name == LAUNCHER => Program::Launcher,
        [name, ..] if HOLDER.iter().any(|it| name == it) => Program::Pause,
        [_, args @ ..] if args.first()? == "internal" => Program::parse_from(args),
        _ => return None,
    };
    console::start_logging("info");
    Some(run(program).map_or_else(console::give_up, |()| ExitCode::SUCCESS))
}

fn run(program: Program) -> Result {
    match program {
        Program::Keeper(options) => keeper::run(options),
        Program::KindKeeper { folder } => kind_keeper::run(folder),
        Program::WatchDevices { node } => on_node::watch_devices(&node),
        Program::Node(options) => node::run(options),
        Program::Scrub { only } => on_node::scrub(only.as_deref()),
        Program::OnNode { command } => {
            on_node::enter_the_node().and_then(|()| on_node::exec(&command))
        }
        Program::Launch { file } => on_node::launch(&file),
        Program::KubeletDir { pod } => {
            on_node::kubelet_dir(&pod).map(|it| console::say(it.display()))
        }
        Program::AllowPrograms { folder } => on_node::allow_programs(&folder),
        Program::InAPod(options) => in_a_pod::run(options),
        Program::Probe(options) => {
            environment::reset();
            block_on(probe::serve(options))?
        }
        Program::Relay { socket } => block_on(probe::relay(&socket))?,
        Program::Driver(options) => block_on(driver::run(options))?.doing("run the driver"),
        Program::Inventory { state } => {
            console::say(
                driver::inventory(&state)
                    .doing("list the volumes")?
                    .join("\n"),
            );
            Ok(())
        }
        Program::Sidecars(options) => block_on(sidecars::run(options))?,
        Program::Registrar { driver, endpoint } => block_on(registrar::run(driver, &endpoint))?,
        Program::Controller(options) => {
            block_on(controller::run(options))?.doing("run the controller")
        }
        Program::Mounter(options) => block_on(mounter::run(options))?.doing("run the mounter"),
        Program::Guest(options) => block_on(guest::run(options))?.doing("run the guest"),
        Program::Import(options) => guest::import(options).doing("import a disk"),
        Program::ServeImage(options) => {
            block_on(image_server::run(options))?.doing("serve an image")
        }
        Program::Launcher => block_on(guest::stand_in())?.doing("run the guest"),
        Program::Pause => block_on(guest::pause())?.doing("wait for a signal"),
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = crate::system::single_threaded_runtime()?;
    let done = runtime.block_on(work);
    // A read of standard input would keep it waiting.
    runtime.shutdown_background();
    Ok(done)
}
