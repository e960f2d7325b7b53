//! A join's conditions, sorted into classes of equal columns, inequalities and the rest.
//!
//! Columns are numbered across all inputs, side by side.

use everview_expr::{Comparison, Expr, Op, Type};

use crate::probe::Indexed;

/// Columns that must all be identical.
pub(crate) struct Class {
    pub columns: Vec<usize>,
    /// False if any of the equalities that make the class is `=`.
    pub nulls_match: bool,
}

/// A condition that is checked on joined rows.
pub(crate) struct Residual {
    pub condition: Expr,
    pub inputs: Vec<usize>,
}

/// That one column is less than another, or perhaps equal.
pub(crate) struct Inequality {
    pub lesser: usize,
    pub greater: usize,
    pub strict: bool,
    /// Whether it holds if either is NULL.
    pub nulls_pass: bool,
}

/// The comparison in `a < b` or its kin, or in `coalesce(a < b, true)`, and whether it is the latter.
pub(crate) fn order_comparison(condition: &Expr) -> Option<(Comparison, &Expr, &Expr, bool)> {
    use Comparison::{Gt, GtEq, Lt, LtEq};
    let (compared, nulls_pass) = match (condition.op(), condition.args()) {
        (Op::Coalesce, [compared, otherwise]) if *otherwise == Expr::boolean(true) => {
            (compared, true)
        }
        _ => (condition, false),
    };
    match (compared.op(), compared.args()) {
        (Op::Compare(comparison @ (Lt | LtEq | Gt | GtEq)), [a, b]) => {
            Some((*comparison, a, b, nulls_pass))
        }
        _ => None,
    }
}

impl Inequality {
    pub fn of(condition: &Expr) -> Option<Self> {
        let (comparison, a, b, nulls_pass) = order_comparison(condition)?;
        let (lesser, greater) =
            if matches!(comparison, Comparison::Lt | Comparison::LtEq) { (a, b) } else { (b, a) };
        let strict = matches!(comparison, Comparison::Lt | Comparison::Gt);
        Some(Self {
            lesser: lesser.as_column()?,
            greater: greater.as_column()?,
            strict,
            nulls_pass,
        })
    }
}

pub(crate) struct Conditions {
    /// The columns that the join gives.
    pub output: Vec<usize>,
    /// The residuals that an ordered index can enforce, each with its position.
    pub inequalities: Vec<(usize, Inequality)>,
    pub classes: Vec<Class>,
    pub residuals: Vec<Residual>,
    /// The first column of each input, then the number of columns.
    pub starts: Vec<usize>,
    pub types: Vec<Type>,
    /// For each input, the classes that it has a column in, with that column.
    pub memberships: Vec<Vec<(usize, usize)>>,
}

/// The columns that `condition` equates, and whether it finds NULL equal to NULL.
pub(crate) fn column_equality(condition: &Expr) -> Option<(usize, usize, bool)> {
    let (Op::Compare(comparison), [a, b]) = (condition.op(), condition.args()) else { return None };
    let nulls_match = match comparison {
        Comparison::Eq => false,
        Comparison::NotDistinct | Comparison::Identical => true,
        _ => return None,
    };
    Some((a.as_column()?, b.as_column()?, nulls_match))
}

impl Conditions {
    pub fn new(inputs: &[Indexed], on: &[Expr], output: Vec<usize>) -> Self {
        let types = inputs.iter().map(|input| input.types().cloned().collect());
        Self::of_types(types.collect(), on, output)
    }

    /// For inputs whose columns have these types.
    pub fn of_types(inputs: Vec<Vec<Type>>, on: &[Expr], output: Vec<usize>) -> Self {
        let mut starts = vec![0];
        inputs.iter().for_each(|input| starts.push(starts[starts.len() - 1] + input.len()));
        let types = inputs.concat();
        let memberships = vec![Vec::new(); inputs.len()];
        let mut conditions = Self {
            output,
            inequalities: Vec::new(),
            classes: Vec::new(),
            residuals: Vec::new(),
            starts,
            types,
            memberships,
        };
        on.iter().for_each(|condition| conditions.add(condition));
        for (index, class) in conditions.classes.iter().enumerate() {
            for &column in &class.columns {
                let input = conditions.input_of(column);
                conditions.memberships[input].push((index, column));
            }
        }
        conditions
    }

    fn add(&mut self, condition: &Expr) {
        match column_equality(condition) {
            Some((a, b, nulls_match)) if self.input_of(a) != self.input_of(b) => {
                let mut merged = Class { columns: vec![a, b], nulls_match };
                let touches =
                    |class: &mut Class| class.columns.contains(&a) || class.columns.contains(&b);
                for class in self.classes.extract_if(.., touches) {
                    merged.columns.extend(class.columns);
                    merged.nulls_match &= class.nulls_match;
                }
                merged.columns.sort_unstable();
                merged.columns.dedup();
                self.classes.push(merged);
            }
            _ => {
                let spans = |i: &Inequality| self.input_of(i.lesser) != self.input_of(i.greater);
                let inequality = Inequality::of(condition).filter(spans);
                self.inequalities
                    .extend(inequality.map(|inequality| (self.residuals.len(), inequality)));
                let columns = Expr::columns_of([condition]).into_iter();
                let inputs = columns.map(|column| self.input_of(column)).collect();
                self.residuals.push(Residual { condition: condition.clone(), inputs });
            }
        }
    }

    pub fn input_of(&self, column: usize) -> usize {
        self.starts.partition_point(|&start| start <= column) - 1
    }

    /// Whether there are inputs that no chain of equalities and inequalities links.
    pub fn is_a_product(&self) -> bool {
        let mut component: Vec<usize> = (0..self.memberships.len()).collect();
        let links = self
            .inequalities
            .iter()
            .map(|(_, inequality)| vec![inequality.lesser, inequality.greater]);
        for columns in links.chain(self.classes.iter().map(|class| class.columns.clone())) {
            let linked: Vec<usize> = columns.iter().map(|&c| component[self.input_of(c)]).collect();
            component
                .iter_mut()
                .filter(|each| linked.contains(each))
                .for_each(|each| *each = linked[0]);
        }
        component.iter().any(|&each| each != component[0])
    }

    /// Whether some condition across inputs is one that no index can enforce.
    pub fn filters_pairs(&self) -> bool {
        let spanning =
            self.residuals.iter().filter(|r| r.inputs.iter().any(|&input| input != r.inputs[0]));
        spanning.count() > self.inequalities.len()
    }
}
