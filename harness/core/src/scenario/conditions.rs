//! Reads points, objects and conditions.

use strum::VariantArray;

use super::reader::{Reader, known, word};
use super::{Code, Component, Condition, CsiMethod, Feature, GrpcCode, Object, Point, Test};
use crate::document::{Fields, Node, Read};

pub(super) const POINT_KEYS: [&str; 10] = [
    "csi",
    "api",
    "scheduling",
    "terminating",
    "transfer",
    "importing",
    "volume",
    "node",
    "resource",
    "from",
];
pub(super) const MOST_HITS: usize = 1_000_000;

const RESOURCES: [&str; 27] = [
    "configmaps",
    "controllerrevisions",
    "csinodes",
    "datavolumes",
    "events",
    "leases",
    "nodes",
    "nodes/status",
    "persistentvolumeclaims",
    "persistentvolumeclaims/status",
    "persistentvolumes",
    "persistentvolumes/status",
    "pods",
    "pods/binding",
    "pods/status",
    "storageclasses",
    "virtualmachineinstancemigrations",
    "virtualmachineinstancemigrations/status",
    "virtualmachineinstances",
    "virtualmachineinstances/addvolume",
    "virtualmachineinstances/removevolume",
    "virtualmachineinstances/status",
    "virtualmachines",
    "virtualmachines/status",
    "volumeattachments",
    "volumeattachments/status",
    "serviceaccounts/token",
];

impl Reader {
    pub fn point(&mut self, fields: &Fields) -> Read<Point> {
        let (kind, value) = fields.one_of(&POINT_KEYS[..6])?;
        match kind {
            "csi" => {
                fields.refuse(&["resource", "from"], kind)?;
                let method = value.keyword("CSI method")?;
                match method {
                    CsiMethod::CreateVolume | CsiMethod::DeleteVolume => {
                        fields.refuse(&["node"], method.into())?;
                    }
                    CsiMethod::ControllerPublishVolume | CsiMethod::ControllerUnpublishVolume => {
                        self.needs.features.insert(Feature::Attach);
                    }
                    CsiMethod::NodeStageVolume | CsiMethod::NodeUnstageVolume => {
                        self.needs.features.insert(Feature::Stage);
                    }
                    CsiMethod::NodePublishVolume | CsiMethod::NodeUnpublishVolume => {}
                    CsiMethod::ControllerExpandVolume => {
                        fields.refuse(&["node"], method.into())?;
                        self.needs.features.insert(Feature::Expansion);
                    }
                    CsiMethod::NodeExpandVolume => {
                        self.needs.features.insert(Feature::Expansion);
                    }
                }
                Ok(Point::Csi {
                    method,
                    volume: fields.maybe("volume", |volume| self.volume(volume))?,
                    node: fields.maybe("node", |node| self.node_number(node))?,
                })
            }
            "api" => {
                fields.refuse(&["volume"], kind)?;
                let caller = fields.need("from")?;
                let from = self.process(caller, fields)?;
                if let Component::ApiServer
                | Component::CsiController
                | Component::CsiNode
                | Component::Node
                | Component::Backend = from.component
                {
                    return Err(caller.mistake(format!("`{caller}` has no API gate")));
                }
                if from.component == Component::Resizer {
                    self.needs.features.insert(Feature::Expansion);
                }
                let resource =
                    RESOURCES[fields.need("resource")?.choice("resource", &RESOURCES)?];
                Ok(Point::api(value.keyword("verb")?, resource, from))
            }
            _ => {
                fields.refuse(&POINT_KEYS[6..], kind)?;
                let pods = ["attachment-pod", "launcher-pod"];
                Ok(match kind {
                    "transfer" => Point::Transfer(self.vm(value)?),
                    "importing" => Point::Importing(self.data_volume(value)?),
                    "scheduling" if value.choice("kind of pod", &pods)? == 0 => Point::Scheduling,
                    "scheduling" => Point::SchedulingLauncher,
                    _ => value
                        .choice("kind of pod", &pods[..1])
                        .map(|_| Point::Terminating)?,
                })
            }
        }
    }

    pub fn object(&mut self, node: &Node) -> Read<Object> {
        let text = node.text()?;
        let Some((kind, name)) = text.split_once('/') else {
            let mistake = node.mistake(format!("expected an object, found `{text}`"));
            return Err(mistake.help("write its kind and its name, like `claim/a`"));
        };
        let part = |text| word(node, text);
        let kinds = [
            "node",
            "vm",
            "pod",
            "claim",
            "pv",
            "attachment",
            "attachmentPod",
            "launcherPod",
            "serviceaccount",
            "virtualMachine",
            "migration",
            "dataVolume",
        ];
        // The nearest spelling, `pv`, is another object.
        if kind.eq_ignore_ascii_case("pvc") {
            let mistake = node.mistake(format!("unknown kind of object `{kind}`"));
            return Err(mistake.help("did you mean `claim`?"));
        }
        let name = part(name);
        Ok(match kinds[part(kind).choice("kind of object", &kinds)?] {
            "node" => Object::Node(self.node_number(&name)?),
            "vm" => Object::Vm(self.vm(&name)?),
            "virtualMachine" => {
                let vm = self.vm(&name)?;
                self.must_be_a_virtual_machine(&vm, node)?;
                Object::VirtualMachine(vm)
            }
            "migration" => Object::Migration(self.migration(&name)?),
            "dataVolume" => Object::DataVolume(self.data_volume(&name)?),
            "pod" => Object::Pod(self.pod(&name)?),
            "attachmentPod" => Object::AttachmentPodOf(self.vm(&name)?),
            "launcherPod" => Object::LauncherPodOf(self.vm(&name)?),
            "claim" => Object::Claim(self.volume(&name)?),
            "pv" => Object::Pv(self.volume(&name)?),
            "attachment" => {
                self.needs.features.insert(Feature::Attach);
                Object::Attachment(self.volume(&name)?)
            }
            _ => name
                .choice("service account", &["default"])
                .map(|_| Object::DefaultServiceAccount)?,
        })
    }

