//! Which trials a command is about.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::document::suggestion;
use crate::error::{Error, Result};
use crate::scenario::{self, Plan};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Which trials")]
pub struct Selection {
    /// Scenario files or folders [default: the built-in suite]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only trials whose names have one of these in them
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Only trials with one of these tags
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// No trials whose names have one of these in them
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Only the I-th of N equal parts, from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let shard = text
        .split_once('/')
        .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    shard
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("expected I/N, with I from 1 to N")
}

impl Selection {
    /// A tag or a filter that matches nothing is a mistake, even beside one that does.
    pub fn plans(&self) -> Result<Vec<Plan>> {
        let mut plans = scenario::load(&self.paths)?;
        let tags: BTreeSet<_> = plans.iter().flat_map(|plan| &plan.tags).collect();
        if let Some(unknown) = self.tag.iter().find(|tag| !tags.contains(tag)) {
            let help = suggestion("tag", unknown, &Vec::from_iter(tags));
            return Err(Error::Usage(format!(
                "no trial has the tag `{unknown}`: {help}"
            )));
        }
        if let Some(unknown) = self
            .filter
            .iter()
            .find(|text| !plans.iter().any(|plan| plan.name.contains(*text)))
        {
            return Err(Error::Usage(format!(
                "no trial's name has `{unknown}` in it: `plugfest list` shows the names"
            )));
        }
        plans.retain(|plan| {
            let has = |text: &String| plan.name.contains(text);
            (self.filter.is_empty() || self.filter.iter().any(has))
                && (self.tag.is_empty() || self.tag.iter().any(|tag| plan.tags.contains(tag)))
                && !self.skip.iter().any(has)
        });
        plans.sort_by(|a, b| a.name.cmp(&b.name));
        let (index, count) = self.shard.unwrap_or((1, 1));
        let plans: Vec<_> = plans.into_iter().skip(index - 1).step_by(count).collect();
        match plans.is_empty() {
            true => Err(Error::Usage(
                "these options leave no trial: `plugfest list` shows what there is".to_owned(),
            )),
            false => Ok(plans),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(selection: &Selection) -> Vec<String> {
        selection
            .plans()
            .unwrap()
            .into_iter()
            .map(|plan| plan.name)
            .collect()
    }

    #[test]
    fn the_shards_have_every_trial_once() {
        let shard = |index| {
            names(&Selection {
                shard: Some((index, 3)),
                ..Default::default()
            })
        };
        let mut sharded = [shard(1), shard(2), shard(3)].concat();
        sharded.sort();
        assert_eq!(sharded, names(&Selection::default()));
    }

    #[test]
    fn filters_tags_and_skips_all_narrow_the_choice() {
        let one = |text: &str| vec![text.to_owned()];
        let selection = Selection {
            filter: one("::plug-unplug::"),
            tag: one("smoke"),
            skip: one("block"),
            ..Default::default()
        };
        assert_eq!(names(&selection), ["basics::plug-unplug::filesystem"]);
    }
}
