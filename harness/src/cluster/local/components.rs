//! The command lines and configuration of Kubernetes' programs, for every release from 1.17 on.

use plugfest_fixtures::files::{self, fill};
use rustix::process::{Resource, getrlimit};

use super::credentials::kubeconfig_of;
use super::layout::{FOLDER, PROGRAMS, in_folder, node_name};
use super::network;
use crate::cluster::components::fast_restarts;
use crate::cluster::record::Timers;
use crate::probe::{Program, Request};
use crate::scenario::{Component, NodeNumber, Process};
use crate::system::{ADMIN_PATH, cores};

const SETTINGS: &str = "/var/lib/plugfest-settings";
/// The default is under `/usr`, which is the machine's own.
const VOLUME_PLUGINS: &str = "/var/lib/volume-plugins";

pub struct Components {
    pub release: semver::Version,
    pub timers: Timers,
}

impl Components {
    pub fn etcd(&self) -> Request {
        let usual = "--data-dir=/var/lib/etcd --logger=zap --log-level=warn";
        let timers = self.fast("--heartbeat-interval=10 --election-timeout=50");
        spawn("etcd", &[usual, timers])
    }

    pub fn api_server(&self) -> Request {
        let (address, port, services) = (network::address(1), network::API_PORT, network::SERVICES);
        spawn(
            "kube-apiserver",
            &[
                &format!(
                    "--advertise-address={address} --secure-port={port} --service-cluster-ip-range={services}"
                ),
                "--etcd-servers=http://127.0.0.1:2379 --cert-dir=/var/lib/kube-apiserver",
                // A lease that outlives a crash would hold up the restart.
                "--endpoint-reconciler-type=master-count",
                "--authorization-mode=Node,RBAC --allow-privileged --enable-aggregator-routing",
                &format!("--token-auth-file={FOLDER}/tokens.csv --client-ca-file={FOLDER}/ca.crt"),
                &format!(
                    "--tls-cert-file={FOLDER}/server.crt --tls-private-key-file={FOLDER}/server.key"
                ),
                &format!(
                    "--service-account-key-file={FOLDER}/accounts.pub --service-account-signing-key-file={FOLDER}/accounts.key"
                ),
                "--service-account-issuer=https://kubernetes.default.svc --kubelet-preferred-address-types=InternalIP",
                &format!(
                    "--kubelet-client-certificate={FOLDER}/kubelet-client.crt --kubelet-client-key={FOLDER}/kubelet-client.key"
                ),
                &format!(
                    "--proxy-client-cert-file={FOLDER}/aggregator.crt --proxy-client-key-file={FOLDER}/aggregator.key"
                ),
                &format!(
                    "--requestheader-client-ca-file={FOLDER}/ca.crt --requestheader-allowed-names=aggregator"
                ),
                "--requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group",
                "--requestheader-extra-headers-prefix=X-Remote-Extra-",
                self.before(20, "--insecure-port=0"),
                self.since(20, "--enable-priority-and-fairness=false"),
                self.before(18, "--feature-gates=BlockVolume=true,CSIBlockVolume=true"),
            ],
        )
    }

    pub fn controller_manager(&self) -> Request {
        spawn("kube-controller-manager", &[
            &self.common(Component::ControllerManager),
            &format!("--root-ca-file={FOLDER}/ca.crt --service-account-private-key-file={FOLDER}/accounts.key"),
            &format!("--flex-volume-plugin-dir={VOLUME_PLUGINS}"),
            // A kubelet that a scenario keeps down must not make its node unhealthy, even on a slow machine.
            self.fast("--pvclaimbinder-sync-period=1s --kube-api-qps=500 --kube-api-burst=1000 --node-monitor-grace-period=10m"),
            self.before(20, "--port=0"),
        ])
    }

    pub fn scheduler(&self) -> Request {
        let common = self.common(Component::Scheduler);
        spawn("kube-scheduler", &[&common, self.before(23, "--port=0")])
    }

    fn common(&self, component: Component) -> String {
        let kubeconfig = in_folder(kubeconfig_of(Process { component, node: 1 }));
        format!("--kubeconfig={kubeconfig} --leader-elect=false --secure-port=0")
    }

