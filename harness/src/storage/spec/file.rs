//! Reads a driver file. This is a stored format: keys may be added, but none may change.

use std::collections::BTreeMap;
use std::env::VarError;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::named_files::{
    keeps_secrets_private, manifests_in, read_text, without_hooks, yaml_files,
};
use super::{
    Backend, Capabilities, Class, Command, Deployment, Image, KUBECONFIG, Programs, Secrets,
    Source, Spec, Timeouts, pods, template,
};
use crate::document::{self, Fields, Node, Read, parse_quantity, refuse_secrets};
use crate::system::{find_program, is_executable};

const VERSION: &str = "1";
pub(super) const KEYS: [&str; 18] = [
    "version",
    "name",
    "command",
    "env",
    "csiDriver",
    "manifests",
    "images",
    "pods",
    "storageClasses",
    "capabilities",
    "minimumSize",
    "accessMode",
    "mostVolumes",
    "timeouts",
    "secrets",
    "backends",
    "inventory",
    "extraCreateMetadata",
];
const CALLS: [&str; 6] = ["create", "attach", "mount", "unmount", "detach", "delete"];
pub(super) const CLASS: &str = "a StorageClass";
const ON_A_NODE: [&str; 4] = ["socket", "node", "state", KUBECONFIG];

/// `has_a_command` says that the command line will give one.
pub(super) fn read(root: &Node, folder: &Path, has_a_command: bool) -> Read<Spec> {
    let fields = root.versioned(VERSION, &KEYS)?;
    super::limits::check(&fields)?;
    let secrets = fields.maybe("secrets", |it| secrets(it, folder))?;
    let mut spec = Spec {
        name: fields.maybe("name", |it| public(it, CLASS)?.text())?,
        capabilities: (fields.maybe("capabilities", capabilities)?).unwrap_or_default(),
        minimum_size: fields.maybe("minimumSize", size)?,
        access_mode: fields.maybe("accessMode", |it| it.keyword("access mode"))?,
        most_volumes: fields.maybe("mostVolumes", |it| it.number(1..=1_000_000))?,
        timeouts: fields.maybe("timeouts", timeouts)?.unwrap_or_default(),
        secrets: secrets.unwrap_or_default(),
        extra_create_metadata: fields.maybe("extraCreateMetadata", Node::boolean)?,
        ..Default::default()
    };
    let backends = fields.maybe("backends", |backends| {
        let read = |(name, body): &(Node, Node)| Ok((name.name()?, backend(body, &spec)?));
        backends.entries()?.iter().map(read).collect()
    })?;
    spec.backends = backends.unwrap_or_default();
    let classes = list(&fields, "storageClasses").map(|it| class(it, folder, &spec));
    spec.classes = classes.collect::<Read<_>>()?;
    spec.source = match fields.get("command") {
        None if !has_a_command => Source::Deployed(deployment(&fields, folder, &spec)?),
        command => Source::Programs(programs(&fields, command, folder, &spec)?),
    };
    spec.inventory = fields.maybe("inventory", |it| inventory(it, folder, &spec))?;
    Ok(spec)
}

fn inventory(node: &Node, folder: &Path, spec: &Spec) -> Read<Command> {
    let state = matches!(spec.source, Source::Programs(_)).then(|| "state".to_owned());
    let known = [
        Vec::from_iter(state),
        spec.public_names(),
        spec.secret_names(),
    ]
    .concat();
    command(words(node, &known)?, folder, &known, true).map_err(|why| node.mistake(why))
}

fn list<'a>(fields: &Fields<'a>, key: &str) -> std::slice::Iter<'a, Node> {
    fields.get(key).map(Node::items).unwrap_or_default().iter()
}

impl Spec {
    /// What may stand anywhere, even in a storage class, which everyone can read.
    fn public_names(&self) -> Vec<String> {
        let mut names = vec!["namespace".to_owned()];
        names.extend((!self.secrets.values().is_empty()).then(|| "secret".to_owned()));
        for (name, backend) in &self.backends {
            let ports = backend.ports.iter().map(|port| format!(".{port}"));
            let parts = ["", ".host", ".port"].map(str::to_owned);
            names.extend((parts.into_iter().chain(ports)).map(|it| format!("backend.{name}{it}")));
        }
        names
    }

