//! Turns terms into typed expressions over column positions, and names their results.
//!
//! What reads other rows is collected on the side, and stands in the expression as a column: a
//! group's aggregates after its keys, and all else after the frame's own columns.

mod across_rows;
mod series;

use std::collections::HashMap;

use everview_expr::{Error, Expr, Result, build};
use everview_plan::builder::{Aggregation, Ordering};
use recursive::recursive;

use self::across_rows::{Context, Extent};
use self::series::{Series, Shape};
use crate::derived::Derived;
use crate::operators;
use crate::scope::{Named, Scope};
use crate::term::{Kind, Selection, Term};

/// A shared value with more nodes than this is not written out at each use.
const LARGEST_REPEATED: usize = 32;

pub(crate) struct Resolver<'a> {
    scope: &'a Scope,
    order: Vec<Ordering>,
    /// The columns that "every column" leaves out: the keys of a grouping.
    keys: Vec<usize>,
    pub aggregations: Vec<Aggregation>,
    pub derived: Derived,
    /// Windows by term, column of the selection and context, so that a shared one is made once.
    /// The term is held so that its address stays its own.
    windows: HashMap<(usize, usize, usize), (Term, Series)>,
    contexts: usize,
    /// What the variables in scope stand for, by address, the innermost last.
    variables: Vec<(usize, Series)>,
}

impl<'a> Resolver<'a> {
    /// For a frame whose plan has `width` columns and whose rows are in `order`.
    pub fn new(scope: &'a Scope, width: usize, order: Vec<Ordering>) -> Self {
        Self {
            scope,
            order,
            keys: Vec::new(),
            aggregations: Vec::new(),
            derived: Derived::after(width),
            windows: HashMap::new(),
            contexts: 0,
            variables: Vec::new(),
        }
    }

    /// Values for each row: one for each term, or for each column that a term stands for.
    pub fn per_row(&mut self, terms: &[Term]) -> Result<Vec<Named>> {
        let context = self.context(Vec::new(), self.order.clone(), Extent::Partition);
        self.terms(terms, &context)?.into_iter().map(Series::aligned).collect()
    }

    /// Like [`Self::per_row`], for the keys of a grouping.
    pub fn keys(&mut self, terms: &[Term]) -> Result<Vec<Named>> {
        let (keys, scope) = (self.per_row(terms)?, self.scope);
        let bare = keys.iter().filter_map(|key| key.value.expr.as_column());
        let named_as_key = keys.iter().filter_map(|key| scope.find(&key.name));
        self.keys = bare.filter(|&key| key < scope.fields.len()).chain(named_as_key).collect();
        Ok(keys)
    }

    /// Values for each group, over its keys and then [`Self::aggregations`]. A term with a value
    /// for each row gives the list of them.
    pub fn per_group(&mut self, keys: Vec<Expr>, terms: &[Term]) -> Result<Vec<Named>> {
        let context = self.context(keys, self.order.clone(), Extent::Group);
        let terms = terms.iter().map(|term| self.reduced(term)).collect::<Result<Vec<_>>>()?;
        self.terms(&terms, &context)?.into_iter().map(Series::aligned).collect()
    }

    /// Whether `term` reads a column outside any aggregate.
    #[recursive]
    pub fn varies_by_row(&self, term: &Term) -> bool {
        match term.kind() {
            Kind::Column(_) | Kind::Each | Kind::Window(_) | Kind::Over { .. } => true,
            Kind::Aggregate(_) => false,
            Kind::Sql(text) => self.sql(text).is_ok_and(|series| series.shape == Shape::PerRow),
            Kind::NamedLike => self.varies_by_row(&term.args()[0]),
            _ => term.args().iter().any(|arg| self.varies_by_row(arg)),
        }
    }

    /// `term` as one value for many rows.
    fn reduced(&self, term: &Term) -> Result<Term> {
        match self.varies_by_row(term) {
            true => Term::aggregate("list", vec![term.clone()]),
            false => Ok(term.clone()),
        }
    }

    fn terms(&mut self, terms: &[Term], context: &Context) -> Result<Vec<Series>> {
        let mut resolved = Vec::with_capacity(terms.len());
        for term in terms {
            match term.selection() {
                None => resolved.push(self.term(term, 0, context)?),
                Some(selection) => {
                    for each in self.selected(selection)? {
                        resolved.push(self.term(term, each, context)?);
                    }
                }
            }
        }
        Ok(resolved)
    }

    fn selected(&self, selection: &Selection) -> Result<Vec<usize>> {
        let scope = self.scope;
        let mut kept = vec![true; scope.fields.len()];
        for name in &selection.excluded {
            kept[scope.position(name)?] = false;
        }
        let mut positions: Vec<usize> = match &selection.names {
            Some(names) => names.iter().map(|name| scope.position(name)).collect::<Result<_>>()?,
            None => {
                self.keys.iter().for_each(|&key| kept[key] = false);
                (0..kept.len()).collect()
            }
        };
        positions.retain(|&position| kept[position]);
        Ok(positions)
    }

