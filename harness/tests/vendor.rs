//! A vendor's bare binary on a local cluster. The loop driver, in its other shapes, stands in for it.
#![expect(clippy::unwrap_used, reason = "a test may panic")]

mod common;

use common::{Ended, Folder, PLUGFEST};
use k8s_openapi::api::core::v1::Secret;
use rstest::rstest;
use serde_json::json;

const ONE_DISK: &str = "--filter one-disk::block::immediate";

fn driver(flags: &str) -> String {
    format!(
        "{PLUGFEST} internal driver --socket {{socket}} --node {{node}} --state-dir {{state}} {flags}"
    )
}

fn run(folder: &Folder, file: &str, args: &str) -> Ended {
    folder.write("driver.yaml", &format!("version: 1\n{file}\n"));
    folder.plugfest(&format!("run --cluster local --driver driver.yaml {args}"))
}

fn scenario(folder: &Folder, body: &str) -> &'static str {
    let head =
        "version: 1\ndescription: d\nmodes: [block]\nbindings: [immediate]\nvolumes: {a: {}}";
    folder.write("own.yaml", &format!("{head}\n{body}\n"));
    "own.yaml"
}

/// The warm-up leaves out a mode whose volumes all have parameters of their own.
fn without_a_warm_up(folder: &Folder, body: &str) -> &'static str {
    let name = scenario(folder, body);
    folder.write(
        name,
        &folder
            .read(name)
            .replace("{a: {}}", "{a: {parameters: {tier: gold}}}"),
    );
    name
}

/// The files among the results that have this text in them.
fn files_with(folder: &Folder, text: &str) -> String {
    let grep = duct::cmd!("grep", "-srlF", text, "plugfest-out").dir(folder.path());
    grep.unchecked().read().unwrap()
}

#[test]
#[ignore = "needs root"]
fn a_driver_with_no_attach_stage_or_block_mode_passes_what_it_can_run() {
    let file = format!("command: {}", driver("--no-attach --no-stage --no-block"));
    let trials = "--filter one-disk::block::immediate --filter ::plug-unplug::filesystem --filter driver::lost-";
    let ended = run(&Folder::new(), &file, trials);
    for lack in ["that attaches", "that stages", "that has block mode"] {
        ended.is(0, lack);
    }
    let mut lines = ended.printed.lines();
    assert!(lines.any(|it| it.contains(" passed ") && it.contains("plug-unplug")));
}

#[test]
#[ignore = "needs root"]
fn trials_share_the_volume_limit_and_one_fills_it() {
    let file = format!("command: {}", driver("--volume-limit 2"));
    let trials = "--filter volume-limit --filter many-disks::block --filter one-disk::block";
    let trials = format!("{trials} --filter one-disk::filesystem::immediate");
    run(&Folder::new(), &file, &trials)
        .is(0, "takes 32 volumes on a node, not 2")
        .is(0, "6 passed, 1 skipped");
}

#[test]
#[ignore = "needs root"]
fn a_slow_attach_gets_its_time_and_volumes_keep_to_their_size_and_number() {
    let folder = Folder::new();
    let size = "{object: claim/a, path: /status/capacity/storage, equals: 48Mi}";
    let steps = format!("steps: [plug: {{volumes: a, within: 1s}}, await: {size}]");
    let own = scenario(&folder, &steps);
    folder.write("two.yaml", "version: 1\ndescription: d\nmodes: [block]\nvolumes: {a: {}, b: {}}\nsteps: [plug: [a, b]]");
    let file = format!(
        "command: {}\ntimeouts: {{attach: 20s}}\nminimumSize: 48Mi\nmostVolumes: 1",
        driver("--attach-seconds 3")
    );
    (run(&folder, &file, &format!("{own} two.yaml")))
        .is(0, "it needs 2 volumes, and `mostVolumes` is 1")
        .is(0, "1 passed, 1 skipped");
}

