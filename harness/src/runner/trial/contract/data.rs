//! The data that a `contract` step keeps on its volume, and checks after each call.

use plugfest_agent::protocol::DiskUse;

#[derive(Default)]
pub struct Data {
    /// Where the volume must work.
    pub target: Option<String>,
    /// Nothing if the volume must be new.
    pub last: Option<DiskUse>,
    pub is_harmed: bool,
}

impl Data {
    /// Returns the harm that a use of the volume has shown. There are no more uses after that.
    pub fn note(&mut self, used: Result<DiskUse, String>) -> Option<String> {
        match used.and_then(|it| compare(self.last.as_ref(), it)) {
            Ok(used) => self.last = Some(used),
            Err(harm) => {
                (self.target, self.is_harmed) = (None, true);
                return Some(harm);
            }
        }
        None
    }
}

fn compare(last: Option<&DiskUse>, now: DiskUse) -> Result<DiskUse, String> {
    let Some(last) = last else {
        let is_new = now.sequence == 1;
        return is_new
            .then_some(now)
            .ok_or("it had the data of a deleted volume".into());
    };
    if now.sequence != last.sequence + 1 {
        return Err(format!(
            "it had {} of {} writes",
            now.sequence - 1,
            last.sequence
        ));
    }
    match last
        .left
        .iter()
        .find(|(name, it)| now.found.get(*name) != Some(it))
    {
        Some((name, was)) => Err(match now.found.get(name) {
            Some(is) => format!("its {name} had changed from `{was}` to `{is}`"),
            None => format!("its {name} was gone"),
        }),
        None => Ok(now),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(sequence: u64, found: &str, left: &str) -> DiskUse {
        let size = |it: &str| {
            Some(it)
                .filter(|it| !it.is_empty())
                .map(|it| ("size".into(), it.into()))
        };
        let [found, left] = [found, left].map(|it| size(it).into_iter().collect());
        DiskUse {
            sequence,
            found,
            left,
        }
    }

    #[rstest::rstest]
    #[case(None, used(1, "", "8"), "")]
    #[case(None, used(5, "8", "8"), "it had the data of a deleted volume")]
    #[case(Some(used(4, "7", "8")), used(5, "8", "9"), "")]
    #[case(Some(used(4, "8", "8")), used(1, "8", "8"), "it had 0 of 4 writes")]
    #[case(
        Some(used(4, "8", "8")),
        used(5, "7", "8"),
        "its size had changed from `8` to `7`"
    )]
    #[case(Some(used(4, "8", "8")), used(5, "", "8"), "its size was gone")]
    fn a_use_must_find_what_the_last_one_left(
        #[case] last: Option<DiskUse>,
        #[case] now: DiskUse,
        #[case] harm: &str,
    ) {
        assert_eq!(compare(last.as_ref(), now).err().unwrap_or_default(), harm);
    }
}
