//! The command line, as far as it goes with no cluster.

mod common;

use common::{Ended, Folder, command};
use rstest::rstest;

const SCENARIO: &str = "version: 1\ndescription: d\nvolumes: {a: {}}\nsteps:\n  - plug: a\n";

#[rstest]
#[case("run --tag smok", "did you mean `smoke`?")]
#[case("run --filter nothing-has-this", "`plugfest list` shows the names")]
#[case("run --filter one-disk --skip one-disk", "leave no trial")]
#[case("run --shard 3/2", "I from 1 to N")]
#[case("run --jobs 0", "--jobs")]
#[case("run --timeout-scale nan", "a number above 0")]
#[case("run --kubernetes 1.16.0", "1.17")]
#[case("run --cluster knid", "did you mean `kind`?")]
#[case("run --cluster existing", "needs --context")]
#[case("run --cluster local --context production", "need --cluster existing")]
#[case(
    "run --cluster existing --context c --timers stock",
    "its own release and timers"
)]
#[case("run --out /proc/nowhere", "choose another --out")]
#[case("run absent.yaml", "cannot read absent.yaml")]
#[case("cluster down absent", "there is no cluster `absent`")]
#[case("check absent.jsonl", "cannot read absent.jsonl")]
fn bad_usage_exits_2_with_the_remedy(#[case] args: &str, #[case] says: &str) {
    Folder::new().plugfest(args).is_one_error(2, says);
}

#[test]
fn a_mistake_in_a_file_ends_the_run_before_anything_is_made() {
    let folder = Folder::new();
    folder.write("race.yaml", &SCENARIO.replace("plug:", "plgu:"));
    let ended = folder.plugfest("run race.yaml");
    insta::assert_snapshot!(ended.is(2, "").printed, @r"
    error: unknown step `plgu`
      --> race.yaml:5:5
        5 |   - plgu: a
          |     ^
      help: did you mean `plug`?
    ");
    assert!(!folder.path().join("plugfest-out").exists());
}

#[test]
fn files_are_listed_and_linted_by_their_folder_and_name() {
    let folder = Folder::new();
    folder.write("mine/race.yaml", SCENARIO);
    folder
        .plugfest("list mine")
        .is(0, "mine::race::block\nmine::race::filesystem\n");
    folder.plugfest("lint mine").is(0, "files: 1, trials: 2");
    let listed: serde_json::Value =
        serde_json::from_str(&folder.plugfest("list --json mine").printed).unwrap();
    assert_eq!(listed[1]["steps"][1]["text"], "plug: a");
}

#[test]
fn a_recorded_history_is_judged_again_and_a_part_of_it_never_passes() {
    let (folder, whole) = (Folder::new(), include_str!("histories/one-disk.jsonl"));
    folder.write("whole.jsonl", whole);
    folder.write("part.jsonl", &whole[..whole.len() / 2]);
    folder.write(
        "orphan.jsonl",
        &whole.replace(
            r#""method":"NodeUnstageVolume""#,
            r#""method":"DeleteVolume""#,
        ),
    );
    folder
        .plugfest("check whole.jsonl")
        .is(0, "passed basics::one-disk::block");
    folder
        .plugfest("check whole.jsonl part.jsonl")
        .is(3, "inconclusive");
    folder
        .plugfest("check orphan.jsonl part.jsonl")
        .is(1, "no-orphans: volume a is still staged");
}

#[rstest]
#[case(
    "echo Cannot connect to the Docker daemon >&2; exit 1",
    "no Docker engine answers: Cannot connect"
)]
#[case("echo '27.0.1 [name=seccomp name=rootless]'", "rootless")]
#[case(
    r#"[ "$1" = info ] && echo '27.0.1 []'"#,
    "there is no image plugfest/node:0.0.0"
)]
fn a_docker_that_will_not_do_exits_3(#[case] docker: &str, #[case] says: &str) {
    let folder = Folder::new();
    folder.write("bin/docker", &format!("#!/bin/sh\n{docker}\n"));
    folder.write("bin/kind", "#!/bin/sh\nexit 1\n");
    let run = command("run --cluster kind --kind-image plugfest/node:0.0.0 --filter one-disk");
    let run = run
        .env("PATH", folder.path().join("bin"))
        .env("PLUGFEST_CACHE", folder.path().join("cache"));
    Ended::from(folder.around(run).run().unwrap()).is_one_error(3, says);
    assert!(!folder.path().join("cache/clusters").exists());
}

#[rstest]
#[case("mine", "cannot reach https://127.0.0.1")]
#[case("mien", "did you mean `mine`?")]
fn a_context_that_leads_nowhere_exits_3(#[case] context: &str, #[case] says: &str) {
    // Bound, so that it is nobody else's, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (folder, server) = (Folder::new(), closed.local_addr().unwrap());
    let kubeconfig = format!(
        "clusters: [{{name: c, cluster: {{server: 'https://{server}', insecure-skip-tls-verify: true}}}}]\n\
         users: [{{name: u, user: {{token: t}}}}]\ncontexts: [{{name: mine, context: {{cluster: c, user: u}}}}]\n"
    );
    let run = command(&format!(
        "run --cluster existing --context {context} --filter one-disk"
    ));
    Ended::from(
        folder
            .around(run.env("KUBECONFIG", folder.write("config", &kubeconfig)))
            .run()
            .unwrap(),
    )
    .is_one_error(3, says);
}
