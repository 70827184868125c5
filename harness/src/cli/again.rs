//! Running trials again.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::{Error, Result};
use crate::report::{Outcome, Report, Verdict};
use crate::scenario::Plan;

/// They are about the run as a whole, and each takes a value.
const LEFT_OUT: [&str; 9] = [
    "--profile",
    "--filter",
    "--trial",
    "--tag",
    "--skip",
    "--shard",
    "--repeat",
    "--require",
    "--deadline",
];

/// `args` are those of a `plugfest run`, from the program's name on.
pub fn command_for(args: impl IntoIterator<Item = String>, trial: &str) -> Option<String> {
    let mut args = args.into_iter();
    let mut kept = vec![
        args.next()?,
        args.next()?,
        "--trial".to_owned(),
        trial.to_owned(),
    ];
    while let Some(arg) = args.next() {
        match arg.split_once('=') {
            Some((option, _)) if LEFT_OUT.contains(&option) => {}
            _ if LEFT_OUT.contains(&&*arg) => drop(args.next()),
            _ if arg == "--rerun-failed" => {}
            _ => kept.push(arg),
        }
    }
    shlex::try_join(kept.iter().map(String::as_str)).ok()
}

/// A rerun must not pass where the last run went wrong in a way that it does not try again.
pub fn keep_failed(out: &Path, plans: &mut Vec<Plan>) -> Result {
    let report = Report::read(out)?;
    let failed = (report.results.iter())
        .filter(|it| matches!(it.verdict, Verdict::Failed | Verdict::Inconclusive));
    let names: BTreeSet<_> = failed.map(Outcome::trial).collect();
    plans.retain(|it| names.contains(&*it.name));
    let absent = names
        .iter()
        .find(|name| plans.iter().all(|it| it.name != **name));
    let out = out.display();
    let why = match (report.scope.iter().flat_map(|it| &it.unmet).next(), absent) {
        _ if names.is_empty() => format!("no trial in {out} failed or was inconclusive"),
        _ if !report.environment.undeleted.is_empty() => {
            format!("the run in {out} left volumes behind")
        }
        (Some(unmet), _) => format!("in the run in {out}, {unmet}"),
        (_, Some(name)) => {
            format!("{name} went wrong in {out}, and these paths and options do not choose it")
        }
        _ => return Ok(()),
    };
    Err(Error::Usage(format!(
        "{why}: run again without --rerun-failed"
    )))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_keeps_what_is_under_test_and_chooses_one_trial() {
        let args = "plugfest,run,my files,--tag,smoke,--csi-command,d {socket},--shard=1/2,--rerun-failed,-j2";
        assert_eq!(
            super::command_for(args.split(',').map(str::to_owned), "a::b").unwrap(),
            "plugfest run --trial a::b 'my files' --csi-command 'd {socket}' -j2"
        );
    }
}
