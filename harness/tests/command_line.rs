//! The command line, as far as it goes with no cluster.

mod common;
mod files;

use common::{Folder, command};
use rstest::rstest;
use serde_json::json;

const HISTORY: &str = include_str!("histories/one-disk.jsonl");
const SCENARIO: &str = "version: 1\ndescription: d\nvolumes: {a: {}}\nsteps:\n  - plug: a\n";

#[rstest]
#[case("run --tag smok", "did you mean `smoke`?")]
#[case("run --filter nothing-has-this", "`plugfest list` shows the names")]
#[case("run --filter one-disk --skip one-disk", "leave no trial")]
#[case("run --shard 3/2", "I from 1 to N")]
#[case("run --profile basci", "a similar value exists: 'basic'")]
#[case("run --profile basic mine.yaml", "cannot be used with")]
#[case("run --trial basics::one-disk", "there is no trial `basics::one-disk`")]
#[case("run --require no-orphan", "did you mean `no-orphans`?")]
#[case("run --require smoke --filter many-disks", "no tag of a chosen trial")]
#[case("run --known-failures absent.yaml", "cannot read absent.yaml")]
#[case("run --deadline 20", "with its unit")]
#[case("run --rerun-failed", "plugfest-out is not the --out of a run")]
#[case("merge absent", "absent is not the --out of a run")]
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
#[case("run --virt-controller /bin/true", "needs --subject kubevirt")]
#[case(
    "run --subject kubevirt --virt-controller absent",
    "absent is not an executable file"
)]
#[case("run --subject kubevirt --defect pod-storm", "leave out --subject")]
#[case("run --subject kubvirt", "expected `reference` or `kubevirt`")]
#[case("run --out /proc/nowhere", "choose another --out")]
#[case("run absent.yaml", "cannot read absent.yaml")]
#[case("explore crashes", "<PATH|--filter <TEXT>|--tag <TAG>|--trial <NAME>>")]
#[case("explore shrink absent.yaml", "cannot read absent.yaml")]
#[case("explore random --component mountr", "did you mean `mounter`?")]
#[case("explore random --for 10", "with its unit")]
#[case("explore random --runs 0", "--runs")]
#[case("explore random --out /proc/nowhere", "choose another --out")]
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
    assert!(!folder.has("plugfest-out"));
}

#[rstest]
#[case("knownFailures: []", "`version` is missing")]
#[case("version: 2", "unknown format version `2`")]
#[case(
    "version: 1\nknownFailures: [{invariant: converges, url: u}]",
    "`trial` is missing"
)]
#[case(
    "version: 1\nknownFailures: [{trial: t, invariant: converge, url: u}]",
    "did you mean `converges`?"
)]
fn a_mistake_in_a_list_of_known_failures_is_shown(#[case] text: &str, #[case] says: &str) {
    let folder = Folder::new();
    folder.write("known.yaml", text);
    let ended = folder.plugfest("run --known-failures known.yaml");
    ended.is_one_error(2, says);
}

#[rstest]
#[case("passed", "", "no trial in plugfest-out failed")]
#[case("failed", "", "was of other scenarios")]
#[case("failed", r#""unmet":["smoke is required"],"#, "smoke is required")]
fn a_rerun_that_could_pass_wrongly_is_refused_and_keeps_the_results(
    #[case] verdict: &str,
    #[case] more: &str,
    #[case] says: &str,
) {
    let folder = Folder::new();
    let report = write_shard(&folder, "plugfest-out", "one", "two").replace("passed", verdict);
    let report = report.replace(r#""troubles""#, &format!(r#"{more}"troubles""#));
    let path = folder.write("plugfest-out/report.json", &report);
    folder.plugfest("run --rerun-failed").is_one_error(2, says);
    assert!(path.exists());
}

#[test]
fn a_saved_scenario_that_the_user_has_edited_is_not_replaced() {
    let (folder, args) = (Folder::new(), "explore random --seed 7 --dry-run --runs 2");
    folder.write("plugfest-out/random/7-2.yaml", "mine");
    folder.plugfest(args).is_one_error(2, "random/7-2.yaml");
    assert!(!folder.has("plugfest-out/random/7-1.yaml"));
}

#[test]
fn the_files_beside_a_scenario_are_read_as_windows_saves_them() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    let save = |name: &str, text: &str| {
        let text = format!("\u{feff}---\n{text}").replace('\n', "\r\n");
        let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        std::fs::write(folder.path().join(name), bytes).unwrap();
    };
    let class = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: c}\nprovisioner: d.example.test\n";
    let driver = "version: '1'\nstorageClasses: [file: clàss one.yml]\n";
    let known = "version: 1\nknownFailures: [{trial: t, invariant: converge, url: u}]\n";
    save("clàss one.yml", class);
    save("d.yml", driver);
    save("known.yml", known);
    plugfest("lint --driver d.yml").is(0, "no mistakes");
    plugfest("run --known-failures known.yml").is_one_error(2, "did you mean `converges`?");
}