    /// `each` is the column that the term's selection stands for this time.
    #[recursive]
    fn term(&mut self, term: &Term, each: usize, context: &Context) -> Result<Series> {
        let args = term.args();
        let column = |position| Series::new(self.scope.column(position), Shape::PerRow);
        Ok(match term.kind() {
            Kind::Column(name) => column(self.scope.position(name)?),
            Kind::Each => column(each),
            Kind::Literal(value) => {
                Series::new(Named { name: "literal".into(), value: value.clone() }, Shape::Constant)
            }
            Kind::Sql(text) => self.sql(text)?,
            Kind::Call(function) => call(function, self.arguments(args, each, context)?)?,
            Kind::UserCall(function) => {
                Series::combined(self.arguments(args, each, context)?, 0, |args| {
                    function.call(args.into_iter().map(|arg| arg.value).collect())
                })?
            }
            Kind::Across(function) => match self.terms(args, context)? {
                none if none.is_empty() && function != "and" => {
                    return Err(Error::plan(format!("{function} needs at least one column")));
                }
                columns => call(function, columns)?,
            },
            Kind::Cast { ty, strict } => {
                Series::combined(self.arguments(args, each, context)?, 0, |mut args| {
                    operators::cast(args.remove(0).value.expr, ty, *strict)
                })?
            }
            Kind::Field(name) => {
                let field = |mut args: Vec<Named>| build::field(args.remove(0).value.expr, name);
                Series::combined(self.arguments(args, each, context)?, 0, field)?.called(name)
            }
            Kind::Aggregate(function) => self.aggregate(function, args, each, context)?,
            Kind::Window(_) | Kind::Over { .. } => {
                let key = (term.address(), each, context.id);
                if !self.windows.contains_key(&key) {
                    let series = self.window_or_over(term, each, context)?;
                    self.windows.insert(key, (term.clone(), series));
                }
                self.windows[&key].1.clone()
            }
            Kind::Filter => {
                let condition = self.term(&args[1], each, context)?;
                self.term(&args[0], each, context)?.filtered(condition)?
            }
            Kind::SortBy(directions) => {
                let keys = self.sort_keys(term, &args[1..], directions, each, context)?;
                self.term(&args[0], each, context)?.sorted(keys)?
            }
            Kind::Shared => self.shared(args, each, context)?,
            Kind::Variable => {
                let bound = self.variables.iter().rfind(|(address, _)| *address == term.address());
                bound.ok_or_else(|| Error::internal("a variable has no value"))?.1.clone()
            }
            Kind::Unique => self.term(&args[0], each, context)?.distinct(),
            Kind::Alias(name) => self.term(&args[0], each, context)?.called(name),
            Kind::Affix { prefix, suffix } => {
                let series = self.term(&args[0], each, context)?;
                let name = format!("{prefix}{}{suffix}", series.named.name);
                series.called(&name)
            }
            Kind::NamedLike => {
                self.term(&args[0], each, context)?.called(&self.name(&args[1], each)?)
            }
        })
    }

    /// A small value is repeated, as SQL would spell it. A large one becomes the parameter of a
    /// lambda over a list of just itself, so that a chain of such terms grows linearly.
    fn shared(&mut self, args: &[Term], each: usize, context: &Context) -> Result<Series> {
        let mut value = self.term(&args[0], each, context)?;
        let (name, depth) = (value.named.name.clone(), self.variables.len());
        let mut list = None;
        if value.named.value.expr.size() > LARGEST_REPEATED {
            let list = list.insert(build::call("list_value", vec![value.named.value])?);
            let [element, _] = build::lambda_parameters(list, depth)?;
            value.named.value = element.into();
        }
        self.variables.push((args[1].address(), value));
        let body = self.term(&args[2], each, context);
        self.variables.pop();
        let mut body = body?;
        if let Some(list) = list {
            let results = build::lambda("list_transform", list, depth, body.named.value)?;
            body.named.value = build::call("list_first", vec![results.into()])?.into();
        }
        Ok(body.called(&name))
    }

    /// The name that `term` would have if it were resolved.
    #[recursive]
    fn name(&self, term: &Term, each: usize) -> Result<String> {
        Ok(match (term.kind(), term.args()) {
            (Kind::Column(name), _) => self.scope.column(self.scope.position(name)?).name,
            (Kind::Each, _) => self.scope.column(each).name,
            (Kind::Sql(text), _) => self.sql(text)?.named.name,
            (Kind::Alias(name) | Kind::Field(name), _) => name.clone(),
            (Kind::Affix { prefix, suffix }, [named]) => {
                format!("{prefix}{}{suffix}", self.name(named, each)?)
            }
            (Kind::NamedLike, [_, model]) => self.name(model, each)?,
            (Kind::Call(function), args @ [_, ..]) => {
                self.name(&args[naming_argument(function)], each)?
            }
            (Kind::Across(_), [first, ..]) if let Some(selection) = first.selection() => {
                self.name(first, self.selected(selection)?.first().copied().unwrap_or(each))?
            }
            (_, [first, ..]) => self.name(first, each)?,
            (_, []) => "literal".to_owned(),
        })
    }

    fn arguments(&mut self, args: &[Term], each: usize, context: &Context) -> Result<Vec<Series>> {
        args.iter().map(|arg| self.term(arg, each, context)).collect()
    }

    fn sql(&self, text: &str) -> Result<Series> {
        let bound = everview_sql::bind_expression(text, &self.scope.fields);
        let (value, name) = bound.map_err(|error| error.in_source(text))?;
        let constant = Expr::columns_of([&value.expr]).is_empty();
        let shape = if constant { Shape::Constant } else { Shape::PerRow };
        Ok(Series::new(Named { name, value }, shape))
    }
}

fn naming_argument(function: &str) -> usize {
    usize::from(function == "case")
}

fn call(function: &str, args: Vec<Series>) -> Result<Series> {
    Series::combined(args, naming_argument(function), |args| match function {
        "struct_pack" => {
            build::struct_pack(args.into_iter().map(|it| (it.name, it.value)).collect())
        }
        _ => operators::call(function, args.into_iter().map(|it| it.value).collect()),
    })
}
