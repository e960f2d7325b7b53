//! Gives a plan its nodes, one for each subplan that the graph does not have yet.

use std::sync::Arc;

use everview_expr::{Digest, DigestWriter, Error, Field, Result};
use everview_plan::{ColumnNames, Node, Plan, Route};
use recursive::recursive;

use crate::graph::{Graph, Identity, NodeId};
use crate::lower::{CallSite, recursion_body};
use crate::operator::Operator;
use crate::operators::{
    Aggregate, Call, Exchange, FirstWorker, Fixpoint, Join, Map, OuterJoin, PointRead, Repeat,
    Scan, Store, TopK, Union, Unnest, Values, Window, numbered_fields,
};
use crate::physical::{Physical, Sharding};
use crate::probe::Indexed;
use crate::shard::gathered_sources;

/// The node for a canonical `plan`, and the nodes that were added for it, inputs first.
pub(crate) fn instantiate(
    graph: &mut Graph,
    plan: &Plan,
    sharding: Option<Sharding>,
) -> Result<(NodeId, Vec<NodeId>)> {
    instantiate_within(&ColumnNames::default(), graph, plan, sharding)
}

/// The same within recursions, given what messages call the columns of their `rounds`.
pub(crate) fn instantiate_within(
    rounds: &ColumnNames,
    graph: &mut Graph,
    plan: &Plan,
    sharding: Option<Sharding>,
) -> Result<(NodeId, Vec<NodeId>)> {
    let physical = &Physical::new(plan, sharding);
    let is_first_worker = sharding.is_none_or(|sharding| sharding.survey.rank == 0);
    let mut builder =
        Builder { graph, added: Vec::new(), physical, is_first_worker, rounds, names: None };
    let root = builder.node(&physical.isolated.root)?;
    Ok((root, builder.added))
}

/// Names the node that stores the rows of `plan` for joins to probe.
pub(crate) fn stored_digest(plan: &Plan) -> Digest {
    DigestWriter::new("stored").digests([plan.digest()].into_iter()).finish()
}

/// Names the node that stores the rows of `plan` under their own names, for a recursion.
pub(crate) fn gathered_digest(plan: &Plan) -> Digest {
    DigestWriter::new("gathered").digests([plan.digest()].into_iter()).finish()
}

/// The recursion that `plan` is, or keeps to the first worker: they are one operator.
pub(crate) fn recursion_of(plan: &Plan) -> Option<&Plan> {
    let recursion = match plan.node() {
        Node::Exchange { input, route: Route::Once { .. } } => input,
        _ => plan,
    };
    matches!(recursion.node(), Node::Fixpoint { .. }).then_some(recursion)
}

/// If `plan` only picks columns of a join, that join and those columns: they are one operator.
pub(crate) fn join_beneath_picks(plan: &Plan) -> Option<(&Node, Vec<usize>)> {
    let Node::Map { input, filter, project } = plan.node() else { return None };
    let picks = project.iter().map(|expr| expr.as_column()).collect::<Option<_>>()?;
    (filter.is_empty() && matches!(input.node(), Node::Join { .. }))
        .then_some((input.node(), picks))
}

/// Whether `plan` is a join, or exchanges and maps that call no function above one.
fn is_join_output(mut plan: &Plan) -> bool {
    loop {
        match plan.node() {
            node @ Node::Map { input, .. } if CallSite::of(node).is_none() => plan = input,
            Node::Exchange { input, .. } => plan = input,
            node => return matches!(node, Node::Join { .. } | Node::OuterJoin { .. }),
        }
    }
}

struct Builder<'a> {
    graph: &'a mut Graph,
    added: Vec<NodeId>,
    physical: &'a Physical,
    /// False only on the other workers of a cluster.
    is_first_worker: bool,
    rounds: &'a ColumnNames,
    /// The column names of every subplan, worked out when first needed.
    names: Option<ColumnNames>,
}

