//! What is left at the end of a `contract` step, which has deleted all that it made.

use plugfest_core::rule::Rule;

use super::caller::Caller;
use crate::error::Result;
use crate::history::{NodeResource, names_a_handle};
use crate::probe::Request;
use crate::scenario::GrpcCode;
use crate::storage::inventory;
use crate::system::lock;

/// Two random ids, or two that come from names, differ over at least this many bytes.
const LEAST_RANDOM: usize = 6;

pub async fn test(it: &Caller<'_>) -> Result {
    let (cx, marks) = (&it.step.cx, marks(&lock(&it.names), &lock(&it.ids)));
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

/// A counted id may be another trial's by now.
fn marks(names: &[String], ids: &[String]) -> Vec<String> {
    let mut pairs = ids
        .iter()
        .flat_map(|one| ids.iter().map(move |other| (one, other)));
    let differ = pairs.clone().any(|it| it.0 != it.1);
    let are_random = differ && !pairs.any(|it| it.0 != it.1 && are_counted(it.0, it.1));
    let marks = names.iter().chain(ids.iter().filter(|_| are_random));
    marks.filter(|it| !it.is_empty()).cloned().collect()
}

/// Such a driver may have given a deleted volume's id to someone else's volume.
pub fn are_counted(one: &str, next: &str) -> bool {
    let is_same = |it: &(u8, u8)| it.0 == it.1;
    let start = one.bytes().zip(next.bytes()).take_while(is_same).count();
    let end = (one.bytes().rev().zip(next.bytes().rev()))
        .take_while(is_same)
        .count();
    one.len().min(next.len()) < start + end + LEAST_RANDOM
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(&["vol-0a1b2c3d4e5f", "vol-09f8e7d6c5b4"], 3)]
    #[case(&["example-volume-2", "example-volume-3"], 1)]
    #[case(&["vol-0a1b2c3d4e5f", "vol-0a1b2c3d4e5f"], 1)]
    fn only_ids_that_are_seen_to_be_random_are_looked_for(
        #[case] ids: &[&str],
        #[case] count: usize,
    ) {
        let ids = Vec::from_iter(ids.iter().map(|it| it.to_string()));
        assert_eq!(
            super::marks(&["pvc-1".into(), String::new()], &ids).len(),
            count
        );
    }

    #[rstest::rstest]
    #[case("volume-2", "volume-2", true)]
    #[case("iqn.5f2c9a1e77:lun-9:a", "iqn.5f2c9a1e77:lun-10:a", true)]
    #[case("vol-0a1b2c3d4e5f", "vol-09f8e7d6c5b4", false)]
    #[case("host#pvc-1a2b3c4d##", "host#pvc-9f8e7d6caaaa##", false)]
    fn ids_that_differ_in_a_few_bytes_are_counted(
        #[case] one: &str,
        #[case] next: &str,
        #[case] expected: bool,
    ) {
        assert_eq!(super::are_counted(one, next), expected);
    }
}
