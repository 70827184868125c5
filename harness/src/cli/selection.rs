//! Which trials a command is about.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::document::suggestion;
use crate::error::{Error, Result};
use crate::report::{Profile, Suite};
use crate::scenario::{self, Plan};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Which trials")]
pub struct Selection {
    /// Scenario files or folders [default: the built-in suite]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only the trials of these conformance profiles
    #[arg(long, value_name = "NAME", conflicts_with = "paths")]
    pub profile: Vec<Profile>,
    /// Only trials whose names have one of these in them
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Only the trials that have exactly these names
    #[arg(long, value_name = "NAME")]
    trial: Vec<String>,
    /// Only trials with one of these tags
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// No trials whose names have one of these in them
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Only the I-th of N equal parts, from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    pub shard: Option<(usize, usize)>,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let (index, count) = text.split_once('/').unwrap_or_default();
    match (index.parse(), count.parse()) {
        (Ok(index), Ok(count)) if (1..=count).contains(&index) => Ok((index, count)),
        _ => Err("expected I/N, with I from 1 to N"),
    }
}

pub struct Choice {
    pub plans: Vec<Plan>,
    pub suite: Suite,
    /// The name and the tags of each trial that only `--shard` left out.
    pub other_shards: BTreeMap<String, Vec<String>>,
}

impl Selection {
    pub fn plans(&self) -> Result<Vec<Plan>> {
        Ok(self.choose()?.plans)
    }

    /// A tag or a filter that matches nothing is a mistake, even beside one that does.
    pub fn choose(&self) -> Result<Choice> {
        const SEE_LIST: &str = "`plugfest list` shows the names";
        let refuse = |why| Err(Error::Usage(why));
        let mut plans = scenario::load(&self.paths)?;
        let suite = Suite::of(&plans, self.paths.is_empty());
        let tags: BTreeSet<_> = plans.iter().flat_map(|plan| &plan.tags).collect();
        if let Some(unknown) = self.tag.iter().find(|tag| !tags.contains(tag)) {
            let help = suggestion("tag", unknown, &Vec::from_iter(tags));
            return refuse(format!("no trial has the tag `{unknown}`: {help}"));
        }
        let names: Vec<_> = plans.iter().map(|it| &it.name).collect();
        let is_unknown = |text: &&String| !names.iter().any(|name| name.contains(*text));
        if let Some(unknown) = self.filter.iter().find(is_unknown) {
            return refuse(format!("no trial's name has `{unknown}` in it: {SEE_LIST}"));
        }
        if let Some(unknown) = self.trial.iter().find(|it| !names.contains(it)) {
            let why = format!("there is no trial `{unknown}` among these scenarios");
            return refuse(format!("{why}: {SEE_LIST}"));
        }
        plans.retain(|plan| {
            let has = |text: &String| plan.name.contains(text);
            (self.filter.is_empty() || self.filter.iter().any(has))
                && (self.trial.is_empty() || self.trial.contains(&plan.name))
                && (self.tag.is_empty() || self.tag.iter().any(|tag| plan.tags.contains(tag)))
                && (self.profile.is_empty()
                    || self.profile.iter().any(|it| it.is_among(&plan.tags)))
                && !self.skip.iter().any(has)
        });
        plans.sort_by(|a, b| a.name.cmp(&b.name));
        let (index, count) = self.shard.unwrap_or((1, 1));
        let (own, others): (Vec<_>, Vec<_>) =
            (plans.into_iter().enumerate()).partition(|(place, _)| place % count == index - 1);
        if own.is_empty() {
            let why = "these options leave no trial: `plugfest list` shows what there is";
            return Err(Error::Usage(why.to_owned()));
        }
        Ok(Choice {
            plans: own.into_iter().map(|(_, it)| it).collect(),
            suite,
            other_shards: (others.into_iter().map(|(_, it)| (it.name, it.tags))).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(selection: &Selection) -> Vec<String> {
        let plans = selection.plans().unwrap();
        plans.into_iter().map(|plan| plan.name).collect()
    }

    #[test]
    fn the_shards_have_every_trial_once() {
        let shard = |index| Selection {
            shard: Some((index, 3)),
            ..Default::default()
        };
        let mut sharded = [1, 2, 3].map(|it| names(&shard(it))).concat();
        sharded.sort();
        assert_eq!(sharded, names(&Selection::default()));
    }

    #[test]
    fn each_profile_chooses_as_many_trials_as_the_statement_expects() {
        for (profile, size) in Selection::default().choose().unwrap().suite.profiles {
            let selection = Selection {
                profile: vec![profile],
                ..Default::default()
            };
            let chosen = selection.plans().map_or(0, |it| it.len());
            assert_eq!(chosen, size, "{profile}");
        }
    }

    #[test]
    fn a_shard_names_what_the_others_have_of_the_same_choice() {
        let shard = |index| Selection {
            tag: vec!["smoke".to_owned()],
            shard: Some((index, 2)),
            ..Default::default()
        };
        let others = shard(1).choose().unwrap().other_shards;
        assert_eq!(Vec::from_iter(others.into_keys()), names(&shard(2)));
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