impl Builder<'_> {
    #[recursive]
    fn node(&mut self, plan: &Plan) -> Result<NodeId> {
        if let Some(id) = self.graph.subplan(plan.digest()) {
            return Ok(id);
        }
        if let Some(recursion) = recursion_of(plan)
            && let Node::Fixpoint { id, seed, step, distinct } = recursion.node()
        {
            let sources = self.sources(recursion, recursion.digest() != plan.digest())?;
            let inputs = sources.iter().map(|&(_, id)| id).collect();
            let types = || plan.types().to_vec();
            let [seed, step] = match self.is_first_worker {
                true => [seed.clone(), step.clone()],
                false => [
                    Plan::new(Node::Values { types: types(), rows: Vec::new() }),
                    Plan::new(Node::Previous { id: *id, types: types() }),
                ],
            };
            let body = recursion_body(*id, &seed, &step, *distinct)?;
            let mut rounds = self.rounds.clone();
            let names = self.fields_of(plan).into_iter().map(|field| field.name);
            rounds.insert(body.previous.digest(), names.chain(["round".into()]).collect());
            let fixpoint = Fixpoint::new(body, &rounds, sources, self.graph)?;
            return Ok(self.add(plan.digest(), Arc::new(fixpoint), inputs));
        }
        if let (Node::Map { input, .. }, Some(site)) = (plan.node(), CallSite::of(plan.node())) {
            // A join keeps no rows, so editing a function or what follows it would run it again.
            let rows =
                if is_join_output(input) { self.indexed(input)?.0 } else { self.node(input)? };
            let call = Call::new(self.fields_of(input), site, &self.graph.functions)?;
            return Ok(self.add(plan.digest(), Arc::new(call), vec![rows]));
        }
        let (node, picks) =
            join_beneath_picks(plan).unwrap_or((plan.node(), (0..plan.width()).collect()));
        let mut inputs = Vec::new();
        let mut sides = Vec::new();
        for input in node.inputs() {
            if matches!(node, Node::Join { .. } | Node::OuterJoin { .. }) {
                let (changes, side) = self.indexed(input)?;
                inputs.push(changes);
                sides.push(side);
            } else {
                inputs.push(self.node(input)?);
            }
        }
        let operator: Arc<dyn Operator> = match node {
            Node::Scan { name, columns } => {
                inputs.push(self.graph.named(name)?);
                Arc::new(Scan::new(inputs[0], columns))
            }
            Node::Values { types, rows } => Arc::new(Values::new(types, rows)),
            Node::Map { input, filter, project } => {
                let point_read = match input.node() {
                    Node::Scan { name, columns } => {
                        let indexes = self.graph.indexes_on(name);
                        PointRead::new(self.graph.named(name)?, columns, filter, indexes)
                    }
                    _ => None,
                };
                let can_fail = filter.iter().chain(project).any(|expr| expr.can_fail());
                let fields = if can_fail { self.fields_of(input) } else { Vec::new() };
                Arc::new(Map::new(fields, filter, project, point_read))
            }
            Node::Join { on, .. } => Arc::new(Join::new(sides, on, picks)?),
            Node::OuterJoin { kind, on, .. } => Arc::new(OuterJoin::new(*kind, sides, on)?),
            Node::Aggregate { input, keys, calls } => {
                let aggregate = Aggregate::new(&self.fields_of(input), keys, calls);
                Arc::new(match input.node() {
                    Node::Exchange { route: Route::Subtotals { .. }, .. } => {
                        aggregate.reading_subtotals()
                    }
                    _ => aggregate,
                })
            }
            Node::TopK { input, partition, order, offset, limit } => {
                Arc::new(TopK::new(input.types(), partition, order, *offset, *limit)?)
            }
            Node::Window { input, partition, order, ties, calls } => {
                Arc::new(Window::new(self.fields_of(input), partition, order, ties, calls)?)
            }
            Node::Union { inputs } => Arc::new(Union::new(inputs.len())),
            Node::Unnest { lists, .. } => Arc::new(Unnest { lists: *lists }),
            Node::Exchange { input, route } => match route {
                Route::By { key } => Arc::new(Exchange::new(input.types(), Some(key.clone()))),
                Route::First { .. } => Arc::new(Exchange::new(input.types(), Some(Vec::new()))),
                Route::Everywhere => Arc::new(Exchange::new(input.types(), None)),
                Route::Subtotals { keys, calls } => {
                    let aggregate = Aggregate::new(&numbered_fields(input.types()), keys, calls);
                    Arc::new(Exchange::of_subtotals(aggregate))
                }
                Route::Once { .. } => Arc::new(FirstWorker { is_this_one: self.is_first_worker }),
            },
            Node::Repeat { .. } => Arc::new(Repeat),
            Node::Fixpoint { .. } | Node::Previous { .. } => {
                return Err(Error::internal("a recursion's rounds are read outside it"));
            }
        };
        Ok(self.add(plan.digest(), operator, inputs))
    }

    /// The tables and views that `recursion` reads, or if they `are_gathered` their copies.
    fn sources(&mut self, recursion: &Plan, are_gathered: bool) -> Result<Vec<(String, NodeId)>> {
        let mut sources = Vec::new();
        for ((name, fields), gathered) in
            recursion.sources().into_iter().zip(gathered_sources(recursion))
        {
            let digest = gathered_digest(&gathered);
            let rows = match self.graph.subplan(digest) {
                _ if !are_gathered => self.graph.named(&name)?,
                Some(store) => store,
                None => {
                    let rows = self.node(&gathered)?;
                    self.add(digest, Arc::new(Store::new(fields)), vec![rows])
                }
            };
            sources.push((name, rows));
        }
        Ok(sources)
    }

    /// The node that gives the changes of a join's input, and the way to find its rows.
    fn indexed(&mut self, plan: &Plan) -> Result<(NodeId, Indexed)> {
        let changes = self.node(plan)?;
        let (source, filter, project) = match plan.node() {
            Node::Map { input, filter, project } => (input, filter.clone(), project.clone()),
            _ => (plan, Vec::new(), plan.columns()),
        };
        if let Node::Scan { name, columns } = source.node() {
            return Ok((changes, Indexed::new(self.graph.named(name)?, columns, filter, project)));
        }
        let fields = numbered_fields(plan.types());
        let store = match self.graph.subplan(stored_digest(plan)) {
            Some(store) => store,
            None => {
                self.add(stored_digest(plan), Arc::new(Store::new(fields.clone())), vec![changes])
            }
        };
        Ok((store, Indexed::new(store, &fields, Vec::new(), plan.columns())))
    }

    fn add(&mut self, digest: Digest, operator: Arc<dyn Operator>, inputs: Vec<NodeId>) -> NodeId {
        let id = self.graph.add(Identity::Subplan(digest), operator, inputs);
        self.added.push(id);
        id
    }

    /// The columns of `plan`, under the names that messages give them. No state may have these
    /// names, since they depend on which view needed the operator first.
    fn fields_of(&mut self, plan: &Plan) -> Vec<Field> {
        let names = self.names.get_or_insert_with(|| self.physical.column_names(self.rounds));
        let names = &names[&self.physical.isolated.origin(plan)];
        names.iter().zip(plan.types()).map(|(name, ty)| Field::new(name, ty.clone())).collect()
    }
}
