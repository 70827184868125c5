//! The way to an API server, or to a gate in front of one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::document::{self, Diagnostic};
use crate::error::{Doing, Result};

/// Where an API server is, and the certificate that vouches for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub authority: String,
}

impl Address {
    pub fn kubeconfig(&self, token: &str) -> String {
        format!("{:#}\n", self.config(token))
    }

    fn config(&self, token: &str) -> Value {
        use base64::Engine;
        let authority = base64::engine::general_purpose::STANDARD.encode(&self.authority);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "plugfest", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "plugfest", "user": {"token": token}}],
            "contexts": [{"name": "plugfest", "context": {"cluster": "plugfest", "user": "plugfest"}}],
            "current-context": "plugfest",
        })
    }

    /// The same, with the certificates of the `original` kubeconfig too: no gate asks for one, but a
    /// kubelet that can bootstrap itself does not start without.
    pub fn kubeconfig_like(&self, original: &str, token: &str) -> Result<String> {
        let mut config = self.config(token);
        let original = document::parse_manifests(original)
            .map_err(|it| Diagnostic::without_values("kubeconfig", original, it).to_string())
            .doing("read a component's kubeconfig")?;
        let original = original.into_iter().find(Value::is_object);
        let original = original.unwrap_or_default();
        config["users"][0]["user"] = original["users"][0]["user"].clone();
        config["users"][0]["user"]["token"] = json!(token);
        Ok(format!("{config:#}\n"))
    }
}
