//! How far a volume has got that a step has resized.

use plugfest_contract::block::BLOCK;

use super::detail::DiskOf;
use super::wanted::{Lack, Seen};
use super::world::{Session, World};

impl World {
    /// Kubernetes says that the volume has the size that was last asked for.
    pub fn is_expanded(&self, volume: &str) -> bool {
        let claim = self.claims.get(self.volumes.claim_of(volume));
        (self.expansions.of(volume))
            .is_none_or(|it| claim.and_then(|it| it.bytes) >= Some(it.bytes))
    }

    /// The guest has the whole of its disk, and the new end has been written.
    pub(super) fn has_grown(&self, name: &str, session: &Session) -> Result<(), Lack> {
        let Some(asked) = self.expansions.of(&session.volume) else {
            return Ok(());
        };
        let end = self
            .expansions
            .ends
            .get(&session.volume)
            .copied()
            .unwrap_or(0);
        let blocks = |bytes| bytes / BLOCK as u64;
        let why = match session.bytes {
            _ if !self.is_expanded(&session.volume) => self.why_not_expanded(&session.volume),
            Some(bytes) if bytes < asked.bytes => format!("the guest sees {bytes}"),
            _ if blocks(end) < blocks(asked.image.unwrap_or(asked.bytes)) => {
                "the guest has not written to its new end".to_owned()
            }
            _ => return Ok(()),
        };
        let (disk, bytes) = (DiskOf::new(name, &session.consumer), asked.bytes);
        Err(Lack::NotExpanded { disk, bytes, why })
    }

    fn why_not_expanded(&self, volume: &str) -> String {
        let name = self.volumes.claim_of(volume);
        let warning = self
            .warnings
            .get(name)
            .map(|it| format!("; claim {name}: {it}"));
        match self.claims.get(name).is_some_and(|it| it.awaits_node) {
            true => "its claim waits for a node to expand it",
            false => "its claim has not been expanded",
        }
        .to_owned()
            + &warning.unwrap_or_default()
    }

    /// What a `resize` waits for. With no consumer, the node's part has to wait for the next.
    pub fn is_resized(&self, volume: &str) -> Seen {
        let claim = self.claims.get(self.volumes.claim_of(volume));
        if self.desired.users(volume).next().is_none() {
            let is_done = self.is_expanded(volume) || claim.is_some_and(|it| it.awaits_node);
            return is_done
                .then_some(())
                .ok_or_else(|| self.why_not_expanded(volume));
        }
        for (consumer, wanted) in &self.desired.consumers {
            for (name, _) in wanted.disks.iter().filter(|it| it.1 == volume) {
                self.disk_is_whole(consumer, name)?;
            }
        }
        Ok(())
    }
}
