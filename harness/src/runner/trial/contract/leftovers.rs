//! What is left at the end of a `contract` step, which has deleted all that it made.

use plugfest_core::rule::Rule;

use super::caller::Caller;
use crate::error::Result;
use crate::history::{NodeResource, names_a_handle};
use crate::probe::Request;
use crate::scenario::GrpcCode;
use crate::storage::inventory;
use crate::system::lock;

pub async fn test(it: &Caller<'_>) -> Result {
    let (cx, mut marks) = (&it.step.cx, lock(&it.names).clone());
    if it.has_random_ids() {
        marks.extend(lock(&it.ids).clone());
    }
    marks.retain(|it| !it.is_empty());
    let is_own = |text: &String| marks.iter().any(|mark| names_a_handle(text, mark));
    let look = || async {
        let mut entries = inventory::take(it.storage(), &cx.env.probed)
            .await?
            .into_iter();
        let kept = entries.find(|(entry, context)| is_own(entry) || context.iter().any(is_own));
        let (marks, launchers) = (marks.clone(), Vec::new());
        let found: Vec<NodeResource> = it
            .probe()
            .ask(Request::Inspect { marks, launchers })
            .await?;
        let mut paths = found.into_iter().filter_map(|resource| match resource {
            NodeResource::Mount { path } | NodeResource::Loop { backing: path, .. } => Some(path),
            _ => None,
        });
        let left = (kept.map(|it| (Rule::DeleteFrees, it.0)))
            .or(paths.find(is_own).map(|it| (Rule::DeleteLeavesNode, it)));
        Ok((left.is_none(), left))
    };
    if let (_, Some((rule, what))) = cx.history.poll(it.step.timeout(), look).await? {
        it.record_flaw(rule, GrpcCode::Ok, format!("it still has {what}"));
    }
    Ok(())
}
