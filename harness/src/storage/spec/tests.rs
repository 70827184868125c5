use std::path::Path;

use proptest::prelude::*;
use rstest::rstest;

use super::options::compile;
use super::*;
use crate::document::{self, Diagnostic};

const EVERYTHING: &str = r#"
version: 1
name: d.example.test
command:
  controller: ./driver --endpoint unix://{socket} --api {backend.api} 'two words'
  node: [./driver, "{socket}", "{node}", "{state}"]
env: {TOKEN: "{secret.token}", PORT: "{backend.api.9000}"}
csiDriver: {podInfoOnMount: true}
storageClasses:
  - {modes: block, parameters: {server: "{backend.api.host}", replicas: 2}}
  - {file: class.yaml, mountOptions: [noatime]}
capabilities: {block: true, stage: true, rwx: block, multiNode: false}
minimumSize: 1Gi
accessMode: ReadWriteMany
mostVolumes: 5
timeouts: {start: 2m, attach: 40s, detach: 20s}
secrets: {token: {file: token}}
backends:
  api: {image: "api:1", ports: [8080, 9000], command: serve, env: {T: "{secret.token}"}, readyLog: up}
"#;
const DEPLOYED: &str = r#"
version: 1
manifests: [class.yaml, deploy]
images: ["driver:1"]
pods: {namespace: csi, node: {selector: app=d, container: d, socket: "unix:///csi/csi.sock"}}
"#;
const TEST_DRIVER: &str = "
ShortName: d
StorageClass: {FromFile: class.yaml}
VolumeAttributeClass: {FromName: true}
Timeouts: {PodStart: 5m0s, SnapshotCreate: 1h}
InlineVolumes: [{shared: true}]
DriverInfo:
  Name: d.example.test
  SupportedFsType: {ext4: {}}
  RequiredMountOption: {nolock: }
  Capabilities: {block: true, singleNodeVolume: true, snapshotting: true}
";

fn compiled(text: &str) -> Result<(Spec, Vec<Diagnostic>), String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/driver-files");
    compile("d.yaml", text.as_bytes(), &folder, false).map_err(|it| it.to_string())
}

#[track_caller]
pub(super) fn has(said: &str, part: &str) {
    assert!(said.contains(part), "{said}");
}

fn load(csi_command: &str) -> Result<Spec, String> {
    let csi_command = Some(csi_command.to_owned());
    let options = Options {
        csi_command,
        ..Default::default()
    };
    options.load().map_err(|it| it.to_string())
}

#[test]
fn every_key_is_read() {
    let spec = compiled(EVERYTHING).unwrap().0;
    let Source::Programs(programs) = &spec.source else {
        panic!("{spec:?}")
    };
    assert_eq!(programs.controller.as_ref().unwrap().args[4], "two words");
    assert!(programs.node.program.is_absolute());
    assert_eq!(spec.classes[0].modes, [Mode::Block]);
    assert_eq!(spec.classes[0].fields["parameters"]["replicas"], "2");
    assert_eq!(spec.classes[1].fields["provisioner"], "d.example.test");
    assert_eq!(spec.capabilities.rwx, [Mode::Block]);
    assert_eq!(spec.timeouts.allowance(1), Duration::from_secs(120));
    assert_eq!(spec.timeouts.allowance(32), Duration::from_secs(480));
    assert_eq!(spec.secrets.values()["token"], "not-a-real-token");
    assert_eq!(spec.backends["api"].ports, [8080, 9000]);
    assert!(!format!("{spec:?}").contains("not-a-real-token"));
}

#[test]
fn folders_and_lists_of_manifests_are_opened() {
    let Source::Deployed(given) = compiled(DEPLOYED).unwrap().0.source else {
        panic!()
    };
    let kinds: Vec<_> = given.manifests.iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["StorageClass", "ServiceAccount", "ConfigMap"]);
    let socket = given.pods.unwrap().controller.socket;
    assert_eq!(socket, Path::new("/csi/csi.sock"));
}

