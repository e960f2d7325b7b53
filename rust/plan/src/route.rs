//! Where an [`Exchange`](crate::Node::Exchange) sends rows among the workers of a cluster.

use everview_expr::{DigestWriter, Expr};

use crate::AggregateCall;

/// Which workers get each row.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Route {
    /// Rows with an identical `key`, which cannot fail, go to one worker.
    By { key: Vec<Expr> },
    /// Like `By`, for the aggregate with these `keys` and `calls` that alone reads it. What travels
    /// is each worker's sums for each group, in the place of the rows.
    Subtotals { keys: Vec<usize>, calls: Vec<AggregateCall> },
    /// Every worker gets every row.
    Everywhere,
    /// The first worker gets them all.
    First { reason: String },
    /// Nothing travels: the first worker has the right rows, and the others drop theirs.
    Once { reason: String },
}

impl Route {
    /// How plans print it, given the `names` of the input's columns.
    pub(crate) fn describe(&self, names: &[String]) -> String {
        match self {
            Self::By { key } => {
                let key: Vec<_> = key.iter().map(|expr| expr.display(names)).collect();
                format!("exchange by {}", key.join(", "))
            }
            Self::Subtotals { keys, .. } if keys.is_empty() => {
                "exchange subtotals to worker 0".to_owned()
            }
            Self::Subtotals { keys, .. } => {
                let keys: Vec<_> = keys.iter().map(|&key| names[key].as_str()).collect();
                format!("exchange subtotals by {}", keys.join(", "))
            }
            Self::Everywhere => "exchange to every worker (broadcast)".to_owned(),
            Self::First { reason } => format!("exchange to worker 0: {reason}"),
            Self::Once { reason } => format!("on worker 0 only: {reason}"),
        }
    }

    pub(crate) fn write_digest(&self, writer: &mut DigestWriter) {
        match self {
            Self::By { key } => _ = writer.text("by").digests(key.iter().map(Expr::digest)),
            Self::Subtotals { keys, calls } => {
                writer.text("subtotals").positions(keys);
                calls.iter().for_each(|call| call.write_digest(writer));
            }
            Self::Everywhere => _ = writer.text("everywhere"),
            Self::First { reason } => _ = writer.text("first").text(reason),
            Self::Once { reason } => _ = writer.text("once").text(reason),
        }
    }
}
