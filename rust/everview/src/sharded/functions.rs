//! Python functions, which run where their rows are: their code on its way there, and their results
//! on the way to and from the log.

use std::sync::Arc;

use everview_circuit::{Callee, Functions, Results};
use everview_expr::{Error, External, Result};
use everview_plan::{Node, Plan};
use everview_store::{Batch, Workers};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Circuit;
use super::circuit::Operators;
use crate::cluster::{Procedures, Sent, SentBatch, Site};

/// A function with its code.
#[derive(Clone, Serialize, Deserialize)]
struct Shipped(Sent<External>, ByteBuf);

impl Shipped {
    fn of(function: &External, known: &Functions) -> Result<Option<Self>> {
        let code = known.code_of(function).map(|code| code.shipped()).transpose();
        let code = code.map_err(|it| it.context(format!("function \"{}\"", function.name)))?;
        Ok(code.map(|code| Self(Sent(function.clone()), code.into())))
    }

    fn revived(&self, site: &Site) -> Result<External> {
        Ok(self.0.0.with_code(site.host.revive(&self.1)?))
    }
}

/// A plan with the code of those of its functions that have any.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ShippedPlan(Sent<Plan>, Vec<Shipped>);

impl ShippedPlan {
    pub fn of(plan: &Plan, known: &Functions) -> Result<Self> {
        let functions = plan.externals();
        let shipped = functions.iter().filter_map(|it| Shipped::of(it, known).transpose());
        Ok(Self(Sent(plan.clone()), shipped.collect::<Result<_>>()?))
    }

    pub fn revived(&self, site: &Site) -> Result<Plan> {
        let revived =
            |it: &Shipped| it.revived(site).map(|it| (it.fingerprint.clone(), Arc::new(it)));
        Ok(self.0.0.with_functions(&self.1.iter().map(revived).collect::<Result<HashMap<_, _>>>()?))
    }
}

/// What the functions of a database are told. Each is explained at its method of [`Functions`].
#[derive(Serialize, Deserialize)]
enum Notice {
    Expect(Sent<Plan>),
    Supply(Shipped),
    Renew(ShippedPlan),
    StartLogging,
    BeginRecovery,
    RecoverLogged(Sent<Callee>, SentBatch),
    EndRecovery(Vec<Operators>),
    MarkLogged(Operators),
}

/// The functions of its database. Each method is explained at that of [`Functions`].
impl Circuit {
    /// Those of this process, which on a cluster has all their code but none of their results.
    pub fn functions(&self) -> &Functions {
        self.here.functions()
    }

    fn tell_workers(&self, notice: impl FnOnce() -> Result<Option<Notice>>) -> Result<()> {
        let Some(cluster) = self.cluster() else { return Ok(()) };
        notice()?.map_or(Ok(()), |notice| cluster.all(take_notice, notice).map(drop))
    }

    pub fn expect(&self, plan: &Plan) -> Result<()> {
        self.functions().expect(plan);
        self.tell_workers(|| Ok(plan.calls_external().then(|| Notice::Expect(Sent(plan.clone())))))
    }

    pub fn supply(&self, function: &External) -> Result<()> {
        self.tell_workers(|| Ok(Shipped::of(function, self.functions())?.map(Notice::Supply)))?;
        self.functions().supply(function);
        Ok(())
    }

    pub fn renew(&self, plan: &Plan) -> Result<()> {
        let shipped = || ShippedPlan::of(plan, self.functions()).map(Notice::Renew);
        self.tell_workers(|| plan.calls_external().then(shipped).transpose())?;
        self.functions().renew(plan);
        Ok(())
    }

    /// Fails if a view of `plan` could give an argument another result than other views do. A
    /// recursion calls its functions on worker 0, and not where each argument's result is kept.
    pub fn require_shared_results(&self, plan: &Plan) -> Result<()> {
        if self.there.is_none() {
            return Ok(());
        }
        let is_recursion = |it: &&Plan| matches!(it.node(), Node::Fixpoint { .. });
        for function in plan.subplans().into_iter().filter(is_recursion).flat_map(Plan::externals) {
            if !function.code().map_or(Ok(true), |code| code.is_deterministic())? {
                let what = "on a cluster, a function that is not deterministic in a recursion";
                return Err(Error::unsupported(what).with_hint(format!(
                    "Call \"{}\" in another view, and read that.",
                    function.name
                )));
            }
        }
        Ok(())
    }

    pub fn start_logging(&self) -> Result<()> {
        self.functions().start_logging();
        self.tell_workers(|| Ok(Some(Notice::StartLogging)))
    }