#[rstest]
fn output_that_cannot_be_written_is_an_error(
    #[values("list --json", "list", "schema", "--help", "completions bash")] args: &str,
) {
    let run = command(args).stdout_path("/dev/full").stderr_capture();
    let ended = run.unchecked().run().unwrap();
    let said = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(ended.status.code(), Some(3), "{said}");
    assert!(said.contains("cannot write the output: No space left"));
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let (_, writer) = std::io::pipe().unwrap();
    let run = command("list --json").stdout_file(writer).stderr_capture();
    assert_eq!(run.run().unwrap().stderr, b"");
}

#[rstest]
fn each_shell_is_told_of_the_options(#[values("bash", "zsh", "fish")] shell: &str) {
    let args = format!("completions {shell}");
    Folder::new().plugfest(&args).is(0, "rerun-failed");
}

#[rstest]
#[case("schema", "steps")]
#[case("schema --driver", "storageClasses")]
fn a_schema_is_printed_as_json(#[case] args: &str, #[case] key: &str) {
    let printed = Folder::new().plugfest(args).printed;
    let schema: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert!(schema["properties"][key].is_object());
}

#[test]
fn files_are_listed_and_linted_by_their_folder_and_name() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    folder.write("mine/race.yaml", SCENARIO);
    plugfest("list mine").is(0, "mine::race::block\nmine::race::filesystem\n");
    plugfest("lint mine").is(0, "files: 1, trials: 2");
    let listed: serde_json::Value =
        serde_json::from_str(&plugfest("list --json mine").printed).unwrap();
    assert_eq!(listed[1]["steps"][1]["text"], "plug: a");
}

#[test]
fn a_seed_gives_the_same_valid_files_however_many_are_asked_for() {
    let folder = Folder::new();
    let third = |runs, out| {
        let args = format!("explore random --seed 7 --dry-run --runs {runs} --out {out}");
        folder.plugfest(&args).is(0, "random/7-3.yaml");
        std::fs::read(folder.path().join(out).join("random/7-3.yaml")).unwrap()
    };
    assert_eq!(third(3, "few"), third(20, "many"));
    folder.plugfest("lint many/random").is(0, "files: 20");
}

#[test]
fn a_recorded_history_is_judged_again_and_a_part_of_it_never_passes() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    folder.write("whole.jsonl", HISTORY);
    folder.write("part.jsonl", &HISTORY[..HISTORY.len() / 2]);
    let [unstage, delete] = ["NodeUnstage", "Delete"].map(|it| format!(r#""method":"{it}Volume""#));
    folder.write("orphan.jsonl", &HISTORY.replace(&unstage, &delete));
    plugfest("check whole.jsonl").is(0, "passed basics::one-disk::block");
    plugfest("check whole.jsonl part.jsonl").is(3, "inconclusive");
    plugfest("check orphan.jsonl part.jsonl").is(1, "no-orphans: volume a is still staged");
    plugfest("check absent.jsonl orphan.jsonl").is(1, "no-orphans: volume a is still staged");
}

/// The results of a shard with one trial, which has passed.
fn write_shard(folder: &Folder, name: &str, trial: &str, other: &str) -> String {
    let suite =
        json!({"version": "0.1.0", "digest": "ab", "builtIn": false, "trials": 2, "profiles": {}});
    let report = json!({
        "version": 1, "kubernetes": "1.34.3", "clusterSeconds": 1e300, "seconds": -1,
        "scope": {"suite": suite, "otherShards": {other: []}, "timeoutScales": [], "troubles": []},
        "results": [{
            "name": trial, "verdict": "passed", "seconds": 1, "history": format!("{trial}/history.jsonl"),
            "notChecked": [], "violations": [],
        }],
    });
    folder.write(&format!("{name}/report.json"), &report.to_string());
    folder.write(&format!("{name}/{trial}/history.jsonl"), HISTORY);
    report.to_string()
}

#[test]
fn shards_are_merged_with_their_histories_and_pass_only_together() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    write_shard(&folder, "all/1", "one", "two");
    write_shard(&folder, "all/2", "two", "one");
    for shard in ["1", "2"] {
        folder.write(&format!("all/{shard}/storage_logs/1/csi-node-1.log"), "");
    }
    plugfest("merge all/1 --out half").is_one_error(3, "a shard is missing");
    plugfest("merge all/1 all/2 --out all").is(0, "2 passed");
    plugfest("check all/one all/two").is(0, "passed");
    assert!(folder.has("all/conformance.md") && folder.has("all/index.html"));
    assert!(folder.has("all/storage_logs/2/csi-node-1.log"));
    plugfest("merge all/1 all/2 --out all").is_one_error(2, "would be lost");
    plugfest("merge all/1 all/2 --out all/1/../2").is_one_error(2, "is one of the folders");
}

