//! Reads the volumes that a scenario declares.

use std::sync::Arc;

use super::reader::{Reader, word};
use super::steps::{disk_name, taken};
use super::{AccessMode, Binding, Feature, Import, Mode, Volume, VolumeKind};
use crate::document::{Fields, Node, Read};

const MOST_VOLUMES: usize = 256;
const DEFAULT_SIZE: &str = "16Mi";
/// A disk needs room for every consumer's region, and for a filesystem around them.
const SMALLEST_SIZE: f64 = (16 << 20) as f64;

pub(super) const VOLUME_KEYS: [&str; 11] = [
    "kind",
    "usePopulator",
    "binding",
    "size",
    "mode",
    "accessMode",
    "parameters",
    "count",
    "sameDiskAs",
    "create",
    "readOnly",
];

pub(super) fn default_volume(mode: Mode, binding: Binding) -> Volume {
    Volume {
        claim: String::new(),
        size: DEFAULT_SIZE.to_owned(),
        mode,
        binding,
        access_mode: AccessMode::ReadWriteOnce,
        parameters: Arc::default(),
        same_disk_as: None,
        state_of: None,
        create: true,
        is_read_only: false,
        import: None,
    }
}

pub(super) fn read_volumes(reader: &mut Reader, volumes: &Node, defaults: &Volume) -> Read<()> {
    let mut aliases = Vec::new();
    for (key, body) in volumes.entries()? {
        let (name, fields) = (disk_name(key)?, body.fields(&VOLUME_KEYS)?);
        let volume = volume(name.clone(), &fields, defaults)?;
        if let Some(origin) = fields.get("sameDiskAs") {
            fields.refuse(&VOLUME_KEYS[..8], "sameDiskAs")?;
            aliases.push((name.clone(), volume.clone(), origin));
        }
        match fields.get("count") {
            Some(count) => add_group(reader, key, count, &volume)?,
            None => add_volume(reader, key, name, volume)?,
        }
    }
    for (name, own, origin) in &aliases {
        let origin_name = reader.volume(origin)?;
        if aliases.iter().any(|(alias, ..)| *alias == origin_name) {
            return Err(origin.mistake("`sameDiskAs` must name a volume with a disk of its own"));
        }
        if reader.volumes[&origin_name].import.is_some() {
            return Err(origin.mistake("`sameDiskAs` cannot name a DataVolume"));
        }
        let alias = Volume {
            claim: name.clone(),
            same_disk_as: Some(origin_name.clone()),
            create: own.create,
            is_read_only: own.is_read_only,
            ..reader.volumes[&origin_name].clone()
        };
        reader.volumes.insert(name.clone(), alias);
    }
    Ok(())
}

fn add_group(reader: &mut Reader, key: &Node, count: &Node, model: &Volume) -> Read<()> {
    let count = if count.to_string().eq_ignore_ascii_case("limit") {
        reader.needs.features.insert(Feature::VolumeLimit);
        reader.volume_limit
    } else {
        let help = format!("or say `limit`; a scenario has at most {MOST_VOLUMES} volumes");
        count.number(1..=MOST_VOLUMES).map_err(|it| it.help(help))?
    };
    if reader.volumes.contains_key(&model.claim) {
        return Err(taken(key));
    }
    let mut names = Vec::new();
    for number in 1..=count {
        let mut member = model.clone();
        member.claim = disk_name(&word(key, &format!("{key}-{number}")))?;
        names.push(member.claim.clone());
        add_volume(reader, key, member.claim.clone(), member)?;
    }
    reader.groups.insert(model.claim.clone(), names);
    Ok(())
}

pub(super) fn add_volume(
    reader: &mut Reader,
    key: &Node,
    name: String,
    volume: Volume,
) -> Read<()> {
    if reader.volumes.contains_key(&name) || reader.groups.contains_key(&name) {
        return Err(taken(&word(key, &name)));
    }
    reader.volumes.insert(name, volume);
    match reader.volumes.len() > MOST_VOLUMES {
        true => Err(key.mistake(format!(
            "the scenario passes the limit of {MOST_VOLUMES} volumes"
        ))),
        false => Ok(()),
    }
}

pub(super) fn volume(claim: String, fields: &Fields, defaults: &Volume) -> Read<Volume> {
    let parameter = |(key, value): &(Node, Node)| Ok((key.text()?, value.text()?));
    let parameters = fields.maybe("parameters", |it| {
        crate::document::refuse_secrets(it, &it.to_string(), "a StorageClass")?;
        it.entries()?.iter().map(parameter).collect()
    })?;
    let size = fields.maybe("size", size)?;
    let mode = fields.maybe("mode", |it| it.keyword("mode"))?;
    let binding = fields.maybe("binding", |it| it.keyword("binding"))?;
    let binding = binding.unwrap_or(defaults.binding);
    let access_mode = fields.maybe("accessMode", |it| it.keyword("access mode"))?;
    Ok(Volume {
        claim,
        size: size.unwrap_or_else(|| defaults.size.clone()),
        mode: mode.unwrap_or(defaults.mode),
        binding,
        import: import(fields, binding)?,
        access_mode: access_mode.unwrap_or(defaults.access_mode),
        parameters: Arc::new(parameters.unwrap_or_default()),
        create: fields.flag("create", true)?,
        is_read_only: fields.flag("readOnly", false)?,
        ..defaults.clone()
    })
}

fn import(fields: &Fields, binding: Binding) -> Read<Option<Import>> {
    if fields.maybe("kind", |it| it.keyword("kind of volume"))? != Some(VolumeKind::DataVolume) {
        return fields
            .refuse(&["usePopulator"], "kind: PersistentVolumeClaim")
            .map(|()| None);
    }
    fields.refuse(&["readOnly"], "kind: DataVolume")?;
    Ok(Some(
        match fields.flag("usePopulator", binding == Binding::Wffc)? {
            true => Import::ByAPopulator,
            false => Import::IntoItsClaim,
        },
    ))
}

fn size(node: &Node) -> Read<String> {
    let size = node.quantity()?;
    match crate::document::parse_quantity(&size) {
        Some(bytes) if bytes as f64 >= SMALLEST_SIZE => Ok(size),
        Some(_) => Err(node.expected(&format!("a size of at least {DEFAULT_SIZE}"))),
        None => Err(node
            .expected("a size")
            .help("write it as Kubernetes does, like 64Mi or 1Gi")),
    }
}