    pub fn begin_recovery(&self) -> Result<()> {
        match self.there {
            Some(_) => self.tell_workers(|| Ok(Some(Notice::BeginRecovery)))?,
            None => self.functions().begin_recovery(),
        }
        Ok(())
    }

    /// Every worker gets all results, since the number of workers may be another than it was.
    pub fn recover_logged(&self, callee: Callee, rows: Batch, workers: Workers) -> Result<()> {
        match self.there {
            Some(_) => {
                self.tell_workers(|| Ok(Some(Notice::RecoverLogged(Sent(callee), SentBatch(rows)))))
            }
            None => self.functions().recover_logged(&callee, rows, workers),
        }
    }

    /// `all` are the circuits that were recovered.
    pub fn end_recovery<'a>(&self, all: impl Iterator<Item = &'a Self>) -> Result<()> {
        if self.there.is_none() {
            return self.functions().end_recovery(&Vec::from_iter(all.flat_map(Self::results)));
        }
        let slots = all.flat_map(|it| &it.there).map(|shards| shards.slot.clone());
        self.tell_workers(|| Ok(Some(Notice::EndRecovery(slots.collect()))))
    }
}

/// The results that its operators hold.
impl Circuit {
    pub(super) fn results(&self) -> Vec<Arc<Results>> {
        if self.functions().are_called() { self.here.results() } else { Vec::new() }
    }

    /// Where its operators are, if they are on workers and may have results.
    pub(super) fn callers(&self) -> Option<Operators> {
        self.there.as_ref().filter(|shards| shards.calls_functions).map(|it| it.slot.clone())
    }

    /// Those gained since they were [logged](Self::mark_logged), unless they exceed `most_bytes`.
    pub fn unlogged_results(&self, most_bytes: usize) -> Result<Option<Vec<(Callee, Batch)>>> {
        let (Some(cluster), Some(callers)) = (self.cluster(), self.callers()) else {
            return unlogged(&self.results(), most_bytes);
        };
        let all: Option<Vec<_>> =
            cluster.all(unlogged_there, (callers, most_bytes))?.into_iter().collect();
        Ok(all
            .map(|all| all.concat().into_iter().map(|(callee, rows)| (callee.0, rows.0)).collect()))
    }

    /// Notes that all of them are on disk. If that fails they are only logged again.
    pub fn mark_logged(&self) {
        self.results().iter().for_each(|results| results.mark_logged());
        _ = self.tell_workers(|| Ok(self.callers().map(Notice::MarkLogged)));
    }
}

fn unlogged(all: &[Arc<Results>], most_bytes: usize) -> Result<Option<Vec<(Callee, Batch)>>> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    for results in all {
        let Some(rows) = results.unlogged() else { continue };
        for batch in rows.batches(rows.every_column()) {
            let batch = batch?;
            bytes += batch.value_bytes();
            if bytes > most_bytes {
                return Ok(None);
            }
            found.push((results.callee().clone(), batch));
        }
    }
    Ok(Some(found))
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(take_notice).add(unlogged_there);
}

impl Site {
    pub(super) fn functions(&self) -> Result<Functions> {
        Ok(self.get(&Operators::FIRST)?.functions().clone())
    }
}

fn take_notice(site: &Site, notice: Notice) -> Result<()> {
    let functions = site.functions()?;
    let results = |circuit: &Operators| site.get(circuit).map(|circuit| circuit.results());
    match notice {
        Notice::Expect(Sent(plan)) => functions.expect(&plan),
        Notice::Supply(function) => functions.supply(&function.revived(site)?),
        Notice::Renew(plan) => functions.renew(&plan.revived(site)?),
        Notice::StartLogging => functions.start_logging(),
        Notice::BeginRecovery => functions.begin_recovery(),
        Notice::RecoverLogged(Sent(callee), SentBatch(rows)) => {
            functions.recover_logged(&callee, rows, site.workers)?;
        }
        Notice::EndRecovery(all) => {
            functions
                .end_recovery(&all.iter().map(results).collect::<Result<Vec<_>>>()?.concat())?;
        }
        Notice::MarkLogged(circuit) => results(&circuit)?.iter().for_each(|it| it.mark_logged()),
    }
    Ok(())
}

type Unlogged = Vec<(Sent<Callee>, SentBatch)>;

fn unlogged_there(
    site: &Site,
    (circuit, most_bytes): (Operators, usize),
) -> Result<Option<Unlogged>> {
    let found = unlogged(&site.get(&circuit)?.results(), most_bytes)?;
    Ok(found
        .map(|all| all.into_iter().map(|(callee, rows)| (Sent(callee), SentBatch(rows))).collect()))
}