#[rstest]
#[case("app=node", "plugin", "Ok")]
#[case("statefulset.kubernetes.io/pod-name=d-0", "plugin", "Ok")]
#[case("app=nodes", "plugin", "did you mean `app=node`?")]
#[case("app=test", "test", "no pod in `manifests` has these labels")]
#[case("app=node", "plugn", "did you mean `plugin`?")]
fn a_selector_and_a_container_must_be_in_the_manifests(
    #[case] selector: &str,
    #[case] container: &str,
    #[case] says: &str,
) {
    let node = format!("{{selector: {selector}, container: {container}, socket: /csi/csi.sock}}");
    let file = format!("version: 1\nmanifests: chart.yaml\npods: {{namespace: n, node: {node}}}");
    has(&format!("{:?}", compiled(&file).map(drop)), says);
}

#[test]
fn of_a_charts_hooks_only_what_stays_after_an_install_is_kept() {
    let spec = compiled("version: 1\nname: d\nmanifests: chart.yaml")
        .unwrap()
        .0;
    let Source::Deployed(given) = spec.source else {
        panic!()
    };
    let names = Vec::from_iter(given.manifests.iter().map(|it| &it["metadata"]["name"]));
    assert_eq!(names, ["node", "stays"]);
}

#[test]
fn the_schema_has_the_readers_keys_and_takes_its_files() {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    let keys = schema["properties"].as_object().unwrap();
    assert!(keys.len() == file::KEYS.len() && file::KEYS.iter().all(|it| keys.contains_key(*it)));
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:driver", schema).unwrap();
    let index = compiler.compile("urn:driver", &mut schemas).unwrap();
    let is_valid = |text| {
        let file = document::parse(text).unwrap().to_json();
        schemas.validate(&file, index).is_ok()
    };
    assert!(is_valid(EVERYTHING) && is_valid(DEPLOYED));
    assert!(!is_valid("{version: 1, timeouts: {atach: 1s}}"));
}

#[test]
fn a_test_driver_file_is_read_with_a_warning_for_each_stray_key() {
    let (spec, strays) = compiled(TEST_DRIVER).unwrap();
    let strays: Vec<_> = strays.iter().map(ToString::to_string).collect();
    assert_eq!(strays.len(), 3, "{strays:#?}");
    assert!(strays[1].contains("did you mean `VolumeAttributesClass`"));
    assert!(strays[2].contains("`snapshotting`") && strays[2].contains("d.yaml:11"));
    assert_eq!(spec.minimum_size.as_deref(), Some("5Gi"));
    assert_eq!(spec.capabilities.block, Some(true));
    assert_eq!(spec.capabilities.multi_node, Some(false));
    assert_eq!(spec.classes[0].fields["mountOptions"][0], "nolock");
    assert_eq!(spec.timeouts.calls, Duration::from_secs(300));
}

#[rstest]
#[case("name: d", "`version` is missing")]
#[case("version: 2\nnovelty: 1", "unknown format version `2`")]
#[case("version: 1\ncomand: x", "did you mean `command`?")]
#[case("version: 1\ncommand: ./driver", "where to listen")]
#[case(
    "version: 1\ncommand: ./token {socket}",
    "there is no program `./token`"
)]
#[case("version: 1\ncommand: ./driver {sockt}", "did you mean `socket`?")]
#[case(
    "version: 1\ncommand: [./driver, {socket}]",
    "put a placeholder in quotes"
)]
#[case(
    "version: 1\ncommand: ./driver {socket}\nimages: a",
    "`images` does not go with `command`"
)]
#[case("version: 1\nenv: {A: b}", "`command` is missing")]
#[case("version: 1\nmanifests: token", "each with `apiVersion`")]
#[case("version: 1\nmanifests: missing.yaml", "cannot read")]
#[case("version: 1\nimages: missing.tar", "there is no file missing.tar")]
#[case(
    "version: 1\nsecrets: {a: {env: PLUGFEST_NOT_SET}}",
    "PLUGFEST_NOT_SET is not set"
)]
#[case(
    "version: 1\ncommand: ./driver {socket} {secret.t}",
    "`{secret.t}` stands for nothing here"
)]
#[case(
    "version: 1\npods: {namespace: a, node: {selector: '', container: c, socket: /s}}",
    "a label selector"
)]
#[case("version: 1\nminimumSize: 1GB", "like 64Mi or 1Gi")]
#[case("version: 1\nmostVolumes: 0", "from 1 to")]
#[case("DriverInfo: {Name: d}", "no storage class is given")]
fn a_mistake_is_named(#[case] text: &str, #[case] expected: &str) {
    has(&compiled(text).unwrap_err(), expected);
}