    pub fn condition(&mut self, step: &Node, fields: &Fields) -> Read<Condition> {
        let (kind, value) = match fields.get("volume") {
            // Here `vm` only says whose volume is meant.
            Some(volume) => ("volume", volume),
            None => fields.one_of(&CONDITION_KEYS[..8])?,
        };
        for flag in ["detached", "deleted"] {
            if kind == "volume" && fields.get(flag).is_some() {
                fields.refuse(&["phase", "vm"], flag)?;
            }
        }
        let own_keys: &[&str] = match kind {
            "gate" | "call" => &["hits"],
            "volume" => &["phase", "vm", "detached", "deleted"],
            "vm" => &["phase", "node"],
            "pod" | "migration" => &["phase"],
            "object" => &["path", "equals", "exists"],
            _ => &[],
        };
        let mut others = CONDITION_KEYS.to_vec();
        others.retain(|key| *key != kind && !own_keys.contains(key));
        fields.refuse(&others, kind)?;
        let hits = fields.maybe("hits", |hits| hits.number(1..=MOST_HITS))?;
        let hits = hits.unwrap_or(1);
        Ok(match kind {
            "gate" => Condition::Gate {
                name: known(value, "gate", &self.desired.gates)?,
                hits,
            },
            "call" => Condition::Call {
                point: self.point(&value.fields(&POINT_KEYS)?)?,
                hits,
            },
            "volume" => match fields.one_of(&["phase", "detached", "deleted"])? {
                ("phase", phase) => {
                    let (vm, disk) = self.plugged_disk(value, fields)?;
                    let phase = phase.keyword("volume phase")?;
                    Condition::Volume { vm, disk, phase }
                }
                (key, flag) if !flag.boolean()? => {
                    let help = "to wait for a disk, use `phase: Ready`";
                    return Err(flag.mistake(format!("`{key}` can only be true")).help(help));
                }
                ("detached", _) => Condition::Detached(self.volume(value)?),
                _ => Condition::Deleted(self.volume(value)?),
            },
            "vm" => match (self.vm(value)?, fields.one_of(&["phase", "node"])?) {
                (vm, ("phase", phase)) => Condition::Vm(vm, phase.keyword("VM phase")?),
                (vm, (_, node)) => Condition::VmOn(vm, self.node_number(node)?),
            },
            "migration" => Condition::Migration(
                self.migration(value)?,
                fields.need("phase")?.keyword("migration phase")?,
            ),
            "pod" => Condition::Pod(
                self.pod(value)?,
                fields.need("phase")?.keyword("pod phase")?,
            ),
            "event" => Condition::Event(value.text()?),
            _ => {
                self.needs_api(step)?;
                let (object, path) = (self.object(value)?, pointer(fields.need("path")?)?);
                let test = match fields.one_of(&["equals", "exists"])? {
                    ("equals", expected) => Test::Equals(expected.to_json_at(&path)),
                    (_, exists) => Test::Exists(exists.boolean()?),
                };
                let test = test.into();
                Condition::Object { object, path, test }
            }
        })
    }
}

/// The first eight say which kind of condition it is.
pub(super) const CONDITION_KEYS: [&str; 16] = [
    "gate",
    "call",
    "volume",
    "vm",
    "pod",
    "event",
    "object",
    "migration",
    "hits",
    "phase",
    "node",
    "detached",
    "deleted",
    "path",
    "equals",
    "exists",
];

fn pointer(node: &Node) -> Read<String> {
    match node.text()? {
        path if path.is_empty() || path.starts_with('/') => Ok(path),
        path => {
            let meant = path.trim_start_matches('.').replace('.', "/");
            let mistake = node.mistake("a path is a JSON Pointer, which starts with `/`");
            Err(mistake.help(format!("did you mean `/{meant}`?")))
        }
    }
}

/// The kind of error that a call at this point can be answered with.
pub(super) fn code(node: &Node, point: &Point) -> Read<Code> {
    match point {
        Point::Csi { .. } => {
            // The first is `Ok`, which is no error.
            let errors = &GrpcCode::VARIANTS[1..];
            let names: Vec<&str> = errors.iter().map(Into::into).collect();
            Ok(Code::Grpc(errors[node.choice("gRPC error", &names)?]))
        }
        _ => (node.number(400..=599))
            .map(|status| Code::Http(status as u16))
            .map_err(|it| it.help("this gate answers with an HTTP status")),
    }
}
