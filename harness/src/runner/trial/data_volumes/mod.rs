//! Makes a trial's DataVolumes, for the cluster's CDI or else for a stand-in.
//!
//! What is imported is a guest's label and marks. So each guest that gets the disk verifies the import.

mod cdi;
mod data_volume;
mod stand_in;

use std::sync::Arc;

use serde_json::Value;

use self::data_volume::DataVolume;
use super::faults::Faults;
use crate::error::Result;
use crate::history::{Life, World};
use crate::scenario::Import;

/// Returns once the claim is there. The import goes on by itself, until it is done or the claim is deleted.
pub async fn create(faults: &Arc<Faults>, volume: &str, import: Import, claim: Value) -> Result {
    let cx = &faults.cx;
    let it = DataVolume {
        faults: faults.clone(),
        cx: cx.clone(),
        volume: volume.to_owned(),
        name: cx.plan.volumes[volume].claim.clone(),
        import,
        claim,
    };
    let has_cdi = cx.env.implementation.has_cdi;
    let uid = match has_cdi {
        true => cdi::create(&it).await?,
        false => stand_in::create(&it).await?,
    };
    cx.spawn(async move {
        let life = |world: &World| Some(world.claims.get(&it.name).filter(|it| it.uid == uid)?.life);
        it.wait(life).await;
        let import = async {
            match has_cdi {
                true => cdi::follow(&it).await,
                false => stand_in::import(&it, &uid).await,
            }
        };
        tokio::select! {
            imported = import => imported,
            () = it.wait(|world| (life(world) != Some(Life::Live)).then_some(())) => it.clean_up(&uid).await,
        }
    });
    Ok(())
}
