//! `INSERT`, `UPDATE`, `DELETE` and `TRUNCATE`, each planned as a query for the rows to write.

use std::sync::Arc;

use everview_expr::{Comparison, Error, Expr, Field, Op, Result, Type, build};
use everview_plan::builder::{self, How};
use everview_plan::{Node, Plan, SortKey, Source, TableDefinition};
use sqlparser::ast::{
    self, AssignmentTarget, ConflictTarget, FromTable, Ident, OnConflictAction, OnInsert, SetExpr,
    SqliteOnConflict, UpdateTableFromKind,
};

use crate::binder::{Binder, Frame};
use crate::definitions::column_positions;
use crate::from::{named_table, scan};
use crate::joins::{Condition, Kind};
use crate::queries::Selection;
use crate::scope::{Relation, Scope};
use crate::stage::{Stage, keep_columns};
use crate::syntax::{Placed, bare_name, is_default, object_name, refuse, row, unsupported};
use crate::{Conflict, Statement};

/// The table that a statement writes to.
struct Target {
    source: Source,
    definition: Arc<TableDefinition>,
}

impl Target {
    fn width(&self) -> usize {
        self.definition.columns.len()
    }

    fn ty(&self, column: usize) -> &Type {
        &self.definition.columns[column].field.ty
    }

    fn default(&self, column: usize) -> Expr {
        self.definition.columns[column]
            .default
            .clone()
            .unwrap_or_else(|| Expr::null(self.ty(column).clone()))
    }

    fn positions<'a>(&self, names: impl IntoIterator<Item = &'a Ident>) -> Result<Vec<usize>> {
        column_positions(
            &Vec::from_iter(self.source.fields.iter().map(|field| field.name.as_str())),
            names,
        )
    }

    /// The table's columns, where they start at `offset`.
    fn columns(&self, offset: usize) -> Vec<Expr> {
        (0..self.width())
            .map(|column| Expr::column(offset + column, self.ty(column).clone()))
            .collect()
    }

    /// `given`, which has these `columns` of the table, with all of them and in their types, and then
    /// with the keys of `order`.
    fn whole_rows(&self, given: Plan, columns: &[usize], order: &[SortKey]) -> Result<Plan> {
        let mut row = Vec::from_iter((0..self.width()).map(|column| self.default(column)));
        for (value, &column) in given.columns().into_iter().zip(columns) {
            let name = &self.source.fields[column].name;
            row[column] = build::cast(value, self.ty(column))
                .map_err(|error| error.context(format!("column \"{name}\"")))?;
        }
        row.extend(order.iter().map(|key| given.column(key.column)));
        builder::project(given, row)
    }

    fn identity(&self) -> Vec<usize> {
        let key = &self.definition.primary_key;
        if key.is_empty() { (0..self.width()).collect() } else { key.clone() }
    }

    fn check_width(&self, expected: usize, given: usize) -> Result<()> {
        if expected != given {
            return Err(Error::plan(format!(
                "INSERT into \"{}\" expects {expected} columns, but {given} values were given",
                self.source.name
            )));
        }
        Ok(())
    }
}

