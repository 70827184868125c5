//! The data that a `contract` step keeps on its volume, and checks after each call.

use plugfest_agent::protocol::DiskUse;
use plugfest_core::rule::Rule;

use super::caller::Caller;
use crate::error::Result;
use crate::probe::Request;
use crate::runner::trial::current_step::{Halt, Taken};
use crate::scenario::GrpcCode;
use crate::system::lock;

#[derive(Default)]
pub struct Data {
    /// Where the volume must work.
    target: Option<String>,
    /// Nothing if the volume must be new.
    last: Option<DiskUse>,
    is_harmed: bool,
}

impl Caller<'_> {
    /// `rule` is that of the call which has just put the volume there. The disk stays open, as a guest's does.
    pub async fn use_at(&self, rule: Rule, target: &str) -> Taken {
        self.stop_using().await?;
        lock(&self.data).target = Some(target.to_owned());
        self.check_data(rule, GrpcCode::Ok).await?;
        self.unless_harmed()?;
        Ok(self.probe().run([Request::HoldOpen(target.into())]).await?)
    }

    /// Before a call that takes the volume from its target.
    pub async fn stop_using(&self) -> Taken {
        let target = lock(&self.data).target.take();
        self.probe()
            .run(target.map(|it| Request::LetGo(it.into())))
            .await?;
        self.unless_harmed()
    }

    pub fn expect_a_new_volume(&self) {
        lock(&self.data).last = None;
    }

    /// The later rules would be blamed for the same harm.
    fn unless_harmed(&self) -> Taken {
        match lock(&self.data).is_harmed {
            true => Err(Halt::Unmet),
            false => Ok(()),
        }
    }

    pub async fn check_data(&self, rule: Rule, code: GrpcCode) -> Result {
        let Some(path) = lock(&self.data).target.clone() else {
            return Ok(());
        };
        let (path, identity) = (path.into(), self.name("data"));
        let used: Result<DiskUse, String> = self
            .probe()
            .ask(Request::UseDisk { path, identity })
            .await?;
        let mut data = lock(&self.data);
        match used.and_then(|it| compare(data.last.as_ref(), it)) {
            Ok(used) => data.last = Some(used),
            Err(harm) => {
                (data.target, data.is_harmed) = (None, true);
                let flaw = format!("when it had answered {code} and the volume was used, {harm}");
                self.record_flaw(rule, code, flaw);
            }
        }
        Ok(())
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