/// With `other.yaml` and a secret's file beside it.
fn compiled_beside(text: &str, other: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("other.yaml"), other).unwrap();
    std::fs::write(folder.path().join("token"), "not-a-real-token").unwrap();
    let compiled = compile("d.yaml", text.as_bytes(), folder.path(), false);
    compiled.map(drop).map_err(|it| it.to_string())
}

const A_CLASS: &str = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: c}\n";
const A_SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n";

#[rstest]
#[case("storageClasses: {parameters: {p: '{secret.t}'}}", "")]
#[case("storageClasses: {parameters: {p: {secret.t}}}", "")]
#[case("storageClasses: {mountOptions: [ro, 'password={secret.t}']}", "")]
#[case("storageClasses: {file: other.yaml}", &format!("{A_CLASS}parameters: {{p: '{{secret.t}}'}}"))]
#[case("storageClasses: {file: other.yaml}", &format!("{A_CLASS}mountOptions: ['{{secret.t}}']"))]
#[case("manifests: other.yaml", &format!("{A_CLASS}parameters: {{p: '{{secret.t}}'}}"))]
#[case(
    "manifests: other.yaml",
    "{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {mountOptions: ['{secret.t}']}}"
)]
#[case(
    "manifests: other.yaml",
    "{apiVersion: v1, kind: Pod, metadata: {name: '{secret.t}'}}"
)]
#[case(
    "manifests: other.yaml",
    "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s}, spec: {template: {metadata: {labels: {l: '{secret.t}'}}}}}"
)]
#[case(
    "manifests: other.yaml",
    "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s}, spec: {volumeClaimTemplates: [{metadata: {annotations: {a: '{secret.t}'}}}]}}"
)]
#[case(
    "command: sh {socket}\ncsiDriver: {tokenRequests: [{audience: '{secret.t}'}]}",
    ""
)]
#[case(
    "pods: {namespace: '{secret.t}', node: {selector: a, container: c, socket: /s}}",
    ""
)]
fn a_secret_is_refused_where_others_could_read_it(#[case] text: &str, #[case] other: &str) {
    let text = format!("version: 1\nsecrets: {{t: {{file: token}}}}\n{text}");
    let said = compiled_beside(&text, other).unwrap_err();
    let refusal = "`{secret.t}` would put a secret into";
    assert!(said.starts_with(refusal), "{said}");
    has(&said, "d.yaml:");
    has(&said, "help: ");
}

#[test]
fn a_secret_may_be_in_the_drivers_own_objects() {
    let text = "version: 1\nsecrets: {t: {file: token}}\nmanifests: other.yaml";
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{args: ['{secret.t}']}]}}";
    let other = format!("{A_SECRET}stringData: {{t: '{{secret.t}}'}}\n---\n{pod}");
    assert_eq!(compiled_beside(text, &other), Ok(()));
}

#[rstest]
#[case("secrets: {password: hunter22}", ":2:11")]
#[case("secrets:\n  token: {value: hunter22}", ":3:11")]
#[case("secrets: hunter22", ":2:10")]
#[case("secrets: {token: {hunter22}}", ":2:19")]
fn a_secret_that_is_written_in_the_file_gets_its_place_and_the_remedy(
    #[case] text: &str,
    #[case] place: &str,
) {
    let said = compiled(&format!("version: 1\n{text}")).unwrap_err();
    assert!(said.contains(&format!("d.yaml{place}\n")), "{said}");
    has(&said, "{env: VARIABLE}");
    assert!(!said.contains("hunter"), "{said}");
}

/// Passwords that YAML, or our reader, takes for more than plain text.
const PASSWORDS: [&str; 22] = [
    "hunter22",
    "'hunter22",
    "\"hunter22\\q\"",
    "*hunter22",
    "&hunter22 *hunter22",
    "!hunter22 x",
    "!x!hunter22 x",
    "!!int hunter22",
    "!!binary hunter22!",
    "!!float hunter22",
    "%hunter22",
    "@hunter22",
    "|hunter22",
    "hunter22: hunter22: x",
    "{hunter22}",
    "[hunter22",
    "'x{hunter22}'",
    "{hunter22, hunter22}",
    "x,hunter22",
    "x\n    hunter22",
    "x\nhunter22",
    "7722e7722",
];

