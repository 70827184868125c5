//! A local cluster that is set up as other people's are, and used as an existing one.
#![expect(clippy::unwrap_used, reason = "a test may panic")]

mod common;

use std::path::{Path, PathBuf};

use common::{Ended, Folder, PLUGFEST, command};

const RESTRICTED: &str = "# YAML\n{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: PodSecurity, \
    configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {enforce: restricted}}}]}";
/// What a wrapper does on a node before it starts each program, and the flags that it adds.
const WRAPPERS: [(&str, &str, &str); 4] = [
    (
        "kube-apiserver",
        "echo \"$POLICY\" > /tmp/admission",
        "--admission-control-config-file=/tmp/admission",
    ),
    ("kube-controller-manager", ":", ""),
    ("kube-scheduler", ":", ""),
    (
        "kubelet",
        "mkdir -p /var/lib/plugfest && mount -t tmpfs -o noexec tmpfs /var/lib/plugfest",
        "--root-dir=/var/lib/k0s/kubelet --max-pods=6",
    ),
];

struct Cluster {
    folder: Folder,
    name: String,
    kubeconfig: String,
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.folder.plugfest(&format!("cluster down {}", self.name));
    }
}

fn cached(cache: &Path, program: &str) -> PathBuf {
    let packages = cache.read_dir().unwrap().map(|it| it.unwrap().path());
    let mut own = packages.filter(|it| it.to_str().unwrap().contains("-1.34.3-"));
    own.find_map(|it| Some(it.join("bin").join(program)).filter(|it| it.exists()))
        .unwrap()
}

impl Cluster {
    fn up() -> Self {
        let (folder, name) = (Folder::new(), format!("theirs-{}", std::process::id()));
        let last_line = |ended: Ended| ended.is(0, "/").printed.lines().last().unwrap().to_owned();
        let cache = last_line(folder.plugfest("fetch"));
        for (program, first, flags) in WRAPPERS {
            let real = cached(cache.as_ref(), program).display().to_string();
            let script = format!(
                "#!/bin/sh\nPOLICY='{RESTRICTED}'\n[ \"$1\" = --version ] || {{ {first}; }}\nexec {real} \"$@\" {flags}\n"
            );
            folder.write(&format!("programs/{program}"), &script);
        }
        let up = folder.plugfest(&format!(
            "cluster up {name} --nodes 1 --kubernetes-dir programs"
        ));
        Self {
            kubeconfig: last_line(up),
            folder,
            name,
        }
    }

    fn run(&self, args: &str) -> Ended {
        let run = command(&format!("run --cluster existing --context plugfest {args}"));
        self.folder.run(run.env("KUBECONFIG", &self.kubeconfig))
    }
}

#[test]
#[ignore = "needs root"]
fn restricted_pods_few_pods_noexec_and_another_kubelet_folder_do_not_count_against_a_driver() {
    let cluster = Cluster::up();
    // The nodes do not see this folder, so the script has to be copied to them.
    cluster.folder.write(
        "driver",
        &format!("#!/bin/sh\nexec {PLUGFEST} internal driver \"$@\"\n"),
    );
    let file = "version: 1\ncommand: ./driver --socket {socket} --node {node} --state-dir {state}";
    cluster.folder.write("driver.yaml", file);
    let trials = "--filter ::one-disk:: --filter contract::in-use::block";
    let ended = cluster.run(&format!("--driver driver.yaml --jobs 8 {trials}"));
    ended.is(0, ": 5 passed");

    let pods = (1..=6).map(|it| format!("pod: {{name: p{it}, volumes: a}}"));
    let head =
        "version: 1\ndescription: d\nmodes: [block]\nbindings: [immediate]\nvolumes: {a: {}}";
    let steps = Vec::from_iter(pods).join(", ");
    cluster
        .folder
        .write("many.yaml", &format!("{head}\nsteps: [{steps}]"));
    cluster.run("many.yaml").is(3, "has run out of pods");
}