    fn secret_names(&self) -> Vec<String> {
        let keys = self.secrets.values().keys();
        keys.map(|key| format!("secret.{key}")).collect()
    }

    fn names_on_a_node(&self) -> Vec<String> {
        let own = ON_A_NODE.map(str::to_owned).to_vec();
        [own, self.public_names(), self.secret_names()].concat()
    }
}

fn templated(node: &Node, known: &[String]) -> Read<String> {
    let text = node.text().map_err(|it| match node.is_map() {
        true => it.help("put a placeholder in quotes, like \"{node}\""),
        false => it,
    })?;
    template::check(template::names(&text), known).map_err(|why| node.mistake(why))?;
    Ok(text)
}

/// Refuses each secret in it, where it stands.
pub(super) fn public<'a>(node: &'a Node, object: &str) -> Read<&'a Node> {
    let parts: Vec<_> = match &node.value {
        document::Value::List(items) => items.iter().collect(),
        document::Value::Map(entries) => entries.iter().flat_map(|it| [&it.0, &it.1]).collect(),
        _ => Vec::new(),
    };
    (parts.into_iter()).try_for_each(|it| public(it, object).map(drop))?;
    let text = match node.entries() {
        // Without quotes, a placeholder is a mapping.
        Ok([(key, value)]) if value.is_null() => format!("{{{key}}}"),
        _ => node.as_str().unwrap_or_default().to_owned(),
    };
    refuse_secrets(node, &text, object).map(|()| node)
}

fn strings(fields: &Fields, key: &str, known: &[String]) -> Read<BTreeMap<String, String>> {
    let entries = fields.get(key).map(Node::entries).transpose()?;
    let entry = |(key, value): &(Node, Node)| Ok((key.text()?, templated(value, known)?));
    entries.unwrap_or_default().iter().map(entry).collect()
}

/// A list of words, or one line to split.
fn words(node: &Node, known: &[String]) -> Read<Vec<String>> {
    match &node.value {
        document::Value::List(items) => items.iter().map(|it| templated(it, known)).collect(),
        _ => template::split(&templated(node, known)?).map_err(|why| node.mistake(why)),
    }
}

pub(super) fn size(node: &Node) -> Read<String> {
    let size = node.quantity()?;
    let help = "write it as Kubernetes does, like 64Mi or 1Gi";
    (parse_quantity(&size).map(|_| size)).ok_or_else(|| node.expected("a size").help(help))
}

fn capabilities(node: &Node) -> Read<Capabilities> {
    let fields = node.fields(&[
        "block",
        "stage",
        "rwx",
        "multiNode",
        "encryption",
        "expansion",
    ])?;
    let said = |key| fields.maybe(key, Node::boolean);
    let modes = |node: &Node| match node.boolean() {
        Ok(has_them) => Ok(super::modes_if(has_them)),
        Err(_) => (node.set(|it| it.keyword("mode")))
            .map_err(|it| it.help("give true, false or the modes that have it")),
    };
    Ok(Capabilities {
        block: said("block")?,
        stage: said("stage")?,
        rwx: fields.maybe("rwx", modes)?.unwrap_or_default(),
        multi_node: said("multiNode")?,
        expansion: said("expansion")?,
        encryption: fields.flag("encryption", false)?,
    })
}

fn timeouts(node: &Node) -> Read<Timeouts> {
    let fields = node.fields(&[&["start"], &CALLS[..]].concat())?;
    let calls = CALLS.iter().filter_map(|key| fields.get(key));
    Ok(Timeouts {
        start: fields.maybe("start", Node::duration)?,
        calls: calls.map(Node::duration).sum::<Read<Duration>>()?,
    })
}

