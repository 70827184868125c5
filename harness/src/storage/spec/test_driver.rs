//! Reads the `testdriver.yaml` of Kubernetes' external storage tests. Those drop a key that they do
//! not know, so real files have stray ones, which are only warned of here.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::file::{CLASS, class_in, public, size};
use super::{Capabilities, Class, Deployment, Source, Spec, Timeouts};
use crate::document::{Fields, Mistake, Node, Read};
use crate::scenario::AccessMode;

const DEFAULT_SIZE: &str = "5Gi";
const KEYS: &str = "StorageClass SnapshotClass GroupSnapshotClass VolumeAttributesClass InlineVolumes \
    ClientNodeName NodeSelectors Timeouts DriverInfo";
const INFO: &str = "Name InTreePluginName FeatureTag TestTags MaxFileSize SupportedSizeRange \
    SupportedFsType SupportedMountOption RequiredMountOption Capabilities RequiredAccessModes \
    TopologyKeys NumAllowedTopologies StressTestOptions VolumeSnapshotStressTestOptions \
    VolumeModifyStressTestOptions PerformanceTestOptions";
const CAPABILITIES: &str = "persistence block multipods RWX readWriteOncePod topology singleNodeVolume \
    volumeLimits fsGroup volumeMountGroup exec snapshotDataSource pvcDataSource controllerExpansion \
    nodeExpansion offlineExpansion onlineExpansion capacity FSResizeFromSourceNotSupported \
    multiplePVsSameID capReadOnlyMany groupSnapshot seLinuxMount";
/// Between them, these cover a volume's life.
const CALLS: &str = "ClaimProvision PodStart PodDelete PVDelete";
const OTHER_TIMEOUTS: &str = "PodStartShort PodStartSlow ClaimProvisionShort ClaimBound \
    DataSourceProvision PVReclaim PVBound PVCreate PVDeleteSlow SnapshotCreate SnapshotDelete \
    SnapshotControllerMetrics SystemPodsStartup NodeSchedulable SystemDaemonsetStartup NodeNotReady";

fn keys(words: &'static str) -> Vec<&'static str> {
    words.split_whitespace().collect()
}

pub(super) fn is_one(root: &Node) -> bool {
    let is_info = |(key, _): &(Node, Node)| key.to_string().eq_ignore_ascii_case("DriverInfo");
    root.entries().is_ok_and(|it| it.iter().any(is_info))
}

pub(super) fn read(root: &Node, folder: &Path, strays: &mut Vec<Mistake>) -> Read<Spec> {
    let fields = root.known_fields(&keys(KEYS), strays)?;
    let info = (fields.need("DriverInfo")?).known_fields(&keys(INFO), strays)?;
    let mut part = |parent, key, known: &[&'static str]| match Fields::get(parent, key) {
        Some(node) => node.known_fields(known, strays),
        None => Ok(Fields::none(root.at)),
    };
    let sources = ["FromName", "FromExistingClassName", "FromFile"];
    let mut class = class(&part(&fields, "StorageClass", &sources)?, folder)?;
    let timeouts = [keys(CALLS), keys(OTHER_TIMEOUTS)].concat();
    let timeouts = part(&fields, "Timeouts", &timeouts)?;
    let sizes = part(&info, "SupportedSizeRange", &["Min", "Max"])?;
    let said = part(&info, "Capabilities", &keys(CAPABILITIES))?;
    let options = info.maybe("RequiredMountOption", |it| set(public(it, CLASS)?))?;
    if let Some(options) = options.filter(|it| !it.is_empty()) {
        class.fields["mountOptions"] = json!(options);
    }
    let modes = info.maybe("RequiredAccessModes", set)?.unwrap_or_default();
    let needs_rwx = modes.iter().any(|it| it == "ReadWriteMany");
    let calls = keys(CALLS).into_iter().filter_map(|key| timeouts.get(key));
    Ok(Spec {
        source: Source::Deployed(Deployment::default()),
        name: Some(info.need("Name")?.text()?),
        classes: vec![class],
        capabilities: Capabilities {
            encryption: false,
            block: Some(said.flag("block", false)?),
            stage: None,
            rwx: super::modes_if(needs_rwx || said.flag("RWX", false)?),
            multi_node: said.flag("singleNodeVolume", false)?.then_some(false),
            expansion: Some(
                said.flag("controllerExpansion", false)? || said.flag("nodeExpansion", false)?,
            ),
        },
        minimum_size: Some((sizes.maybe("Min", size)?).unwrap_or(DEFAULT_SIZE.to_owned())),
        access_mode: needs_rwx.then_some(AccessMode::ReadWriteMany),
        timeouts: Timeouts {
            start: None,
            calls: calls.map(Node::duration).sum::<Read<Duration>>()?,
        },
        ..Default::default()
    })
}

fn class(fields: &Fields, folder: &Path) -> Read<Class> {
    let mut class = Class::default();
    let is_given = |it: &&Node| it.text().is_ok_and(|it| !it.is_empty());
    let given = |key| fields.get(key).filter(is_given);
    if fields.flag("FromName", false)? {
        return Ok(class);
    }
    match (given("FromExistingClassName"), given("FromFile")) {
        (Some(name), _) => class.from = Some(name.text()?),
        (_, Some(file)) => {
            // It is relative to the root of a repository, which nothing names.
            let (name, folder) = (file.text()?, std::path::absolute(folder.join(".")));
            let folder = folder.unwrap_or_default();
            let mut places = folder.ancestors().chain([Path::new("")]);
            let found = places.find(|it| it.join(&name).is_file());
            class.fields = class_in(file, &found.unwrap_or(&folder).join(name))?;
        }
        _ => {
            let cause = "no storage class is given, so no volume can be provisioned";
            return Err(Mistake::new(fields.at, cause).help(
                "give `StorageClass` with `FromName`, `FromExistingClassName` or `FromFile`",
            ));
        }
    }
    Ok(class)
}

/// Go writes a set as a mapping, and people often as a list.
fn set(node: &Node) -> Read<Vec<String>> {
    match node.entries() {
        Ok(entries) => entries.iter().map(|(key, _)| key.text()).collect(),
        Err(_) => node.items().iter().map(Node::text).collect(),
    }
}
