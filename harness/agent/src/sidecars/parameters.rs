//! A storage class's parameters, as external-provisioner reads them.

use k8s_openapi::api::core::v1::SecretReference;
use strum::VariantArray;

use crate::protocol::Strings;

/// Parameters that start so are for the sidecars, not for the driver.
const RESERVED: &str = "csi.storage.k8s.io/";

/// The calls that can have a Secret of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum SecretUse {
    Provisioner,
    ControllerPublish,
    ControllerExpand,
    ControllerModify,
    NodeStage,
    NodePublish,
    NodeExpand,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadClass {
    #[error("the class's {0} secret needs one name and one namespace")]
    SecretReference(SecretUse),
    #[error(
        "the name or the namespace of the class's {0} secret is empty, or has a template that cannot be filled"
    )]
    SecretTemplate(SecretUse),
    #[error("the class gives the filesystem's type twice")]
    TwoFsTypes,
    #[error(
        "the class's parameter {0} has the reserved prefix, and is none that a provisioner knows"
    )]
    UnknownParameter(String),
}

/// What the templates in a Secret's name, and a request's metadata, are filled from.
pub struct Names<'a> {
    pub pv: &'a str,
    pub claim: &'a str,
    pub namespace: &'a str,
    pub annotations: &'a Strings,
}

#[derive(Clone, Default)]
pub struct Parameters(pub Strings);

impl SecretUse {
    pub fn key(self, part: &str) -> String {
        format!("{RESERVED}{self}-secret-{part}")
    }

    /// The key from before the prefix, which only the first four calls have.
    fn deprecated_key(self, part: &str) -> Option<String> {
        use SecretUse::*;
        matches!(
            self,
            Provisioner | ControllerPublish | NodeStage | NodePublish
        )
        .then(|| format!("csi{self:?}SecretN{}", &part[1..]))
    }
}

impl Names<'_> {
    /// Users choose a claim's name and annotations, so those must not choose a namespace.
    fn fill(&self, template: &str, is_a_namespace: bool) -> Option<String> {
        let mut pieces = template.split("${");
        let mut filled = pieces.next()?.to_owned();
        for piece in pieces {
            let (token, rest) = piece.split_once('}')?;
            filled += match token {
                "pv.name" => self.pv,
                "pvc.namespace" => self.namespace,
                _ if is_a_namespace => return None,
                "pvc.name" => self.claim,
                _ => {
                    let key = token.strip_prefix("pvc.annotations['")?;
                    self.annotations.get(key.strip_suffix("']")?)?.as_str()
                }
            };
            filled += rest;
        }
        Some(filled).filter(|it| !it.is_empty())
    }
}

impl Parameters {
    pub fn fs_type(&self) -> Result<Option<&String>, BadClass> {
        let is_it = |key: &str| key.eq_ignore_ascii_case("fstype") || key == fs_type_key();
        let mut given = self.0.iter().filter(|(key, _)| is_it(key));
        match (given.next(), given.next()) {
            (_, Some(_)) => Err(BadClass::TwoFsTypes),
            (only, None) => Ok(only.map(|it| it.1)),
        }
    }

    /// Those that go into `CreateVolume`.
    pub fn for_the_driver(&self) -> Strings {
        let own = self.0.iter().filter(|(key, _)| !key.starts_with(RESERVED));
        own.map(|(key, it)| (key.clone(), it.clone())).collect()
    }

    /// Refuses a misspelt reserved key, whose setting would be lost without a word.
    pub fn check(&self) -> Result<(), BadClass> {
        let of_part = |part| {
            let own = SecretUse::VARIANTS.iter().map(move |it| it.key(part));
            own.chain([default_key(part)])
        };
        let known = of_part("name").chain(of_part("namespace"));
        let known = Vec::from_iter(known.chain([fs_type_key()]));
        let mut keys = self.0.keys();
        let unknown = keys.find(|it| it.starts_with(RESERVED) && !known.contains(it));
        unknown.map_or(Ok(()), |it| Err(BadClass::UnknownParameter(it.clone())))
    }

    /// Whether it names a Secret for these calls, even wrongly.
    pub fn has_a_secret(&self, call: SecretUse) -> bool {
        self.secret_templates(call) != Ok(None)
    }

    pub fn secret(
        &self,
        call: SecretUse,
        names: &Names,
    ) -> Result<Option<SecretReference>, BadClass> {
        let fill = |template, is_a_namespace| {
            let filled = names.fill(template, is_a_namespace);
            filled.map(Some).ok_or(BadClass::SecretTemplate(call))
        };
        let reference = |(name, namespace)| {
            Ok(SecretReference {
                name: fill(name, false)?,
                namespace: fill(namespace, true)?,
            })
        };
        self.secret_templates(call)?.map(reference).transpose()
    }

    /// Of the name and of the namespace.
    fn secret_templates(&self, call: SecretUse) -> Result<Option<(&str, &str)>, BadClass> {
        let values =
            |keys: Vec<String>| Vec::from_iter(keys.iter().filter_map(|it| self.0.get(it)));
        let own = |part| {
            values(
                [call.key(part)]
                    .into_iter()
                    .chain(call.deprecated_key(part))
                    .collect(),
            )
        };
        let mut given = ["name", "namespace"].map(own);
        if given.iter().all(Vec::is_empty) {
            given = ["name", "namespace"].map(|part| values(vec![default_key(part)]));
        }
        match (&given[0][..], &given[1][..]) {
            ([], []) => Ok(None),
            ([name], [namespace]) => Ok(Some((name.as_str(), namespace.as_str()))),
            _ => Err(BadClass::SecretReference(call)),
        }
    }
}

fn fs_type_key() -> String {
    format!("{RESERVED}fstype")
}

fn default_key(part: &str) -> String {
    format!("{RESERVED}secret-{part}")
}

/// What `--extra-create-metadata` adds to the driver's parameters.
pub fn create_metadata(names: &Names) -> Strings {
    let all = [
        ("pvc/name", names.claim),
        ("pvc/namespace", names.namespace),
        ("pv/name", names.pv),
    ];
    all.map(|(key, it)| (format!("{RESERVED}{key}"), it.to_owned()))
        .into()
}