    pub fn containerd(&self) -> Request {
        spawn(
            "containerd",
            &[&format!(
                "--config={SETTINGS}/containerd.toml --log-level=warn"
            )],
        )
    }

    pub fn set_up_containerd(&self, node: NodeNumber, image: &str) -> [Request; 3] {
        let config = format!("{SETTINGS}/containerd.toml");
        let networks = format!("{SETTINGS}/networks");
        let network = fill(files::POD_NETWORK, &[("SUBNET", &network::pods_of(node))]);
        let values = [
            ("IMAGE", image),
            ("PROGRAMS", PROGRAMS),
            ("NETWORKS", &networks),
        ];
        [
            write(&format!("{networks}/10-pods.conflist"), network),
            write(&config, fill(files::CONTAINERD, &values)),
            self.containerd(),
        ]
    }

    pub fn kubelet(&self, node: NodeNumber) -> [Request; 2] {
        const MOST_OPEN_FILES: u64 = 1 << 16;
        let limit = getrlimit(Resource::Nofile).maximum;
        let open_files = limit.unwrap_or(u64::MAX).min(MOST_OPEN_FILES);
        let (open_files, dns) = (open_files.to_string(), network::address(1).to_string());
        let values = [
            ("OPEN_FILES", &*open_files),
            ("KEYS", FOLDER),
            ("DNS", &dns),
        ];
        let mut config = fill(files::KUBELET, &values) + self.fast(files::FAST_KUBELET);
        config += self.fast(fast_restarts(&self.release.to_string()));
        let component = Component::Kubelet;
        let kubeconfig = in_folder(kubeconfig_of(Process { component, node }));
        let (name, address) = (node_name(node), network::address(node));
        let flags = [
            &format!("--config={SETTINGS}/kubelet.yaml --kubeconfig={kubeconfig}"),
            &format!("--volume-plugin-dir={VOLUME_PLUGINS}"),
            &format!("--hostname-override={name} --node-ip={address}"),
            // Before 1.23, an empty value in the file means the machine's, which may be a link into /run.
            "--resolv-conf=",
            "--container-runtime-endpoint=unix:///run/containerd/containerd.sock",
            self.before(24, "--container-runtime=remote"),
        ];
        let mut kubelet = program("kubelet", &flags);
        if self.release.minor < 20 {
            // A status update times out after one period, and kubelet then closes its connections.
            // An old HTTP/2 client can go on using a closed one for ever.
            kubelet.env.insert("DISABLE_HTTP2".into(), "1".into());
        }
        let config = write(&format!("{SETTINGS}/kubelet.yaml"), config);
        [config, Request::Spawn(kubelet)]
    }

    fn before<'a>(&self, minor: u64, flags: &'a str) -> &'a str {
        only_if(self.release.minor < minor, flags)
    }

    fn since<'a>(&self, minor: u64, flags: &'a str) -> &'a str {
        only_if(self.release.minor >= minor, flags)
    }

    fn fast<'a>(&self, settings: &'a str) -> &'a str {
        only_if(self.timers == Timers::Fast, settings)
    }
}

fn only_if(is_so: bool, text: &str) -> &str {
    if is_so { text } else { "" }
}

fn spawn(name: &str, flags: &[&str]) -> Request {
    Request::Spawn(program(name, flags))
}

/// No path inside a node has a space in it.
fn program(name: &str, flags: &[&str]) -> Program {
    let mut argv = vec![format!("{PROGRAMS}/{name}")];
    argv.extend(flags.join(" ").split_whitespace().map(str::to_owned));
    // With heaps this small, Go's collector would take a good part of the machine.
    let path = format!("{PROGRAMS}:{ADMIN_PATH}");
    let mut env = vec![("PATH", path), ("GOGC", "300".to_owned())];
    // Waking idle threads costs a fifth of a run's processor time. The two programs whose races
    // are under test keep all of theirs.
    if !["kubelet", "kube-controller-manager"].contains(&name) {
        env.push(("GOMAXPROCS", cores().div_ceil(2).to_string()));
    }
    Program {
        name: name.to_owned(),
        argv,
        env: (env.into_iter().map(|(key, value)| (key.to_owned(), value))).collect(),
        lasting: true,
    }
}

fn write(path: &str, content: String) -> Request {
    let path = path.into();
    Request::Write { path, content }
}
