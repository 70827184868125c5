//! The guest's command line.

use plugfest_contract::block::Region;

use super::protocol::DiskSpec;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The region of each disk that this guest writes
    #[arg(long, default_value = "0/1")]
    pub(super) region: Region,
    /// A disk to open at once, as NAME:PATH:IDENTITY
    #[arg(long = "disk")]
    pub(super) disks: Vec<DiskSpec>,
    /// The name of a disk that must turn writes down
    #[arg(long, value_name = "NAME")]
    pub(super) read_only: Vec<String>,
    /// Fill each disk. A new image fits a volume of this size
    #[arg(long, value_name = "BYTES")]
    pub(super) fill: Option<u64>,
    /// Print the results, rather than write them to a file
    #[arg(long)]
    pub(super) print: bool,
}
