//! Begins and ends the time in which a `contract` step's volume must work.

use plugfest_core::rule::Rule;

use super::caller::Caller;
use crate::probe::Request;
use crate::runner::trial::current_step::Taken;
use crate::scenario::GrpcCode;
use crate::system::lock;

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
            true => Err(self.step.impossible("the volume no longer works")),
            false => Ok(()),
        }
    }
}