#[rstest]
#[case("@", "")]
#[case("version: @", "")]
#[case("version: 1\ntoken: @", "")]
#[case("version: 1\nsecrets: @", "")]
#[case("version: 1\nsecrets:\n  t: @", "")]
#[case("version: 1\nsecrets: {t: {value: @}}", "")]
#[case("version: 1\nsecrets: {t: {env: @}}", "")]
#[case("version: 1\nsecrets: {t: {file: @}}", "")]
#[case("version: 1\nenv: {A: @}", "")]
#[case("version: 1\ncommand: sh {socket}\nenv: @", "")]
#[case("version: 1\ncommand: sh {socket}\nenv:\n  A: @\n  B: []", "")]
#[case("version: 1\ncommand: sh {socket}\nenv: {A: @, A: b}", "")]
#[case("version: 1\ncommand: sh --password @", "")]
#[case("version: 1\ncommand: TOKEN=@ sh {socket}", "")]
#[case("version: 1\nbackends: {a: {env: {A: @}, ports: none}}", "")]
#[case("version: 1\nstorageClasses: {parameters: {p: @}, modes: blok}", "")]
#[case("DriverInfo: {Name: d, Token: @}", "")]
#[case("version: 1\nmanifests: other.yaml", "stringData:\n  t: @\n  u: [")]
#[case("version: 1\nmanifests: other.yaml", "stringData: {t: @, t: b}")]
#[case(
    "version: 1\nstorageClasses: {file: other.yaml}",
    "stringData:\n  t: @"
)]
fn no_mistake_shows_a_password(#[case] text: &str, #[case] other: &str) {
    for password in PASSWORDS {
        let other = format!("{A_SECRET}{}", other.replace('@', password));
        if let Err(said) = compiled_beside(&text.replace('@', password), &other) {
            let shows_it = said.contains("hunter") || said.contains("7722");
            assert!(!shows_it, "{password}: {said}");
            assert!(said.contains("d.yaml:"), "{password}: {said}");
        }
    }
}

#[test]
fn a_manifest_that_does_not_parse_gets_its_line_and_column() {
    let other = format!("{A_SECRET}stringData:\n  t: pass: word");
    let said = compiled_beside("version: 1\nmanifests: other.yaml", &other).unwrap_err();
    assert!(said.contains("other.yaml:5:10"), "{said}");
}

#[test]
fn a_command_is_split_into_words_and_nothing_is_expanded() {
    let spec = load(r#"true "a b" $HOME ; `id` * ${node} {socket}"#).unwrap();
    let Source::Programs(programs) = spec.source else {
        panic!()
    };
    let words = ["a b", "$HOME", ";", "`id`", "*", "${node}", "{socket}"];
    assert_eq!(programs.node.args, words);
    assert!(load("true '{socket}").unwrap_err().contains("quote"));
    assert!(load(" ").unwrap_err().contains("empty"));
}

#[test]
fn a_value_is_never_read_as_a_placeholder() {
    let values = Values::default().with("a", "{b}").with("b", "é");
    let filled = values.fill("{a}{b} ${b} {{b}} {c} é{");
    assert_eq!(filled, "{b}é ${b} {é} {c} é{");
}

proptest! {
    #[test]
    fn no_damage_to_a_file_causes_a_panic(
        text in prop::sample::select(&[EVERYTHING, DEPLOYED, TEST_DRIVER][..]),
        at in any::<prop::sample::Index>(),
        length in 0..12_usize,
        patch in r#"[\[\]{}:,'"a1 é\n-]{0,4}"#,
    ) {
        let start = at.index(text.len());
        let damaged = [&text[..start], &patch, &text[text.len().min(start + length)..]].concat();
        if let Err(said) = compiled(&damaged) {
            prop_assert!(said.contains("d.yaml"));
        }
    }
}

#[test]
fn an_edited_script_is_another_driver_and_a_log_that_has_grown_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let [script, log] = ["driver.sh", "driver.log"].map(|it| folder.path().join(it));
    let digest = |script_has: &str, log_has: &str| {
        std::fs::write(&script, script_has).unwrap();
        std::fs::write(&log, log_has).unwrap();
        let line = format!("sh -e {} {{socket}} {}", script.display(), log.display());
        load(&line).unwrap().digest().unwrap()
    };
    assert_eq!(digest("one", ""), digest("one", "more"));
    assert_ne!(digest("one", ""), digest("two", ""));
}
