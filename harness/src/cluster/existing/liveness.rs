//! Tells the runs that were killed from those that are alive.

use crate::error::{Error, Result};
use crate::objects::{HEARTBEAT, NAMESPACES, Namespace, NamespacePhase, Run};
use crate::progress::activity;

pub async fn is_alive(run: &Run) -> Result<bool> {
    let _watching = activity("seeing which runs are alive");
    let newest_version = || async {
        let namespaces = NAMESPACES.all(&run.client);
        let mut all: Vec<Namespace> = namespaces.read_all(&run.selector()).await?;
        all.retain(|it| it.status.phase == NamespacePhase::Active);
        Ok::<_, Error>(all.iter().map(|it| it.metadata.version).max())
    };
    let before = newest_version().await?;
    tokio::time::sleep(HEARTBEAT * 4).await;
    Ok(newest_version().await? > before)
}
