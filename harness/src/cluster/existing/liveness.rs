//! Tells the runs that were killed from those that are alive.

use crate::error::{Error, Result};
use crate::objects::{HEARTBEAT, NAMESPACES, Run, version_of};
use crate::progress::activity;

pub async fn is_alive(run: &Run) -> Result<bool> {
    let _watching = activity("seeing which runs are alive");
    let newest_version = || async {
        let namespaces = NAMESPACES.all(&run.client).list(&run.selector()).await?.0;
        let active = namespaces
            .iter()
            .filter(|it| it["status"]["phase"] == "Active");
        Ok::<_, Error>(active.map(version_of).max())
    };
    let before = newest_version().await?;
    tokio::time::sleep(HEARTBEAT * 4).await;
    Ok(newest_version().await? > before)
}