#[rstest]
#[case::right("{secret.token}", 0, "1 passed")]
#[case::wrong("another", 1, "[secret] is not the token")]
#[ignore = "needs root"]
fn a_secret_reaches_the_driver_and_nothing_that_is_kept(
    #[case] wanted: &str,
    #[case] status: i32,
    #[case] says: &str,
) {
    let (folder, command) = (Folder::new(), driver(&format!("--secret token={wanted}")));
    folder.write("token", "open-sesame\n");
    let own = match status {
        0 => scenario(&folder, "steps: [plug: a]"),
        _ => without_a_warm_up(
            &folder,
            "timeout: 8s\nvms: {}\nsteps: [pod: {name: p, volumes: a, wait: false}, await: {event: ProvisioningFailed}, await: {pod: p, phase: Running}]",
        ),
    };
    let file = format!(
        "command:\n  controller: {command}\n  node: {command}\nsecrets: {{token: {{file: token}}}}"
    );
    let ended = run(&folder, &file, own);
    assert_eq!(ended.status, status, "{}", ended.printed);
    let kept = if status == 0 { "\"passed\"" } else { says };
    assert_ne!(files_with(&folder, kept), "");
    assert!(files_with(&folder, "[secret]").contains("csi-controller.log"));
    assert_eq!(files_with(&folder, "open-sesame"), "");
    assert!(!ended.printed.contains("open-sesame"));
}

/// A named cluster, which goes with this.
struct Named<'a>(&'a Folder, String);

