//! Nothing of the caller's reaches a cluster.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

const SECRET: &str = "only-for-the-driver";
/// Nothing listens on port 0.
const CALLER: &str = r#"
    umask 077; ulimit -Sn 64; ulimit -Sf 20000
    export TMPDIR=/missing LC_ALL=tr_TR.UTF-8 TZ=Pacific/Chatham KUBECONFIG=/missing XDG_RUNTIME_DIR=/missing
    export HTTPS_PROXY='not a URL' https_proxy=http://127.0.0.1:0 HTTP_PROXY=http://127.0.0.1:0 ALL_PROXY=socks5://127.0.0.1:0
    export ETCD_NAME=other GOMAXPROCS=1 GODEBUG=http2client=0 KUBERNETES_SERVICE_HOST=127.0.0.1 CNI_ARGS=bad NOTIFY_SOCKET=/missing
    mkdir gone && cd gone && rmdir ../gone
    exec env --ignore-signal=CHLD,USR1,QUIT --block-signal=TERM,USR2 "$0" "$@""#;
/// It refuses to start unless it has what it is promised, and no more.
const DRIVER: &str = r#"#!/bin/bash
set -ex
[ "$(umask) $(ulimit -f) $TMPDIR$TZ$HTTP_PROXY$TOKEN" = "0022 unlimited only-for-the-driver" ]
[ "$(ulimit -n)" -ge 1024 ]
# glibc starts a program with its own two signals ignored.
[ "$(grep -cE '^Sig(Blk:\s0+|Ign:\s0+(180000000)?)$' /proc/self/status)" = 2 ]
exec "$@"
"#;

/// The command line of each process that has `text` in its variables or arguments.
fn processes_with(text: &str) -> Vec<String> {
    let has_it = |process: PathBuf| {
        let read = |file| Some(String::from_utf8_lossy(&fs::read(process.join(file)).ok()?).into());
        let (arguments, variables): (String, String) = (read("cmdline")?, read("environ")?);
        (arguments.contains(text) || variables.contains(text)).then(|| arguments.replace('\0', " "))
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes.filter_map(|it| has_it(it.path())).collect()
}

#[test]
#[ignore = "needs root"]
fn a_correct_driver_passes_whatever_the_caller_has_and_only_it_gets_its_secret() {
    let folder = Folder::new();
    let name = [&b"a:b,c 'd\" \\e\xff\xc3\xa9/"[..], &[b'x'; 200]].concat();
    let cache = cache_at(&folder, OsStr::from_bytes(&name).as_ref());
    // The nodes have a /tmp of their own, where they would not find this executable.
    let shared = tempfile::tempdir_in("/var/tmp").unwrap();
    fs::copy(PLUGFEST, shared.path().join("vendor")).unwrap();
    folder.write("driver", DRIVER);
    let command = format!("./driver {}/vendor", shared.path().display());
    let driver = vendor_file("{state}").replace(PLUGFEST, &command)
        + "env: {TOKEN: '{secret.token}'}\nsecrets: {token: {env: MY_TOKEN}}\n";
    let driver = folder.write("driver.yaml", &driver);
    let scenario = "version: 1\ndescription: d\nbindings: [immediate]\nvolumes: {a: {}}\nsteps: [plug: a, unplug: a]\n";
    let scenario = folder.write("s/one.yaml", scenario);
    let out = folder.path().join("out");
    let run = duct::cmd!(
        "bash", "-c", CALLER, PLUGFEST, "run", scenario, "--driver", driver, "--out", &out
    );
    let run = run.env("PLUGFEST_CACHE", &cache).env("MY_TOKEN", SECRET);
    let run = folder.around(run).start().unwrap();
    let mut holders = std::collections::BTreeSet::new();
    while run.try_wait().unwrap().is_none() {
        holders.extend(processes_with(SECRET));
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    Ended::from(run.into_output().unwrap()).is(0, "2 passed");
    assert!(holders.iter().any(|it| it.contains("internal driver")));
    holders.retain(|it| !it.contains("internal driver") && !it.contains("mkfs"));
    let ours = ["keeper", "internal node", "internal probe"];
    holders.retain(|it| (ours.iter().chain(&["kube", "containerd"])).any(|name| it.contains(name)));
    assert_eq!(holders, [].into());
    assert_eq!(out.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
