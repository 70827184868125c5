//! Lets our sidecars read the cluster's own Secrets that a class names for their calls.

use plugfest_agent::sidecars::parameters::SecretUse;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::classes::secret_of;
use super::sidecars::ACCOUNT;
use crate::error::Result;
use crate::objects::{BINDINGS, CLUSTER_ROLES, Object, Run, status_of};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Stands for a part of a Secret's name that comes from the claim or the PV.
const OPEN: &str = "*";

/// `own` is the run's own namespace, whose Secrets they can read already. `claims` is that of the claims.
pub async fn grant_secrets(run: &Run, own: &str, class: &Value, claims: &str) -> Result {
    use SecretUse::{ControllerExpand, ControllerPublish, Provisioner};
    for call in [Provisioner, ControllerPublish, ControllerExpand] {
        if let Some((namespace, name)) = secret_of(class, call, claims, OPEN)
            && namespace != own
            && !namespace.contains(OPEN)
        {
            grant(run, own, &namespace, &name).await?;
        }
    }
    Ok(())
}

/// The binding is in a namespace of the user's, so it is made to go with the run's role.
async fn grant(run: &Run, own: &str, namespace: &str, secret: &str) -> Result {
    let digest = hex::encode(&Sha256::digest(secret)[..6]);
    let name = run.name(&format!("secret-{digest}"));
    let roles = CLUSTER_ROLES.all(&run.client);
    let (mut role, mut binding) = (run.named(&name), run.named(&name));
    // A role cannot name Secrets by a pattern.
    let names = Vec::from_iter((!secret.contains(OPEN)).then_some(secret));
    role["rules"] = json!([
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": names, "verbs": ["get"]},
    ]);
    roles.ensure(&role).await?;
    let role: Object = roles.need(&name).await?;
    binding["metadata"]["ownerReferences"] = json!([
        {"apiVersion": CLUSTER_ROLES.0, "kind": "ClusterRole", "name": name, "uid": role.metadata.uid},
    ]);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": name});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": own, "name": ACCOUNT}]);
    let bindings = BINDINGS.within(&run.client, namespace);
    match bindings.ensure(&binding).await {
        // A scenario may name a Secret that is not there on purpose.
        Err(error) if status_of(&error) == Some(404) => Ok(()),
        bound => bound.map(drop),
    }
}
