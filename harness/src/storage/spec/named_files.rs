//! The files that a driver file names: secrets, classes and manifests.

use std::fmt::Display;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Header;
use crate::document::{self, Diagnostic, Node, Read, refuse_secrets};

pub(super) fn read_text(named_by: &Node, path: &Path, shown: impl Display) -> Read<String> {
    const LARGEST: u64 = 16 << 20;
    let read = || {
        let mut bytes = Vec::new();
        (document::open(path)?.take(LARGEST)).read_to_end(&mut bytes)?;
        match str::from_utf8(&bytes) {
            _ if bytes.len() as u64 == LARGEST => Err("it passes the limit of 16 MiB"),
            // A secret may have any character in it.
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
            Err(_) => document::to_text(&bytes),
        }
        .map_err(std::io::Error::other)
    };
    read().map_err(|error| named_by.mistake(format!("cannot read {shown}: {error}")))
}

/// A secret may be in the driver's own objects, but in none that volumes are made from, and in no name.
pub(super) fn keeps_secrets_private(named_by: &Node, path: &Path, manifest: &Value) -> Read<()> {
    let header = header(named_by, path, manifest)?;
    let (version, kind, metadata) = (header.api_version, header.kind, header.metadata);
    let is_public = kind.starts_with("PersistentVolume") || version.contains("storage.k8s.io/");
    let (part, what) = match is_public {
        true => (manifest.clone(), format!("a {kind}")),
        false => (
            json!([metadata.name, metadata.namespace, public_parts(manifest)]),
            format!("the name, the labels or a claim of a {kind}"),
        ),
    };
    let what = format!("{what} of {}", path.display());
    refuse_secrets(named_by, &part.to_string(), &what)
}

/// Labels and templates of claims, at any depth.
fn public_parts(value: &Value) -> Vec<&Value> {
    let is_public = |key: &str| key == "labels" || key.starts_with("volumeClaimTemplate");
    match value {
        Value::Array(items) => items.iter().flat_map(public_parts).collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(key, it)| match is_public(key) && !it.is_string() {
                true => vec![it],
                false => public_parts(it),
            })
            .collect(),
        _ => Vec::new(),
    }
}

pub(super) fn yaml_files(named_by: &Node, path: PathBuf) -> Read<Vec<PathBuf>> {
    let Ok(entries) = path.read_dir() else {
        return Ok(vec![path]);
    };
    let is_yaml = |it: &PathBuf| {
        let extension = it.extension().unwrap_or_default();
        ["yaml", "yml", "json"]
            .map(|it| extension.eq_ignore_ascii_case(it))
            .contains(&true)
    };
    let mut files = Vec::from_iter(entries.flatten().map(|it| it.path()).filter(is_yaml));
    files.sort();
    let path = path.display();
    match files.is_empty() {
        true => Err(named_by.mistake(format!("{path} holds no .yaml, .yml or .json file"))),
        false => Ok(files),
    }
}

pub(super) fn manifests_in(named_by: &Node, path: &Path) -> Read<Vec<Value>> {
    let content = read_text(named_by, path, path.display())?;
    let documents = document::parse_manifests(&content).map_err(|it| {
        Diagnostic::without_values(&path.to_string_lossy(), &content, it).named_at(named_by.at)
    })?;
    let unwrap = |mut it: Value| match it["items"].as_array_mut() {
        Some(items) => std::mem::take(items),
        None => vec![it],
    };
    let is_list = |it: &Value| it["kind"].as_str().is_some_and(|it| it.ends_with("List"));
    let objects = (documents.into_iter().filter(Value::is_object))
        .flat_map(|it| if is_list(&it) { unwrap(it) } else { vec![it] });
    let objects: Vec<_> = objects.collect();
    header(named_by, path, objects.first().unwrap_or(&Value::Null))?;
    (objects.iter()).try_for_each(|it| header(named_by, path, it).map(drop))?;
    Ok(objects)
}

/// `helm template` prints a chart's hooks and tests too. Helm keeps none of their pods and Jobs
/// running, but the other objects of an install hook stay, and the driver may need them.
pub(super) fn without_hooks(mut manifests: Vec<Value>) -> Vec<Value> {
    manifests.retain(|it| {
        let Some(hooks) = it["metadata"]["annotations"]["helm.sh/hook"].as_str() else {
            return true;
        };
        let policy = it["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str();
        let stays = !policy.is_some_and(|it| it.contains("hook-succeeded"));
        let runs = it["kind"] == "Job" || it["kind"] == "Pod";
        stays && !runs && hooks.split(',').any(|it| it.trim().ends_with("-install"))
    });
    manifests
}

fn header(named_by: &Node, path: &Path, manifest: &Value) -> Read<Header> {
    let is_whole = |it: &Header| {
        !([&it.api_version, &it.kind, &it.metadata.name].iter()).any(|it| it.is_empty())
    };
    let header = Header::deserialize(manifest).ok().filter(is_whole);
    header.ok_or_else(|| {
        let expected = "expected objects, each with `apiVersion`, `kind` and `metadata.name`";
        let mistake = named_by.mistake(format!("in {}: {expected}", path.display()));
        mistake.help("render Helm charts and kustomizations first")
    })
}