impl Binder<'_> {
    fn target(&self, name: &ast::ObjectName) -> Result<Target> {
        let source = self.source(object_name(name)?)?;
        let Some(definition) = source.table.clone() else {
            let error = Error::plan(format!("cannot write to \"{}\": it is a view", source.name));
            return Err(error.with_hint("Write to the tables that it reads.")).at(name);
        };
        Ok(Target { source, definition })
    }

    fn target_rows(&self, tables: &[ast::TableWithJoins]) -> Result<(Target, Relation)> {
        let ([table], true) = (tables, tables.iter().all(|table| table.joins.is_empty())) else {
            return Err(Error::unsupported("writing to several tables or to a join"));
        };
        let (name, alias) = named_table(&table.relation)?;
        let target = self.target(name)?;
        let rows = scan(&target.source, alias)?;
        Ok((target, rows))
    }

    pub fn insert(&mut self, insert: &ast::Insert) -> Result<Statement> {
        refuse_insert_extensions(insert)?;
        let ast::TableObject::TableName(name) = &insert.table else {
            return Err(unsupported("target", &insert.table));
        };
        let target = self.target(name)?;
        let (given, columns) = self.inserted(insert, &target)?;
        let conflict = self.conflict(insert, &target, &columns)?;
        // The order only decides which of the rows with one key is taken.
        let mut order = if matches!(conflict, Conflict::Fail) { Vec::new() } else { given.order };
        let rows = target.whole_rows(given.plan, &columns, &order)?;
        order.iter_mut().zip(target.width()..).for_each(|(key, column)| key.column = column);
        Ok(Statement::Insert { table: target.source.name, rows, order, conflict })
    }

    /// Inserts, by name, the `rows` that are made for the `listed` columns, or else for all.
    pub fn insert_named(
        &mut self,
        table: &ast::ObjectName,
        listed: &[Ident],
        rows: impl FnOnce(&mut Self, Vec<&Field>) -> Result<Selection>,
    ) -> Result<Statement> {
        let target = self.target(table)?;
        let fields = match listed {
            [] => target.source.fields.iter().collect(),
            _ => target.positions(listed)?.iter().map(|&at| &target.source.fields[at]).collect(),
        };
        let given = rows(self, fields)?;
        let columns = target.positions(&Vec::from_iter(given.names.iter().map(Ident::new)))?;
        let rows = target.whole_rows(given.plan, &columns, &[])?;
        let (table, order) = (target.source.name, Vec::new());
        Ok(Statement::Insert { table, rows, order, conflict: Conflict::Fail })
    }

    /// The rows that an `INSERT` gives, and which of the table's columns they are.
    fn inserted(
        &mut self,
        insert: &ast::Insert,
        target: &Target,
    ) -> Result<(Selection, Vec<usize>)> {
        let Some(query) = &insert.source else {
            return Ok((Selection::new(builder::unit()?, Vec::new()), Vec::new()));
        };
        if insert.by_name {
            refuse(&[(!insert.columns.is_empty(), "a column list with BY NAME")])?;
            let result = self.query(query)?;
            let columns = target.positions(&Vec::from_iter(result.names.iter().map(Ident::new)))?;
            return Ok((result, columns));
        }
        let mut columns =
            target.positions(insert.columns.iter().map(bare_name).collect::<Result<Vec<_>>>()?)?;
        if columns.is_empty() {
            columns.extend(0..target.width());
        }
        let given = match bare_values(query) {
            Some(values) => {
                values.rows.iter().try_for_each(|row| {
                    target.check_width(columns.len(), row.content.len()).at(&row.content)
                })?;
                self.values(values, |binder, index, cell| {
                    Ok(binder.assigned(cell, target, columns[index])?.into())
                })?
            }
            None => self.query(query)?,
        };
        target.check_width(columns.len(), given.names.len())?;
        Ok((given, columns))
    }

    fn conflict(
        &mut self,
        insert: &ast::Insert,
        target: &Target,
        given: &[usize],
    ) -> Result<Conflict> {
        let key = &target.definition.primary_key;
        let clause = match (&insert.or, &insert.on) {
            (None, None) => return Ok(Conflict::Fail),
            _ if key.is_empty() => {
                return Err(Error::plan(format!(
                    "table \"{}\" has no primary key to conflict on",
                    target.source.name
                )));
            }
            (Some(SqliteOnConflict::Ignore), None) => return Ok(Conflict::Ignore),
            (Some(SqliteOnConflict::Replace), None) => {
                let (mut row, new) = (target.columns(0), target.columns(target.width()));
                given
                    .iter()
                    .filter(|column| !key.contains(column))
                    .for_each(|&column| row[column] = new[column].clone());
                return Ok(Conflict::Update { row, filter: Vec::new() });
            }
            (Some(or), None) => return Err(Error::unsupported(format!("INSERT {or}"))),
            (Some(or), Some(_)) => {
                return Err(Error::unsupported(format!("INSERT {or} with ON CONFLICT")));
            }
            (None, Some(OnInsert::OnConflict(clause))) => clause,
            (None, Some(_)) => return Err(Error::unsupported("ON DUPLICATE KEY UPDATE")),
        };
        match &clause.conflict_target {
            None => {}
            Some(ConflictTarget::Columns { columns, predicate: None }) => {
                let named = target.positions(columns)?;
                if named.len() != key.len() || !named.iter().all(|column| key.contains(column)) {
                    return Err(Error::plan("the columns of ON CONFLICT must be the primary key"))
                        .at(columns);
                }
            }
            Some(other) => return Err(unsupported("conflict target", other)),
        }
        let OnConflictAction::DoUpdate(ast::DoUpdate { assignments, selection }) = &clause.action
        else {
            return Ok(Conflict::Ignore);
        };
        let (names, types): (Vec<_>, Vec<_>) =
            target.source.fields.iter().map(|field| (field.name.clone(), field.ty.clone())).unzip();
        let name =
            insert.table_alias.as_ref().map_or(&target.source.name, |alias| &alias.alias.value);
        let (mut scope, mut excluded) = (
            Scope::new(Some(name), names.clone(), &types),
            Scope::new(Some("excluded"), names, &types),
        );
        excluded.0.iter_mut().for_each(|column| column.qualified_only = true);
        scope.append(excluded, target.width());
        let ((row, filter), frame) =
            self.within(Frame::new(scope, 2 * target.width()), |binder| {
                Ok((
                    binder.assignments(assignments, target)?,
                    binder.conjuncts(selection.as_ref())?,
                ))
            })?;
        refuse(&[(!frame.slots.is_empty(), "an aggregate or subquery in ON CONFLICT")])?;
        Ok(Conflict::Update {
            row,
            filter: filter.into_iter().map(|conjunct| conjunct.expr).collect(),
        })
    }

    pub fn update(&mut self, update: &ast::Update) -> Result<Statement> {
        let ast::Update {
            update_token: _,
            optimizer_hints,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        refuse(&[
            (returning.is_some() || output.is_some(), "RETURNING"),
            (or.is_some(), "UPDATE OR"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in UPDATE"),
            (
                !optimizer_hints.is_empty() || on_cluster.is_some() || settings.is_some(),
                "a hint or setting in UPDATE",
            ),
        ])?;
        let (target, mut input) = self.target_rows(std::slice::from_ref(table))?;
        let stored = input.plan.clone();
        if let Some(UpdateTableFromKind::AfterSet(from) | UpdateTableFromKind::BeforeSet(from)) =
            from
        {
            input = self.join(Kind::INNER, input, |binder| binder.from(from), Condition::Always)?;
        }
        let ((row, filter), frame) =
            self.within(Frame::new(input.scope, input.plan.width()), |binder| {
                Ok((
                    binder.assignments(assignments, &target)?,
                    binder.conjuncts(selection.as_ref())?,
                ))
            })?;
        let mut stage = Stage::input(input.plan, &frame, self.level() + 1);
        stage.filter(&filter, "WHERE")?;
        let mut columns =
            Vec::from_iter(target.identity().into_iter().map(|column| stored.column(column)));
        columns.extend(stage.lower_all(&row, "SET")?);
        let mut rows = builder::project(stage.plan, columns)?;
        if from.is_some() {
            rows = once_for_each_row(rows, &target, stored)?;
        }
        Ok(Statement::Update { table: target.source.name, rows })
    }

    /// All the columns of a row after `SET`.
    fn assignments(
        &mut self,
        assignments: &[ast::Assignment],
        target: &Target,
    ) -> Result<Vec<Expr>> {
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for ast::Assignment { target, value } in assignments {
            let (columns, given) = match target {
                AssignmentTarget::ColumnName(name) => (std::slice::from_ref(name), vec![value]),
                AssignmentTarget::Tuple(names) => {
                    (&names[..], row(value).unwrap_or_else(|| vec![value]))
                }
            };
            if columns.len() != given.len() {
                return Err(Error::plan(format!(
                    "SET of {} columns needs a list of as many values",
                    columns.len()
                )))
                .at(value);
            }
            names.extend(columns.iter().map(bare_name).collect::<Result<Vec<_>>>()?);
            values.extend(given);
        }
        let mut row = target.columns(0);
        for (column, value) in target.positions(names)?.into_iter().zip(values) {
            row[column] = self.assigned(value, target, column)?;
        }
        Ok(row)
    }

    fn assigned(&mut self, value: &ast::Expr, target: &Target, column: usize) -> Result<Expr> {
        if is_default(value) {
            return Ok(target.default(column));
        }
        build::cast(self.expr(value)?.expr, target.ty(column)).at(value)
    }

    pub fn delete(&mut self, delete: &ast::Delete) -> Result<Statement> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        refuse(&[
            (returning.is_some() || output.is_some(), "RETURNING"),
            (!tables.is_empty(), "a table between DELETE and FROM"),
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in DELETE"),
            (
                !optimizer_hints.is_empty() || on_cluster.is_some() || settings.is_some(),
                "a hint or setting in DELETE",
            ),
        ])?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
        let (target, input) = self.target_rows(from)?;
        let rows = if let Some(using) = using {
            let condition = selection.as_ref().map_or(Condition::Always, Condition::On);
            self.join(Kind::SEMI, input, |binder| binder.from(using), condition)?.plan
        } else {
            let (filter, frame) = self
                .within(Frame::new(input.scope, target.width()), |binder| {
                    binder.conjuncts(selection.as_ref())
                })?;
            let mut stage = Stage::input(input.plan, &frame, self.level() + 1);
            stage.filter(&filter, "WHERE")?;
            stage.plan
        };
        Ok(Statement::Delete {
            rows: keep_columns(rows, target.identity().into_iter())?,
            table: target.source.name,
        })
    }

    pub fn truncate(&mut self, truncate: &ast::Truncate) -> Result<Statement> {
        let ast::Truncate {
            table_names,
            partitions,
            table: _,
            if_exists,
            identity,
            cascade,
            on_cluster,
        } = truncate;
        let [table] = &table_names[..] else {
            return Err(Error::unsupported("TRUNCATE of several tables"));
        };
        refuse(&[
            (*if_exists, "TRUNCATE IF EXISTS"),
            (partitions.is_some(), "PARTITION"),
            (
                identity.is_some() || cascade.is_some() || on_cluster.is_some(),
                "an option of TRUNCATE",
            ),
            (table.only || table.has_asterisk, "table inheritance"),
        ])?;
        let target = self.target(&table.name)?;
        let rows = keep_columns(builder::scan(&target.source)?, target.identity().into_iter())?;
        Ok(Statement::Delete { table: target.source.name, rows })
    }
}

