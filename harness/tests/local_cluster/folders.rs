//! What the commands do to a cluster's folder. No cluster runs.

use super::*;

const RELEASED: &str = include_str!("../clusters/local-0.1.0.json");

fn files_in(folder: &Path) -> String {
    let list = duct::cmd!("find", "-mindepth", "1", "-printf", "%P\n").dir(folder);
    list.pipe(duct::cmd!("sort").env("LC_ALL", "C"))
        .read()
        .unwrap()
}

#[rstest]
fn a_folder_that_is_not_a_clusters_is_left_alone(
    #[values("kubeconfig", "in-use.lock", "logs/mine.log")] file: &str,
) {
    let folder = Folder::new();
    let cache = folder.path().join("cache");
    let mine = folder.write(&format!("cache/clusters/dev/{file}"), "mine");
    let before = files_in(&cache);
    run_to_end(&folder, &cache, "cluster up dev").is_one_error(2, "clusters/dev is in the way");
    run_to_end(&folder, &cache, "cluster down dev").is_one_error(2, "there is no cluster `dev`");
    assert_eq!(files_in(&cache), before);
    assert_eq!(fs::read_to_string(mine).unwrap(), "mine");
}

#[rstest]
#[case::newer(&RELEASED.replace(r#""version":1"#, r#""version":99"#), "has version 99")]
#[case::other_fields(r#"{"version":2}"#, "has version 2")]
#[case::cut_short(&RELEASED[..30], "is damaged")]
#[case::empty("", "is damaged")]
#[case::no_id(
    r#"{"version":1,"id":"","provider":"local","nodes":1,"kubernetes":"1.34.3","timers":"fast"}"#,
    "is damaged"
)]
fn a_record_that_cannot_be_used_is_refused_by_name(#[case] record: &str, #[case] says: &str) {
    let folder = Folder::new();
    let cache = folder.path().join("cache");
    folder.write("cache/clusters/dev/cluster.json", record);
    folder.write("cache/clusters/dev/kubeconfig", "");
    folder.write("cache/clusters/other/cluster.json", RELEASED);
    let before = files_in(&cache);
    for args in [
        "cluster down dev",
        "cluster up dev",
        "cluster clean dev",
        "cluster list",
        "run --cluster dev --filter one-disk",
    ] {
        run_to_end(&folder, &cache, args).is_one_error(2, &format!("dev/cluster.json {says}"));
    }
    run_to_end(&folder, &cache, "cluster list").is(2, "other\tlocal");
    assert_eq!(files_in(&cache), before);
}

#[test]
fn a_cluster_of_the_first_release_is_listed_and_goes_without_the_users_files() {
    let folder = Folder::new();
    let cache = folder.path().join("cache");
    let home = cache.join("clusters/old");
    for file in include_str!("../clusters/local-0.1.0.files").lines().rev() {
        if !home.join(file).exists() {
            folder.write(&format!("cache/clusters/old/{file}"), "[]");
        }
    }
    fs::write(home.join("cluster.json"), RELEASED).unwrap();
    for file in ["logs/node-1/mine.log", "kubelet-old.kubeconfig"] {
        fs::write(home.join(file), "mine").unwrap();
    }
    run_to_end(&folder, &cache, "cluster list").is(0, "old\tlocal\t1.34.3\tnodes: 1\tstopped");
    let says = "did not write these: kubelet-old.kubeconfig, logs/node-1/mine.log";
    run_to_end(&folder, &cache, "cluster down old").is(0, says);
    assert_eq!(
        files_in(&cache.join("clusters")),
        "old\nold/kubelet-old.kubeconfig\nold/logs\nold/logs/node-1\nold/logs/node-1/mine.log"
    );
}
