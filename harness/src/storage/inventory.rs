//! What the driver's backend holds, by the driver file's `inventory` or else by ListVolumes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plugfest_fixtures::csi::{ListVolumesRequest, ListVolumesResponse};

use super::spec::Source;
use super::{CONTROLLER, Rpc, Storage};
use crate::error::{Doing, Error, Result};
use crate::history::{BackendView, names_a_handle};
use crate::objects::{PVS, Pv};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::GrpcCode;
use crate::system::{self, blocking};

/// A driver whose tokens never end must not hold a run up.
const MOST_PAGES: usize = 1000;
/// Deletion can lag, and a run beside this one soon deletes its own volumes.
const LINGERING: Duration = Duration::from_secs(45);
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// Each line or volume id, with the values of that volume's context.
pub type Entries = BTreeMap<String, Vec<String>>;

pub fn view(storage: &Storage) -> BackendView {
    match storage.inventory.argv {
        Some(_) => BackendView::Inventory,
        None if storage.driver.lists => BackendView::ListVolumes,
        None => BackendView::Unseen,
    }
}

pub(super) async fn begin(storage: &mut Storage, probed: &ProbedCluster) -> Result {
    let entries = tokio::time::timeout(4 * storage.call_time(), look(storage, probed)).await;
    let entries = entries.doing("get an answer in time").flatten();
    storage.inventory.at_the_start = entries
        .doing("see what the backend holds")?
        .into_keys()
        .collect();
    Ok(())
}

/// A listing can fail because another trial deletes a volume under it.
pub async fn take(storage: &Storage, probed: &ProbedCluster) -> Result<Entries> {
    system::until(4 * storage.call_time(), || look(storage, probed)).await
}

async fn look(storage: &Storage, probed: &ProbedCluster) -> Result<Entries> {
    let argv = match storage.inventory.argv.clone() {
        Some(argv) => argv,
        None if storage.driver.lists => return list(storage, probed).await,
        None => return Ok(Entries::new()),
    };
    let printed = async {
        match storage.spec.source {
            Source::Loop | Source::Programs(_) => {
                probed.probe(1).ask::<String>(Request::Run(argv)).await
            }
            _ => {
                blocking(move || system::run("the inventory", &duct::cmd(&argv[0], &argv[1..])))
                    .await
            }
        }
    };
    let printed = probed.unless_overdue(printed).await??;
    let lines = printed.lines().map(str::trim).filter(|it| !it.is_empty());
    Ok(lines.map(|it| (it.to_owned(), Vec::new())).collect())
}

/// It begins again if a deletion has made its token invalid, which CSI allows.
pub async fn list(storage: &Storage, probed: &ProbedCluster) -> Result<Entries> {
    let controller = storage.plugins.endpoint(probed, CONTROLLER)?;
    let time = storage.call_time();
    let (mut entries, mut request) = (Entries::new(), ListVolumesRequest::default());
    for _ in 0..MOST_PAGES {
        let page = controller.call::<ListVolumesResponse>(probed, Rpc::ListVolumes, &request, time);
        let page = page.await?;
        if page.code == GrpcCode::Aborted && !request.starting_token.is_empty() {
            (entries, request) = Default::default();
            continue;
        }
        let page = page.into_result()?;
        let volumes = page.entries.into_iter().filter_map(|it| it.volume);
        entries.extend(volumes.map(|it| (it.volume_id, it.volume_context.into_values().collect())));
        if page.next_token.is_empty() {
            return Ok(entries);
        }
        request.starting_token = page.next_token;
    }
    Err(Error::failed(
        "list the volumes",
        format!("there is no end after {MOST_PAGES} pages"),
    ))
}

/// What has come since the run began, stays, and belongs to no PV. For when every trial has ended.
pub async fn added(storage: &Storage, probed: &ProbedCluster) -> Result<BTreeSet<String>> {
    let mut added = BTreeSet::from_iter(take(storage, probed).await?.into_keys());
    added.retain(|it| !storage.inventory.at_the_start.contains(it));
    let deadline = tokio::time::Instant::now() + LINGERING + storage.spec.timeouts.calls;
    while !added.is_empty() {
        let pvs: Vec<Pv> = PVS.all(&probed.run.client).read_all("").await?;
        let handles = Vec::from_iter(pvs.iter().filter_map(Pv::handle));
        let has_a_pv = |it: &str| handles.iter().any(|handle| names_a_handle(it, handle));
        let now = take(storage, probed).await?;
        added.retain(|it| now.contains_key(it) && !has_a_pv(it));
        if tokio::time::Instant::now() > deadline {
            break;
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    Ok(added.iter().map(|it| probed.secrets.blank(it)).collect())
}
