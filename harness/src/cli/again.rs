//! The command that runs one trial again.

use std::path::Path;

/// Inside the `--out` of the run that printed the command, whose results it must not replace.
const FOLDER: &str = "again";
/// They are about the run as a whole, and each takes a value.
const LEFT_OUT: [&str; 10] = [
    "--profile",
    "--filter",
    "--trial",
    "--tag",
    "--skip",
    "--shard",
    "--repeat",
    "--require",
    "--deadline",
    "--out",
];

/// `args` are those of a `plugfest run`, from the program's name on.
pub fn command_for(
    args: impl IntoIterator<Item = String>,
    trial: &str,
    out: &Path,
) -> Option<String> {
    let mut args = args.into_iter();
    let mut kept = vec![args.next()?, args.next()?];
    kept.extend(["--trial", trial, "--out", out.join(FOLDER).to_str()?].map(str::to_owned));
    kept.extend(without(&LEFT_OUT, args.filter(|it| it != "--rerun-failed")));
    shlex::try_join(kept.iter().map(String::as_str)).ok()
}

/// Each of `options` takes a value.
pub fn without(options: &[&str], mut args: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    while let Some(arg) = args.next() {
        match arg.split_once('=') {
            Some((option, _)) if options.contains(&option) => {}
            _ if options.contains(&&*arg) => drop(args.next()),
            _ => kept.push(arg),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_keeps_what_is_under_test_and_has_one_trial_and_a_folder_of_its_own() {
        let args = "plugfest,run,my files,--tag,smoke,--csi-command,d {socket},--shard=1/2,--out,o,--rerun-failed,-j2";
        assert_eq!(
            super::command_for(args.split(',').map(str::to_owned), "a::b", "o".as_ref()).unwrap(),
            "plugfest run --trial a::b --out o/again 'my files' --csi-command 'd {socket}' -j2"
        );
    }
}
