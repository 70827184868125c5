//! A named cluster, from `cluster up` to `cluster down`.

use super::*;

/// It goes even if the test fails.
struct Named<'a>(&'a Folder, &'a Path);

impl Drop for Named<'_> {
    fn drop(&mut self) {
        run_to_end(self.0, self.1, "cluster down mine");
    }
}

#[test]
#[ignore = "needs root"]
fn a_named_cluster_is_private_outlives_killed_runs_and_goes_when_it_is_told_to() {
    let folder = Folder::new();
    let cache = cache_in(&folder);
    let plugfest = |args: &str| run_to_end(&folder, &cache, args);
    folder.write("cache/clusters/newer/cluster.json", r#"{"version":2}"#);
    let _named = Named(&folder, &cache);
    let script = r#"umask 0 && exec "$0" cluster up mine --nodes 1"#;
    let up = duct::cmd!("sh", "-c", script, PLUGFEST).env("PLUGFEST_CACHE", &cache);
    let up = Ended::from(folder.around(up).run().unwrap());
    up.is(0, "/mine/kubeconfig")
        .is(0, "newer/cluster.json has version 2");
    fs::remove_file(cache.join("clusters/newer/cluster.json")).unwrap();
    let home = cache.join("clusters/mine");
    let kubeconfig = up.printed.lines().last().unwrap();
    let mark = mark_of(&home);
    plugfest("cluster up mine").is_one_error(2, "cluster mine exists");
    duct::cmd!("cp", "-a", &home, cache.join("clusters/copy"))
        .run()
        .unwrap();
    plugfest("cluster down copy").is(0, "");
    plugfest("cluster list").is(0, "mine\tlocal\t1.34.3\tnodes: 1\trunning");
    plugfest("run --cluster mine --filter move-to-another")
        .is(3, "it needs 2 nodes, and the cluster has 1");

    folder.write("s/hold.yaml", HOLDS_A_DISK);
    folder.write("driver.yaml", &vendor_file("/tmp/state"));
    let hold = || {
        let _ = fs::remove_dir_all(folder.path().join("plugfest-out"));
        let run = start(&folder, &cache, "run s --cluster mine --driver driver.yaml");
        eventually(|| holds_its_disk(&folder) || run.try_wait().unwrap().is_some());
        run
    };
    let live = hold();
    let refusals = ["cluster down mine", "cluster clean mine"].map(plugfest);
    end(live, Signal::KILL);
    for refusal in refusals {
        refusal.is_one_error(3, "cluster mine is in use by a live run");
    }
    plugfest("cluster clean mine").is_one_error(3, "only its driver vendor.example can delete");
    end(hold(), Signal::KILL).is(-1, "removing what the killed run");
    assert!(holds_its_disk(&folder));
    let clean = command("cluster clean --context plugfest --driver driver.yaml");
    let clean = (clean.env("KUBECONFIG", kubeconfig)).env("HTTPS_PROXY", "http://127.0.0.1:0");
    Ended::from(folder.around(clean).run().unwrap()).is(0, "removed what run");
    folder.write(
        "idle.yaml",
        "version: 1\ndescription: d\nmodes: [block]\nsteps: [hold: {as: g, csi: CreateVolume}]\n",
    );
    plugfest("run --cluster mine idle.yaml --out idle").is(3, "gate `g` never fired");
    plugfest("cluster clean mine").is(0, "nothing was left");

    let open_to_others = duct::cmd!("find", &home, "-perm", "/077").read().unwrap();
    assert_eq!(open_to_others, "");
    for file in ["image.tar", "builds/mine"] {
        fs::write(home.join(file), "mine").unwrap();
    }
    plugfest("cluster down mine").is(0, "did not write these: builds/mine, image.tar");
    let left = duct::cmd!("find", &home, "-type", "f", "-printf", "%s ");
    assert_eq!(traces_of(&mark), "");
    assert_eq!(left.read().unwrap(), "4 4 ");
}
