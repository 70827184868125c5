#[cfg(target_arch = "x86_64")]
mod damage;
mod mirror;

use std::sync::LazyLock;

use rstest::rstest;
use serde_json::json;

use self::mirror::Reply::{CutOff, Status, Whole};
use self::mirror::{Mirror, Reply, sha256};
use super::*;

static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(mirror::archive);

fn whole() -> Reply {
    Whole(ARCHIVE.clone())
}

async fn fetch(mirror: &Mirror) -> Result<PathBuf> {
    let package = Package::new("node-1-0.conda", &sha256(&ARCHIVE));
    mirror.cache.program(&package, "bin", "kubelet").await
}

async fn kubelet(mirror: &Mirror, release: &str) -> Result<PathBuf> {
    let release = Kubernetes::Release(release.parse().unwrap());
    mirror.cache.kubernetes_program(&release, "kubelet").await
}

/// Each release has three builds, of which `_1.conda` is the one to take.
fn repodata(releases: &[&str]) -> Reply {
    let mut repodata = json!({ "info": {}, "packages": { "other-1-0.tar.bz2": { "name": 1 } } });
    for (release, name) in (releases.iter()).flat_map(|it| [(it, "node"), (it, "server")]) {
        let builds = [
            ("packages", 1, "tar.bz2"),
            ("packages.conda", 0, "conda"),
            ("packages.conda", 1, "conda"),
        ];
        for (list, number, format) in builds {
            repodata[list][format!("kubernetes-{name}-{release}-h_{number}.{format}")] = json!({
                "name": format!("kubernetes-{name}"), "version": release,
                "build_number": number, "sha256": sha256(&ARCHIVE),
            });
        }
    }
    Whole(zstd::encode_all(repodata.to_string().as_bytes(), 1).unwrap())
}

#[track_caller]
fn unmet(result: Result<PathBuf>) -> String {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Unmet { .. }), "{error:?}");
    error.explain()
}

#[rstest]
#[case(CutOff(ARCHIVE.clone()))]
#[case(Status(503))]
#[case(Status(429))]
#[tokio::test]
async fn a_transient_failure_is_retried(#[case] first: Reply) {
    let mirror = Mirror::new([first, whole()]).await;
    let program = fetch(&mirror).await.unwrap();
    assert_eq!(std::fs::read_to_string(program).unwrap(), "a program");
    assert_eq!(mirror.requests(), 2);
    assert_eq!(mirror.entries(), ["node-1-0"]);
}

#[rstest]
#[case::missing(vec![Status(404), whole()], 1, "client error (404")]
#[case::always_down(vec![Status(503); 9], 4, "server error (503")]
#[case::altered(vec![Whole(b"no archive".to_vec()), whole()], 1, "wrong checksum")]
#[tokio::test]
async fn a_lasting_failure_gives_one_error_and_leaves_nothing(
    #[case] replies: Vec<Reply>,
    #[case] requests: usize,
    #[case] problem: &str,
) {
    let mirror = Mirror::new(replies).await;
    let message = unmet(fetch(&mirror).await);
    assert!(message.contains(problem), "{message}");
    assert!(!message.contains("hunter2"), "{message}");
    assert_eq!((mirror.requests(), mirror.entries()), (requests, vec![]));
}

#[tokio::test]
async fn two_fetches_at_once_download_once() {
    let mirror = Mirror::new([whole()]).await;
    let (first, second) = tokio::try_join!(fetch(&mirror), fetch(&mirror)).unwrap();
    assert_eq!((first, mirror.requests()), (second, 1));
}

#[tokio::test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "releases are for x86_64")]
async fn a_warm_cache_makes_no_request() {
    let mirror = Mirror::new([repodata(&["1.21.2"]), whole()]).await;
    let program = kubelet(&mirror, "1.21.2").await.unwrap();
    assert!(program.ends_with("kubernetes-node-1.21.2-h_1/bin/kubelet"));
    assert_eq!(kubelet(&mirror, "1.21.2").await.unwrap(), program);
    assert_eq!(mirror.requests(), 2);
}

