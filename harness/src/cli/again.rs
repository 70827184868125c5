//! Running trials again.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::{Error, Result};
use crate::report::{Report, Verdict};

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

/// To run nothing must not read as a pass, since the last run may have gone wrong in another way.
pub fn failed_in(out: &Path) -> Result<Vec<String>> {
    let results = Report::read(out)?.results;
    let failed =
        (results.iter()).filter(|it| matches!(it.verdict, Verdict::Failed | Verdict::Inconclusive));
    let names: BTreeSet<_> = failed.map(|it| it.trial().to_owned()).collect();
    match names.is_empty() {
        true => Err(Error::Usage(format!(
            "no trial in {} failed or was inconclusive: leave out --rerun-failed",
            out.display()
        ))),
        false => Ok(Vec::from_iter(names)),
    }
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
