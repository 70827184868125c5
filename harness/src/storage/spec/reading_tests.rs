//! A driver file's spelling, its limits, and files of the first release.

use std::path::Path;

use rstest::rstest;
use serde_json::json;

use super::options::{compile, read};
use super::tests::has;
use super::*;

const LOOKALIKES: [&str; 22] = include!("../../../tests/lookalikes.in");

fn in_a_folder(file: &str, class: &str) -> Result<Spec, String> {
    let folder = tempfile::tempdir().unwrap();
    let head = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: c}\n";
    std::fs::write(folder.path().join("c.yaml"), format!("{head}{class}")).unwrap();
    let compiled = compile("d.yaml", file.as_bytes(), folder.path(), false);
    compiled.map(|it| it.0).map_err(|it| it.to_string())
}

fn programs(spec: &Spec) -> &Programs {
    match &spec.source {
        Source::Programs(programs) => programs,
        other => panic!("{other:?}"),
    }
}

#[test]
fn text_that_looks_like_a_number_arrives_as_it_was_typed() {
    for it in LOOKALIKES {
        let class = format!("{{parameters: {{{it}: {it}}}, mountOptions: [{it}]}}");
        let file = format!(
            "version: 1
name: {it}
command: [sh, '{{socket}}', {it}]
env: {{{it}: {it}}}
storageClasses: [{class}, file: c.yaml]
backends: {{b: {{image: {it}, ports: 0x50, command: [{it}], env: {{A: {it}}}, readyLog: {it}}}}}"
        );
        let stored = format!("parameters: {{{it}: {it}}}\nmountOptions: [{it}]");
        let spec = in_a_folder(&file, &stored).unwrap();
        let (own, backend) = (programs(&spec), &spec.backends["b"]);
        assert_eq!([&own.node.args[1], &own.env[it]], [it; 2]);
        assert_eq!([&backend.image, &backend.command[0]], [it; 2]);
        assert_eq!(backend.env["A"], it);
        assert_eq!(spec.name.as_deref(), Some(it));
        assert_eq!(backend.ready_log.as_deref(), Some(it));
        assert_eq!(backend.ports, [80]);
        let file = format!(
            "StorageClass: {{FromFile: c.yaml}}\nDriverInfo: {{Name: d, RequiredMountOption: {{{it}: }}}}"
        );
        let test_driver = in_a_folder(&file, &stored).unwrap();
        for class in spec.classes.iter().chain(&test_driver.classes) {
            assert_eq!(class.fields["parameters"], json!({it: it}));
            assert_eq!(class.fields["mountOptions"], json!([it]));
        }
    }
}

#[rstest]
#[case("storageClasses: [?]", "{from: cN}", 64)]
#[case("backends: {?}", "bN: {image: i, ports: 1}", 64)]
#[case("backends: {b: {image: i, ports: [?]}}", "N", 256)]
#[case("secrets: {?}", "sN: {file: c.yaml}", 256)]
#[case("manifests: [?]", "c.yaml", 256)]
fn a_list_may_reach_its_limit_but_not_pass_it(
    #[case] list: &str,
    #[case] item: &str,
    #[case] most: usize,
) {
    let read = |count| {
        let items = Vec::from_iter((1..=count).map(|it: usize| item.replace('N', &it.to_string())));
        let list = list.replace('?', &items.join(", "));
        in_a_folder(&format!("version: 1\n{list}"), "")
    };
    read(most).unwrap();
    let message = read(most + 1).unwrap_err();
    has(&message, &format!("the limit of {most} "));
}

fn released(name: &str) -> Spec {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    read(&folder.join(name), false).unwrap().0
}

#[test]
fn a_driver_file_of_the_first_release_keeps_its_meaning() {
    let spec = released("driver.yaml");
    let own = programs(&spec);
    let controller = &own.controller.as_ref().unwrap().args;
    assert_eq!(controller, &["--endpoint", "unix://{socket}", "two words"]);
    assert_eq!(own.node.args, ["{socket}", "--retries", "3"]);
    let env = json!({"API": "{backend.api}", "DEBUG": "true"});
    assert_eq!(json!(own.env), env);
    assert_eq!(
        own.csi_driver,
        json!({"podInfoOnMount": true, "tokenRequests": [{"audience": "a", "expirationSeconds": 600}]})
    );
    let shown = |it: &Class| json!([it.modes, it.fields["parameters"], it.fields["mountOptions"]]);
    let expected = json!([
        [["block"], {"replicas": "2"}, null],
        [["block", "filesystem"], {"pool": "fast", "replicas": "2"}, ["noatime"]],
    ]);
    assert_eq!(Value::from_iter(spec.classes.iter().map(shown)), expected);
    let (size, times) = (spec.minimum_size.as_deref(), spec.timeouts);
    assert_eq!((size, spec.most_volumes), (Some("1073741824"), Some(5)));
    assert_eq!(times.start.unwrap().as_secs(), 120);
    assert_eq!(times.calls.as_secs(), 60);
    assert_eq!(spec.capabilities.block, Some(true));
    assert_eq!(spec.capabilities.rwx, [Mode::Block]);
    assert_eq!(spec.backends["api"].ports, [8080, 9000]);
}

#[test]
fn a_deployed_drivers_file_of_the_first_release_keeps_its_meaning() {
    let Source::Deployed(deployed) = released("deployed.yaml").source else {
        panic!("it has a command");
    };
    assert_eq!(deployed.manifests[0]["allowVolumeExpansion"], true);
    assert!(matches!(&deployed.images[..], [Image::InDocker(it)] if it == "driver:1.10"));
    let pods = deployed.pods.unwrap();
    assert_eq!(pods.namespace, "csi");
    assert_eq!(pods.controller.selector, "app=d");
    assert_eq!(pods.node.socket, Path::new("/csi/csi.sock"));
}
