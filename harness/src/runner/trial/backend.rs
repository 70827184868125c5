//! Records what the storage still holds of a trial's, once its claims are deleted.

use super::context::Context;
use super::wait_budget::WaitBudget;
use crate::error::Result;
use crate::history::{Event, World};
use crate::storage::inventory::{self, BETWEEN_LOOKS, Entries};

/// A provisioner may still be asking for a volume that it will delete, and a backend may take its time.
pub async fn inspect(cx: &Context) -> Result {
    let budget = WaitBudget::new(cx.timeout(None));
    loop {
        let is_late = budget.is_over();
        let all = inventory::take(&cx.env.storage, &cx.env.probed).await?;
        let (entries, is_clean) = cx.history.look(|world| {
            let entries = own(world, all);
            let is_clean = (entries.iter().map(|it| &*it.0))
                .chain(world.undeleted().map(|it| it.0))
                .all(|it| world.has_an_object_for(it) || !world.must_be_deleted(it));
            (entries, is_clean)
        });
        if is_clean || is_late {
            cx.history.account_for(&budget, is_clean);
            cx.history.record(Event::Backend { entries });
            return Ok(());
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

fn own(world: &World, all: Entries) -> Vec<(String, String)> {
    let own = all.into_iter().filter_map(|(entry, context)| {
        let mut texts = [&entry].into_iter().chain(&context);
        let volume = texts.find_map(|it| world.volumes.named_in(it))?;
        Some((volume.to_owned(), entry.clone()))
    });
    own.collect()
}
