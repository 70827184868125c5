//! Records what the storage still holds of a trial's, once its claims are deleted.

use super::context::Context;
use crate::error::Result;
use crate::history::{Event, World};
use crate::storage::inventory::{self, Entries};

/// A provisioner may still be asking for a volume that it will delete, and a backend may take its time.
pub async fn inspect(cx: &Context) -> Result {
    let look = || async {
        let all = inventory::take(&cx.env.storage, &cx.env.probed).await?;
        Ok(cx.history.look(|world| {
            let entries = own(world, all);
            (world.overdue_volumes(&entries).is_empty(), entries)
        }))
    };
    let (_, entries) = cx.history.poll(cx.timeout(None), look).await?;
    cx.history.record(Event::Backend { entries });
    Ok(())
}

fn own(world: &World, all: Entries) -> Vec<(String, String)> {
    let own = all.into_iter().filter_map(|(entry, context)| {
        let mut texts = [&entry].into_iter().chain(&context);
        let volume = texts.find_map(|it| world.volumes.named_in(it))?;
        Some((volume.to_owned(), entry.clone()))
    });
    own.collect()
}