impl Drop for Named<'_> {
    fn drop(&mut self) {
        self.0.plugfest(&format!("cluster down {}", self.1));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn create_secrets(kubeconfig: &str, secrets: &[(&str, &str)]) {
    let kubeconfig = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::try_from(kubeconfig).unwrap();
    config.proxy_url = None;
    let api = kube::Api::<Secret>::namespaced(config.try_into().unwrap(), "kube-system");
    for (name, value) in secrets {
        let secret = json!({"metadata": {"name": name}, "stringData": {"token": value}});
        let secret = serde_json::from_value(secret).unwrap();
        api.create(&Default::default(), &secret).await.unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn the_clusters_own_secrets_are_blanked_and_a_long_log_says_that_it_was_cut() {
    let folder = Folder::new();
    let cluster = Named(&folder, format!("secrets-{}", std::process::id()));
    let up = folder.plugfest(&format!("cluster up {} --nodes 1", cluster.1));
    let kubeconfig = up.is(0, "kubeconfig").printed.lines().last().unwrap();
    let secrets = [("a", "sesame of the class"), ("b", "sesame/of/the/trial")];
    create_secrets(kubeconfig, &secrets);
    let named = |call, name| {
        let key = format!("csi.storage.k8s.io/{call}-secret-name");
        format!("parameters: {{{key}: {name}, {key}space: kube-system}}")
    };
    let script = format!(
        "#!/bin/sh\nyes 'a line of no interest' | head -n 60000\n\
         echo 'sent sesame+of+the+class, sesame%2fof%2fthe%2ftrial and' $(printf \"me:$T\" | base64)\n\
         stat -Lc 'mode %a' /proc/$$/fd/1\nexec {}\n",
        driver("")
            .replace("{socket}", "$1")
            .replace("{node}", "$2")
            .replace("{state}", "$3")
    );
    folder.write("chatty", &script);
    // Common values, which are in the history's keys and names.
    let own = [
        ("t", "open-sesame!"),
        ("one", "1"),
        ("yes", "true"),
        ("user", "plugfest"),
    ];
    let own = own.map(|(key, value)| {
        folder.write(key, value);
        format!("{key}: {{file: {key}}}")
    });
    let own = own.join(", ");
    let file = format!(
        "version: 1\ncommand: ./chatty {{socket}} {{node}} {{state}}\nenv: {{T: '{{secret.t}}'}}\n\
         secrets: {{{own}}}\nstorageClasses: {{{}}}",
        named("provisioner", "a")
    );
    folder.write("driver.yaml", &file);
    let volumes = format!("volumes: {{a: {{{}}}}}", named("node-stage", "b"));
    let head = "version: 1\ndescription: d\nmodes: [block]\nbindings: [immediate]";
    folder.write("own.yaml", &format!("{head}\n{volumes}\nsteps: [plug: a]"));
    let run = format!("run own.yaml --cluster {} --driver driver.yaml", cluster.1);
    folder.plugfest(&run).is(0, "1 passed");
    let log = "plugfest-out/storage_logs/1/csi-node-1.log";
    let log = std::fs::read_to_string(folder.path().join(log)).unwrap();
    assert!(log.lines().next().unwrap().contains(" left out the first "));
    assert!(log.contains("\nsent [secret], [secret] and bWU6[secret]\nmode 600\n"));
    assert_eq!(files_with(&folder, "sesame"), "");
    let history = files_with(&folder, "\"notChecked\":{}");
    let history = history.lines().find(|it| it.ends_with(".jsonl")).unwrap();
    folder.plugfest(&format!("check {history}")).is(0, "passed");
}

#[rstest]
#[case::exits("exit 7", "ended by itself (exit status: 7)")]
#[case::never_listens("sleep 600", "was not ready after 3s")]
#[case::hangs(
    "$P driver --socket $1 --node n --state-dir $2 & until [ -S $1 ]; do :; done; kill -STOP $!; wait",
    "was not ready after 3s"
)]
#[case::speaks_no_grpc("$P probe --socket $1 --logs $2", "was not ready after 3s")]
#[ignore = "needs root"]
fn a_driver_that_does_not_work_gives_one_error_with_its_log(
    #[case] script: &str,
    #[case] says: &str,
) {
    let folder = Folder::new();
    let script = format!("#!/bin/sh\necho its last words\nP='{PLUGFEST} internal'\n{script}\n");
    folder.write("broken", &script);
    let file =
        "command: ./broken {socket} {state}\ntimeouts: {start: 3s}\ncapabilities: {block: true}";
    run(&folder, file, ONE_DISK)
        .is(3, "its last words")
        .is_one_error(3, says);
}

#[test]
#[ignore = "needs root"]
fn a_call_that_hangs_is_blamed_on_the_driver_and_its_log_is_kept() {
    let folder = Folder::new();
    let own = without_a_warm_up(&folder, "timeout: 10s\nsteps: [pod: {name: p, volumes: a}]");
    let file = format!("command: {}", driver("--attach-seconds 3600"));
    run(&folder, &file, own)
        .is(1, "at fault: the driver")
        .is(1, "ControllerPublishVolume");
    let log = "plugfest-out/storage_logs/1/csi-node-1.log";
    assert!(folder.path().join(log).exists());
}

#[test]
#[ignore = "needs root"]
fn a_driver_that_cannot_mount_ends_the_run_before_any_trial_and_leaves_no_volume() {
    let (folder, storage) = (Folder::new(), lasting_storage());
    let command = |flags| driver(flags).replace("{state}", storage.path().to_str().unwrap());
    let file = format!(
        "command:\n  controller: {}\n  node: {}",
        command(""),
        command("--secret token=x")
    );
    run(&folder, &file, "--profile basic")
        .is(3, "there is no secret token")
        .is(3, "the driver (csi-node-1) may say why")
        .is_one_error(3, "did not attach and mount a first block volume");
    let report = std::fs::read_to_string(folder.path().join("plugfest-out/report.json")).unwrap();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let trials = report["results"].as_array().unwrap();
    assert!(!trials.is_empty() && trials.iter().all(|it| it["history"].is_null()));
    assert_eq!(volumes_in(&storage), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn a_bare_driver_gets_a_kubeconfig_and_a_class_as_the_real_provisioner_reads_it() {
    let folder = Folder::new();
    let script = format!(
        r#"#!/bin/sh
cat $1
token=$(grep -oP '"token": "\K[^"]+' $1) server=$(grep -oP 'https://\K[^"]+' $1)
printf 'GET /api/v1/nodes HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n' $token | openssl s_client -quiet -connect $server
shift
exec {PLUGFEST} internal driver "$@"
"#
    );
    folder.write("driver", &script);
    folder.write("token", "open-sesame\n");
    let file = "command: ./driver {kubeconfig} --socket {socket} --node {node} --state-dir {state} --secret token={secret.token}
secrets: {token: {file: token}}
storageClasses: {parameters: {fsType: ext4, csi.storage.k8s.io/secret-name: '{secret}', csi.storage.k8s.io/secret-namespace: '{namespace}'}}";
    let steps = "steps: [plug: a, expect: {object: pv/a, path: /spec/csi/fsType, equals: ext4}]";
    let own = scenario(&folder, steps);
    folder.write(own, &folder.read(own).replace("[block]", "[filesystem]"));
    run(&folder, file, own).is(0, "1 passed");
    let log = folder.read("plugfest-out/storage_logs/1/csi-node-1.log");
    assert!(log.contains("\"token\": \"[secret]\""), "{log}");
    assert!(log.contains("NodeList"), "{log}");
}

#[test]
#[ignore = "needs root"]
fn fail_fast_leaves_the_trials_after_a_failure_unrun() {
    let folder = Folder::new();
    let own = scenario(
        &folder,
        "steps: [expect: {object: claim/a, path: /spec/volumeMode, equals: Filesystem}]",
    );
    let ended = folder.plugfest(&format!(
        "run --cluster local {own} --repeat 30 --jobs 1 --fail-fast"
    ));
    ended
        .is(1, "stopped for --fail-fast")
        .is(1, ": 1 failed, 29 inconclusive");
}

/// Outside the cluster, which has /tmp to itself.
fn lasting_storage() -> tempfile::TempDir {
    tempfile::tempdir_in("/var/tmp").unwrap()
}

fn volumes_in(storage: &tempfile::TempDir) -> Vec<String> {
    let entries = std::fs::read_dir(storage.path()).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    assert!(!names.is_empty(), "the driver kept its files elsewhere");
    names.retain(|it| it.starts_with("loop-"));
    names
}

#[test]
#[ignore = "needs root"]
fn a_volume_that_kubernetes_never_heard_of_is_deleted_after_the_failure() {
    let (folder, storage) = (Folder::new(), lasting_storage());
    let own = scenario(
        &folder,
        "steps: [lose: {as: g, csi: CreateVolume, times: 1}, await: {object: claim/a, path: /status/phase, equals: Bound}]",
    );
    let command = driver("").replace("{state}", storage.path().to_str().unwrap());
    let file =
        format!("command: {command}\nstorageClasses: {{parameters: {{defect: duplicate-volume}}}}");
    run(&folder, &file, own).is(1, "a second volume");
    assert_eq!(volumes_in(&storage), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn a_volume_that_was_made_for_a_deleted_claim_and_stays_is_an_orphan() {
    let folder = Folder::new();
    let steps = "timeout: 5s
steps:
  - hold: {as: made, csi: CreateVolume, reply: true}
  - await: {gate: made}
  - delete: {claim: a}
  - await: {object: claim/a, path: /metadata, exists: false}
  - release: {gate: made, answer: Internal}";
    let own = scenario(&folder, steps);
    let ended = run(&folder, &format!("command: {}", driver("")), own);
    ended.is(1, "volume-left");
    assert!(!ended.printed.contains("at fault: the driver"));
}

#[rstest]
#[case::keeps_nothing("", 0, "1 passed")]
#[case::keeps_a_deleted_volume("defect: delete-keeps", 1, "volume-kept")]
#[ignore = "needs root"]
fn an_inventory_shows_what_a_driver_without_a_list_keeps(
    #[case] parameters: &str,
    #[case] status: i32,
    #[case] says: &str,
) {
    let folder = Folder::new();
    let own = scenario(&folder, "timeout: 10s\nsteps: [pod: {name: p, volumes: a}]");
    let file = format!(
        "command: {}\ninventory: find {{state}} -maxdepth 1 -name loop-*\n\
         storageClasses: {{parameters: {{{parameters}}}}}\ncapabilities: {{block: true}}",
        driver("--no-list")
    );
    run(&folder, &file, own).is(status, says);
    assert!(files_with(&folder, r#""backend":"inventory""#).contains("history.jsonl"));
}

#[rstest]
#[case::comes_back("", 0)]
#[case::stays_away("[ -e $2/ran ] && exit 1", 1)]
#[ignore = "needs root"]
fn the_volumes_of_a_driver_that_dies_are_deleted_or_listed(
    #[case] guard: &str,
    #[case] left: usize,
) {
    let (folder, storage) = (Folder::new(), lasting_storage());
    let own = scenario(
        &folder,
        "steps: [await: {object: claim/a, path: /status/phase, equals: Bound}, observe: 5m]",
    );
    // It dies once the claim is bound, which the test passes on through its storage.
    let script = format!(
        "#!/bin/sh\n{guard}\n{PLUGFEST} internal driver --socket $1 --node node-1 --state-dir $2 &\n\
         [ -e $2/ran ] && wait\ntouch $2/ran\nuntil [ -e $2/die ]; do sleep 0.1; done\nkill $!\n"
    );
    folder.write("mortal", &script);
    let file = format!(
        "command: ./mortal {{socket}} {}\ntimeouts: {{start: 10s}}",
        storage.path().display()
    );
    let ended = std::thread::scope(|scope| {
        let running = scope.spawn(|| run(&folder, &file, own));
        while !running.is_finished() && !files_with(&folder, "\"observe: 5m\"").contains("history")
        {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        std::fs::write(storage.path().join("die"), "").unwrap();
        running.join().unwrap()
    });
    ended.is(3, "ended by itself");
    let volumes = volumes_in(&storage);
    assert_eq!(volumes.len(), left, "{}", ended.printed);
    assert_eq!(ended.printed.contains("could not be deleted"), left > 0);
    assert!(volumes.iter().all(|it| ended.printed.contains(it)));
}