/// A value may have been written in by mistake, even in the place of a variable or a path.
fn secrets(node: &Node, folder: &Path) -> Read<Secrets> {
    const HELP: &str = "give it as `KEY: {env: VARIABLE}` or `KEY: {file: PATH}`";
    let secret = |(key, body): &(Node, Node)| {
        let name = key.text()?;
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(key.expected("a key of letters, digits, `.`, `_` and `-`"));
        }
        if !body.is_map() {
            return Err(key.mistake("a secret is written in the file").help(HELP));
        }
        let fields = body.fields(&["env", "file"]).map_err(|it| it.help(HELP))?;
        let value = match fields.one_of(&["env", "file"])? {
            ("env", variable) => value_of(variable)?,
            (_, path) => {
                let content = read_text(path, &folder.join(path.text()?), "the secret's file")
                    .map_err(|it| it.help("give its path, relative to the driver file"))?;
                content.trim_end_matches('\n').to_owned()
            }
        };
        match value.is_empty() {
            true => Err(body.mistake(format!("the secret `{name}` is empty"))),
            false => Ok((name, value)),
        }
    };
    let entries = node.entries().map_err(|it| it.help(HELP))?.iter();
    entries.map(secret).collect::<Read<_>>().map(Secrets::new)
}

fn value_of(variable: &Node) -> Read<String> {
    let name = variable.text()?;
    let is_plainly_a_name = name.chars().all(|it| it.is_ascii_uppercase() || it == '_');
    let shown = match is_plainly_a_name {
        true => &name,
        false => "of this name",
    };
    std::env::var(&name).map_err(|error| {
        let cause = match error {
            VarError::NotPresent => format!("the variable {shown} is not set"),
            VarError::NotUnicode(_) => format!("the variable {shown} is not UTF-8"),
        };
        (variable.mistake(cause)).help("`env` takes the name of a variable that has the value")
    })
}

fn backend(node: &Node, spec: &Spec) -> Read<Backend> {
    let keys = ["image", "ports", "command", "env", "privileged", "readyLog"];
    let (fields, known) = (node.fields(&keys)?, spec.secret_names());
    let port = |it: &Node| Ok(it.number(1..=u16::MAX.into())? as u16);
    Ok(Backend {
        image: fields.need("image")?.text()?,
        ports: fields.need("ports")?.set(port)?,
        command: (fields.maybe("command", |it| words(it, &known))?).unwrap_or_default(),
        env: strings(&fields, "env", &known)?,
        privileged: fields.flag("privileged", false)?,
        ready_log: fields.maybe("readyLog", Node::text)?,
    })
}

fn class(node: &Node, folder: &Path, spec: &Spec) -> Read<Class> {
    let fields =
        public(node, CLASS)?.fields(&["modes", "from", "file", "parameters", "mountOptions"])?;
    let mut class = Class {
        from: fields.maybe("from", Node::text)?,
        ..Default::default()
    };
    if let Some(file) = fields.get("file") {
        fields.refuse(&["from"], "file")?;
        class.fields = class_in(file, &folder.join(file.text()?))?;
    }
    if let Some(modes) = fields.get("modes") {
        class.modes = modes.set(|it| it.keyword("mode"))?;
    }
    for (key, value) in strings(&fields, "parameters", &spec.public_names())? {
        class.fields["parameters"][key] = value.into();
    }
    if fields.get("mountOptions").is_some() {
        let options = list(&fields, "mountOptions").map(Node::text);
        class.fields["mountOptions"] = options.collect::<Read<_>>()?;
    }
    Ok(class)
}

pub(super) fn class_in(named_by: &Node, path: &Path) -> Read<Value> {
    let is_sound = |it: &Value| {
        it["kind"] == "StorageClass" && (it["parameters"].is_object() || it["parameters"].is_null())
    };
    let class = manifests_in(named_by, path)?.into_iter().find(is_sound);
    let class =
        class.ok_or_else(|| named_by.mistake(format!("{} has no StorageClass", path.display())))?;
    refuse_secrets(named_by, &class.to_string(), CLASS).map(|()| class)
}

