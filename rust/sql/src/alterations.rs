//! `ALTER TABLE` and `CREATE INDEX`.

use everview_expr::{Error, Result};
use sqlparser::ast::{self, AlterTableOperation, DropBehavior, RenameTableNameKind};

use crate::binder::Binder;
use crate::definitions::{column_positions, key_column};
use crate::syntax::{Placed, object_name, refuse, unsupported};
use crate::{Alteration, Statement};

impl Binder<'_> {
    pub fn alter_table(&mut self, alter: &ast::AlterTable) -> Result<Statement> {
        let ast::AlterTable {
            name,
            if_exists,
            only: _,
            operations,
            location,
            on_cluster,
            table_type,
            end_token: _,
        } = alter;
        refuse(&[(
            location.is_some() || on_cluster.is_some() || table_type.is_some(),
            "an option of ALTER TABLE",
        )])?;
        let changes = operations.iter().map(|operation| self.alteration(operation));
        let changes = changes.collect::<Result<_>>()?;
        let name = object_name(name)?.value.clone();
        Ok(Statement::AlterTable { name, if_exists: *if_exists, changes })
    }

    fn alteration(&mut self, operation: &AlterTableOperation) -> Result<Alteration> {
        Ok(match operation {
            AlterTableOperation::AddColumn {
                column_keyword: _,
                if_not_exists,
                column_def,
                column_position: None,
            } => {
                let mut keys = Vec::new();
                let column = self.column_definition(column_def, &mut keys).at(column_def)?;
                refuse(&[(!keys.is_empty(), "adding a column to the primary key")])?;
                Alteration::AddColumn { column, if_not_exists: *if_not_exists }
            }
            AlterTableOperation::DropColumn {
                has_column_keyword: _,
                column_names,
                if_exists,
                drop_behavior,
            } if let [name] = &column_names[..] => Alteration::DropColumn {
                name: name.value.clone(),
                if_exists: *if_exists,
                cascade: *drop_behavior == Some(DropBehavior::Cascade),
            },
            AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
                let (from, to) = (old_column_name.value.clone(), new_column_name.value.clone());
                Alteration::RenameColumn { from, to }
            }
            AlterTableOperation::RenameTable { table_name: RenameTableNameKind::To(name) } => {
                Alteration::RenameTable { to: object_name(name)?.value.clone() }
            }
            _ => return Err(unsupported("alteration", operation)),
        })
    }

    pub fn create_index(&mut self, create: &ast::CreateIndex) -> Result<Statement> {
        let ast::CreateIndex {
            name,
            table_name,
            using,
            columns,
            unique,
            concurrently,
            r#async,
            if_not_exists,
            include,
            nulls_distinct,
            with,
            predicate,
            index_options,
            alter_options,
        } = create;
        if *unique {
            let error = Error::unsupported("a UNIQUE index");
            return Err(error.with_hint("Only a table's primary key is kept unique."));
        }
        refuse(&[
            (predicate.is_some(), "a partial index"),
            (
                using.is_some()
                    || *concurrently
                    || *r#async
                    || nulls_distinct.is_some()
                    || !include.is_empty()
                    || !with.is_empty()
                    || !index_options.is_empty()
                    || !alter_options.is_empty(),
                "an option of CREATE INDEX",
            ),
        ])?;
        let source = self.source(object_name(table_name)?)?;
        let names = Vec::from_iter(source.fields.iter().map(|field| field.name.as_str()));
        let columns = columns.iter().map(key_column).collect::<Result<Vec<_>>>()?;
        let columns = column_positions(&names, columns)?;
        Ok(Statement::CreateIndex {
            name: name.as_ref().map(object_name).transpose()?.map(|name| name.value.clone()),
            on: source.name.clone(),
            columns: columns.into_iter().map(|position| names[position].to_owned()).collect(),
            if_not_exists: *if_not_exists,
        })
    }
}
