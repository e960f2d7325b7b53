//! Gives a plan its nodes, one for each subplan that the graph does not have yet.

use std::sync::Arc;

use everview_expr::{Digest, DigestWriter, Error, Field, Result};
use everview_plan::{Node, Plan, column_names};
use foldhash::HashMap;
use recursive::recursive;

use crate::graph::{Graph, Identity, NodeId};
use crate::indexed::Indexed;
use crate::lower::{CallSite, Isolated, lower};
use crate::operator::Operator;
use crate::operators::{
    Aggregate, Call, Fixpoint, Join, Map, OuterJoin, PointRead, Repeat, Scan, Store, TopK, Union,
    Unnest, Values, Window, numbered_fields,
};

/// The node for a canonical `plan`, and the nodes that were added for it, inputs first.
pub(crate) fn instantiate(graph: &mut Graph, plan: &Plan) -> Result<(NodeId, Vec<NodeId>)> {
    let plan = lower(plan);
    let isolated = &Isolated::new(&plan);
    let mut builder = Builder { graph, added: Vec::new(), root: &plan, isolated, names: None };
    let root = builder.node(&isolated.root)?;
    Ok((root, builder.added))
}

/// Names the node that stores the rows of `plan` for joins to probe.
pub(crate) fn stored_digest(plan: &Plan) -> Digest {
    DigestWriter::new("stored").digests([plan.digest()].into_iter()).finish()
}

/// If `plan` only picks columns of a join, that join and those columns: they are one operator.
pub(crate) fn join_beneath_picks(plan: &Plan) -> Option<(&Node, Vec<usize>)> {
    let Node::Map { input, filter, project } = plan.node() else { return None };
    let picks = project.iter().map(|expr| expr.as_column()).collect::<Option<_>>()?;
    (filter.is_empty() && matches!(input.node(), Node::Join { .. }))
        .then_some((input.node(), picks))
}

/// Whether `plan` is a join, or maps that call no function above one.
fn is_join_output(mut plan: &Plan) -> bool {
    loop {
        match plan.node() {
            node @ Node::Map { input, .. } if CallSite::of(node).is_none() => plan = input,
            node => return matches!(node, Node::Join { .. } | Node::OuterJoin { .. }),
        }
    }
}

struct Builder<'a> {
    graph: &'a mut Graph,
    added: Vec<NodeId>,
    root: &'a Plan,
    isolated: &'a Isolated,
    /// The column names of every subplan, worked out when first needed.
    names: Option<HashMap<Digest, Vec<String>>>,
}

impl Builder<'_> {
    #[recursive]
    fn node(&mut self, plan: &Plan) -> Result<NodeId> {
        if let Some(id) = self.graph.subplan(plan.digest()) {
            return Ok(id);
        }
        if let Node::Fixpoint { id, seed, step, distinct } = plan.node() {
            let source = |(name, _): (String, _)| self.graph.named(&name).map(|id| (name, id));
            let sources = plan.sources().into_iter().map(source).collect::<Result<Vec<_>>>()?;
            let inputs = sources.iter().map(|&(_, id)| id).collect();
            let fixpoint = Fixpoint::new(
                *id,
                (seed, step),
                *distinct,
                self.fields_of(plan),
                sources,
                self.graph,
            )?;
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
                Arc::new(Aggregate::new(&self.fields_of(input), keys, calls))
            }
            Node::TopK { input, partition, order, offset, limit } => {
                Arc::new(TopK::new(input.types(), partition, order, *offset, *limit)?)
            }
            Node::Window { input, partition, order, ties, calls } => {
                Arc::new(Window::new(self.fields_of(input), partition, order, ties, calls)?)
            }
            Node::Union { inputs } => Arc::new(Union::new(inputs.len())),
            Node::Unnest { lists, .. } => Arc::new(Unnest { lists: *lists }),
            Node::Repeat { .. } => Arc::new(Repeat),
            Node::Fixpoint { .. } | Node::Previous { .. } => {
                return Err(Error::internal("a recursion's rounds are read outside it"));
            }
        };
        Ok(self.add(plan.digest(), operator, inputs))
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

    /// The columns of `plan`, under the names that messages give them.
    fn fields_of(&mut self, plan: &Plan) -> Vec<Field> {
        let names =
            &self.names.get_or_insert_with(|| column_names(self.root))[&self.isolated.origin(plan)];
        names.iter().zip(plan.types()).map(|(name, ty)| Field::new(name, ty.clone())).collect()
    }
}