#[tokio::test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "releases are for x86_64")]
async fn the_index_is_fetched_again_only_for_a_release_that_it_lacks() {
    let (old, new) = (repodata(&["1.21.2", "1.22.4"]), repodata(&["1.35.0"]));
    let mirror = Mirror::new([old, whole(), whole(), new, whole()]).await;
    for (release, requests) in [("1.21.2", 2), ("1.22.4", 3), ("1.35.0", 5)] {
        kubelet(&mirror, release).await.unwrap();
        assert_eq!(mirror.requests(), requests);
    }
}

#[tokio::test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "releases are for x86_64")]
async fn an_unknown_release_lists_the_nearest_supported_ones() {
    let releases = ["1.16.3", "1.17.5", "1.20.1", "1.20.3", "1.20.10", "1.32.3"];
    let mirror = Mirror::new([repodata(&releases)]).await;
    let message = unmet(kubelet(&mirror, "1.18.0").await);
    let nearest = "(1.17.5, 1.20.1, 1.20.3, 1.20.10, 1.32.3)";
    assert!(message.contains(nearest), "{message}");
}

#[tokio::test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "releases are for x86_64")]
async fn the_default_release_must_match_its_pin() {
    let mirror = Mirror::new([whole()]).await;
    assert!(unmet(kubelet(&mirror, DEFAULT_RELEASE).await).contains("wrong checksum"));
}

#[tokio::test]
async fn a_program_that_a_users_build_lacks_is_not_downloaded() {
    let mirror = Mirror::new([]).await;
    let (cache, build) = (mirror.cache.clone(), mirror.cache.root().to_owned());
    let build = Kubernetes::Directory(build);
    let found = tokio::spawn(async move { cache.kubernetes_program(&build, "kubelet").await });
    assert!(unmet(found.await.unwrap()).contains("has no program named kubelet"));
    assert_eq!(mirror.requests(), 0);
}

#[rstest]
#[case("1.34.3", "1.34.3")]
#[case("v1.17.0", "1.17.0")]
#[case("1.34", "a full release is needed")]
#[case("1.16.15", "the oldest supported release is 1.17")]
#[case("1.9", "the oldest supported release is 1.17")]
#[case("1.35.0-rc.1", "only final releases")]
#[case("latest", "expected a release")]
fn a_release_is_read_or_refused_with_a_reason(#[case] text: &str, #[case] start: &str) {
    let answer = Kubernetes::parse_release(text).map_or_else(|why| why, |it| it.to_string());
    assert!(answer.starts_with(start), "{answer}");
}

#[rstest]
#[case("Kubernetes v1.17.5\n", Some(17))]
#[case("Kubernetes v1.35.0-alpha.0.12+abc-dirty\n", Some(35))]
#[case("Kubernetes v0.0.0-master+abc\n", None)]
#[case("Kubernetes v0.0.0-master+$Format:%H$\n", None)]
fn a_builds_version_is_what_its_kubelet_says(#[case] printed: &str, #[case] minor: Option<u64>) {
    assert_eq!(kubernetes::read_version(printed).map(|it| it.minor), minor);
}

#[rstest]
#[case("/own", "/xdg", "/own")]
#[case("", "/xdg", "/xdg/plugfest")]
#[case("", "relative", "/home/.cache/plugfest")]
#[case("", "", "/home/.cache/plugfest")]
fn the_most_specific_setting_places_the_cache(
    #[case] own: &str,
    #[case] xdg: &str,
    #[case] root: &str,
) {
    let variable = |name: &str| Some(if name == "PLUGFEST_CACHE" { own } else { xdg }.into());
    let found = locate(variable, Some("/home".into()));
    assert_eq!(found.unwrap(), Path::new(root));
}

#[rstest]
#[case("mirror.example/conda-forge")]
#[case("file:///mirror")]
fn a_mirror_must_be_an_http_address(#[case] address: &str) {
    assert!(matches!(Channel::at(address), Err(Error::Usage(_))));
}