#[rstest]
#[case(
    r#""version":1"#,
    r#""version":2"#,
    "format version 2 needs a newer plugfest"
)]
#[case("results", "findings", "it is not a report")]
#[case("one/history", "../secret/history", "outside that trial's folder")]
#[case("one/history", "/etc/history", "outside that trial's folder")]
fn a_report_that_cannot_be_trusted_is_refused_before_anything_is_made(
    #[case] from: &str,
    #[case] to: &str,
    #[case] says: &str,
) {
    let folder = Folder::new();
    let report = write_shard(&folder, "1", "one", "two");
    folder.write("1/report.json", &report.replace(from, to));
    folder.plugfest("merge 1").is_one_error(2, says);
    assert!(!folder.has("plugfest-out"));
}

#[test]
fn a_merge_follows_no_link_and_no_name_out_of_a_shard() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    let report = write_shard(&folder, "1", "one", "two");
    let secret = folder.write("secret", "");
    std::os::unix::fs::symlink(secret, folder.path().join("1/one/node.log")).unwrap();
    plugfest("merge 1").is(3, "node.log is no plain file");
    assert!(!folder.has("plugfest-out/one/node.log"));
    let upwards = report.replace("one/", "../");
    folder.write("1/report.json", &upwards.replace(r#""one""#, r#""::::""#));
    plugfest("merge 1 --out other").is_one_error(2, "outside that trial's folder");
}

#[test]
fn a_report_without_a_scope_opens_and_is_never_a_plain_pass() {
    let (folder, old) = (Folder::new(), include_str!("reports/without-scope.json"));
    let plugfest = |args: &str| folder.plugfest(args);
    folder.write("old/report.json", old);
    plugfest("merge old").is(1, "the call must be idempotent");
    let passed = old.replace(r#""failed""#, r#""passed""#);
    folder.write("old/report.json", &passed.replace("inconclusive", "passed"));
    plugfest("merge old --out other").is_one_error(3, "a shard may be missing");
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
    folder.run(run).is_one_error(3, says);
    assert!(!folder.has("cache/clusters"));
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
    let args = format!("run --cluster existing --context {context} --filter one-disk");
    let run = command(&args).env("KUBECONFIG", folder.write("config", &kubeconfig));
    folder.run(run).is_one_error(3, says);
}

#[test]
fn a_cluster_behind_a_proxy_is_reached_through_it() {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (folder, address) = (Folder::new(), proxy.local_addr().unwrap());
    let asked = std::thread::spawn(move || {
        let caller = std::io::BufReader::new(proxy.accept().unwrap().0);
        std::io::BufRead::lines(caller).next().unwrap().unwrap()
    });
    let kubeconfig = "clusters: [{name: c, cluster: {server: 'https://api.example.test:6443', insecure-skip-tls-verify: true}}]\n\
         users: [{name: u, user: {token: t}}]\ncontexts: [{name: mine, context: {cluster: c, user: u}}]\n";
    let run = command("doctor --cluster existing --context mine")
        .env("KUBECONFIG", folder.write("config", kubeconfig))
        .env("HTTPS_PROXY", format!("http://{address}"))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    folder.run(run).is(3, "cannot reach");
    let asked = asked.join().unwrap();
    assert_eq!(asked, "CONNECT api.example.test:6443 HTTP/1.1");
}

#[test]
fn a_job_passes_text_on_as_it_is_and_never_owns_a_namespace_of_the_user_s() {
    let job = |more| Folder::new().plugfest(&format!("job --image i --skip $(HOME){more}"));
    let own = r#""kind": "Namespace""#;
    job("").is(0, own).is(0, r#""$$(HOME)""#);
    assert!(!job(" --namespace mine").is(0, "mine").printed.contains(own));
    job(" --csi-command=true").is_one_error(2, "{socket}");
    job(" --shard 1/2").is_one_error(2, "give --shards");
}
