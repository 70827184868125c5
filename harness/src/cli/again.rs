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
