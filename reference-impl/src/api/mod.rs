//! The kinds that the reference serves, with KubeVirt's and CDI's field names, phases and reasons.
//!
//! KubeVirt's controller compares parts of an object with its own form of them, which has no
//! `false` and no empty text. So what it may read leaves those out too.

mod conditions;
mod data_volume;
mod instance;
mod migration;
mod spec;
mod virtual_machine;

pub use self::conditions::*;
pub use self::data_volume::*;
pub use self::instance::*;
pub use self::migration::*;
pub use self::spec::*;
pub use self::virtual_machine::*;

pub const GROUP: &str = "reference.plugfest.test";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

macro_rules! kind {
    ($name:ident, $kind:literal, $plural:literal, $spec:ty, $status:ty) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            #[serde(flatten)]
            pub types: Option<kube::core::TypeMeta>,
            pub metadata: kube::core::ObjectMeta,
            #[serde(default)]
            pub spec: $spec,
            #[serde(default)]
            pub status: $status,
        }

        impl k8s_openapi::Resource for $name {
            const API_VERSION: &'static str = "reference.plugfest.test/v1";
            const GROUP: &'static str = super::GROUP;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $name {
            type Ty = kube::core::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
use kind;