/// Keeps the least of the `changes` to each identity, once for each `stored` row that has it.
fn once_for_each_row(changes: Plan, target: &Target, stored: Plan) -> Result<Plan> {
    let (identity, width) = (target.identity().len(), changes.width());
    // Rows are identified bit for bit, whereas the builder's partitions and joins compare by value.
    let order = (identity..width).map(SortKey::ascending).collect();
    let chosen = Plan::new(Node::TopK {
        input: changes,
        partition: (0..identity).collect(),
        order,
        offset: 0,
        limit: Some(1),
    });
    if !target.definition.primary_key.is_empty() {
        return Ok(chosen);
    }
    let identical =
        |(a, b)| Expr::new(Op::Compare(Comparison::Identical), vec![a, b], Type::Bool).into();
    let on = build::and(
        target.columns(0).into_iter().zip(target.columns(width)).map(identical).collect(),
    )?;
    keep_columns(builder::join(How::Inner, chosen, stored, on)?, 0..width)
}

/// The rows of a query that is `VALUES` and nothing else.
pub(crate) fn bare_values(query: &ast::Query) -> Option<&ast::Values> {
    let ast::Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } = query
    else {
        return None;
    };
    match &**body {
        SetExpr::Values(values) if locks.is_empty() && pipe_operators.is_empty() => Some(values),
        _ => None,
    }
}

fn refuse_insert_extensions(insert: &ast::Insert) -> Result<()> {
    let ast::Insert {
        insert_token: _,
        or: _,
        into: _,
        table: _,
        table_alias: _,
        columns: _,
        by_name: _,
        source: _,
        has_table_keyword: _,
        on: _,
        optimizer_hints,
        ignore,
        overwrite,
        assignments,
        partitioned,
        after_columns,
        overriding,
        returning,
        output,
        replace_into,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    let several = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    refuse(&[
        (returning.is_some() || output.is_some(), "RETURNING"),
        (*ignore, "INSERT IGNORE"),
        (*overwrite, "INSERT OVERWRITE"),
        (*replace_into, "REPLACE INTO"),
        (!assignments.is_empty(), "INSERT with SET"),
        (partitioned.is_some() || !after_columns.is_empty(), "PARTITION"),
        (overriding.is_some(), "OVERRIDING"),
        (insert_alias.is_some(), "an alias for inserted rows"),
        (
            !optimizer_hints.is_empty()
                || priority.is_some()
                || settings.is_some()
                || format_clause.is_some(),
            "a hint or setting in INSERT",
        ),
        (several, "INSERT into several tables"),
    ])
}