fn programs(fields: &Fields, given: Option<&Node>, folder: &Path, spec: &Spec) -> Read<Programs> {
    fields.refuse(&["manifests", "images", "pods"], "command")?;
    let known = spec.names_on_a_node();
    let env = strings(fields, "env", &known)?;
    let has_socket = env.values().any(|it| names_the_socket(it));
    let read = |node: &Node| {
        command(words(node, &known)?, folder, &known, has_socket).map_err(|why| node.mistake(why))
    };
    let (controller, node) = match given {
        Some(both) if both.is_map() => {
            let both = both.fields(&["controller", "node"])?;
            let controller = read(both.need("controller")?)?;
            (Some(controller), read(both.need("node")?)?)
        }
        Some(one) => (None, read(one)?),
        None => (None, Command::default()),
    };
    let csi_driver = fields.maybe("csiDriver", |it| {
        public(it, "a CSIDriver")?.entries().map(|_| it.to_json())
    })?;
    Ok(Programs {
        controller,
        node,
        env,
        csi_driver: csi_driver.unwrap_or_default(),
    })
}

fn names_the_socket(text: &str) -> bool {
    template::names(text).any(|it| it == "socket")
}

/// For `--csi-command`.
pub(super) fn command_line(line: &str, spec: &Spec) -> Result<Command, String> {
    let has_socket = matches!(&spec.source, Source::Programs(it) if it.env.values().any(|it| names_the_socket(it)));
    let (words, known) = (template::split(line)?, spec.names_on_a_node());
    command(words, Path::new(""), &known, has_socket)
}

fn command(
    words: Vec<String>,
    folder: &Path,
    known: &[String],
    has_socket: bool,
) -> Result<Command, String> {
    let (program, args) = words.split_first().ok_or("the command is empty")?;
    let names = || args.iter().flat_map(|it| template::names(it));
    template::check(names(), known)?;
    if !has_socket && !names().any(|it| it == "socket") {
        return Err("the driver is not told where to listen: put `{socket}` among its arguments, as in `--endpoint unix://{socket}`".to_owned());
    }
    let found = match program.contains('/') {
        true => Some(folder.join(program)).filter(|it| is_executable(it)),
        false => find_program(program),
    };
    let found = found.and_then(|it| std::path::absolute(it).ok());
    let missing = || match program.contains(['=', ' ']) {
        // The rest of such a word may be a password.
        true => "the first word is no program: give each word by itself, and variables in `env`"
            .to_owned(),
        false => format!("there is no program `{program}`: give the path of an executable file"),
    };
    Ok(Command {
        program: found.ok_or_else(missing)?,
        args: args.to_vec(),
    })
}

fn deployment(fields: &Fields, folder: &Path, spec: &Spec) -> Read<Deployment> {
    if let Some(it) = fields.get("env").or(fields.get("csiDriver")) {
        return Err(it.mistake("this is for a driver that plugfest runs, and `command` is missing"));
    }
    let known = [spec.public_names(), spec.secret_names()].concat();
    let mut manifests = Vec::new();
    for item in list(fields, "manifests") {
        for path in yaml_files(item, folder.join(item.text()?))? {
            let found = without_hooks(manifests_in(item, &path)?);
            // Manifests have braces of their own, in scripts for one.
            let all = json!(found).to_string();
            let ours = template::names(&all).filter(|it| template::is_ours(it));
            template::check(ours, &known)
                .map_err(|why| item.mistake(format!("in {}, {why}", path.display())))?;
            (found.iter()).try_for_each(|it| keeps_secrets_private(item, &path, it))?;
            manifests.extend(found);
        }
    }
    let image = |node: &Node| {
        Ok(match (node.text()?, folder.join(node.text()?)) {
            (_, archive) if archive.is_file() => Image::Archive(archive),
            (name, _) if name.ends_with(".tar") => {
                return Err(node.mistake(format!("there is no file {name}")));
            }
            (name, _) => Image::InDocker(name),
        })
    };
    Ok(Deployment {
        images: list(fields, "images").map(image).collect::<Read<_>>()?,
        pods: fields.maybe("pods", |it| {
            pods::read(public(it, "requests for pods")?, &manifests)
        })?,
        manifests,
    })
}
